use std::iter;

use super::{Audience, Run};
use crate::{base::Tick, budget::RetryBudget};

/// What the operators below impose on one above.
///
/// It is copied on the way in, so nothing has to be restored on the way out.
pub struct Scope<'a, E> {
    /// The nearest deadline on the whole of an attempt, which the operation is told.
    pub(crate) deadline: Tick,
    /// Nothing starts from here on: the deadline, or a nearer limit on a stream's next item.
    pub(crate) cutoff: Tick,
    /// What an error's elapsed time counts from: the first poll, or the start of a `repeat` round.
    pub(crate) began: Tick,
    pub(crate) credits: Option<&'a Credit<'a>>,
    pub(crate) audience: Audience<'a, E>,
}

/// A budget that has already counted this call, linked to the next one down the chain.
pub(crate) struct Credit<'a> {
    pub(crate) budget: &'a RetryBudget,
    pub(crate) next: Option<&'a Credit<'a>>,
}

impl<'a, E> Scope<'a, E> {
    pub(crate) const ROOT: Self = Self {
        deadline: Tick::NEVER,
        cutoff: Tick::NEVER,
        began: Tick::ORIGIN,
        credits: None,
        audience: Audience::NOBODY,
    };

    #[inline]
    pub(crate) fn with_deadline(self, deadline: Tick) -> Self {
        Self { deadline: self.deadline.min(deadline), ..self.with_cutoff(deadline) }
    }

    #[inline]
    pub(crate) fn with_cutoff(self, cutoff: Tick) -> Self {
        Self { cutoff: self.cutoff.min(cutoff), ..self }
    }

    #[inline]
    pub(crate) fn with_credit(self, credit: &'a Option<Credit<'a>>) -> Self {
        Self { credits: credit.as_ref().or(self.credits), ..self }
    }

    /// The same scope, above an operator that changes the failure type.
    #[inline]
    pub(crate) fn retyped<F>(self) -> Scope<'a, F> {
        let Self { deadline, cutoff, began, credits, audience } = self;
        Scope { deadline, cutoff, began, credits, audience: audience.retyped() }
    }

    /// Counts a call towards `budget` once: not if an outer tier has, nor for that tier's retries.
    #[inline]
    pub(crate) fn record_call(self, budget: Option<&RetryBudget>, run: &Run) {
        let mut credits = iter::successors(self.credits, |credit| credit.next);
        if let Some(budget) = budget
            && *run.attempts == 0
            && !credits.any(|credit| credit.budget.is_same(budget))
        {
            budget.record_call();
        }
    }

    /// The note for inner tiers that `budget` has counted this call.
    #[inline]
    pub(crate) fn credit(self, budget: Option<&'a RetryBudget>) -> Option<Credit<'a>> {
        budget.map(|budget| Credit { budget, next: self.credits })
    }
}

impl<E> Clone for Scope<'_, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E> Copy for Scope<'_, E> {}
