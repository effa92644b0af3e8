use std::cell::Cell;

use super::{Observers, Report, list::List};
use crate::{base::Tick, budget::RetryBudget};

/// What the operators below pass to one above.
///
/// An operator that changes it passes on a copy, so nothing has to be restored on the way out.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// The nearest deadline on the whole of an attempt, which the operation is told.
    pub(crate) deadline: Tick,
    /// Nothing starts from here on: the deadline, or a nearer limit on a stream's next item.
    pub(crate) cutoff: Tick,
    /// What an error's elapsed time counts from: the first poll, or the start of a `repeat` round.
    pub(crate) began: Tick,
    /// The budgets that have already counted this call.
    pub(crate) budgets: List<'a, &'a RetryBudget>,
    pub(crate) observers: Observers<'a>,
    /// One for each operator that wants to know what happens above it in this poll.
    pub(crate) reports: List<'a, Cell<Report>>,
}

impl Scope<'_> {
    pub(crate) const ROOT: Self = Self {
        deadline: Tick::NEVER,
        cutoff: Tick::NEVER,
        began: Tick::ORIGIN,
        budgets: List::EMPTY,
        observers: List::EMPTY,
        reports: List::EMPTY,
    };

    #[inline]
    pub(crate) fn with_deadline(self, deadline: Tick) -> Self {
        Self { deadline: self.deadline.min(deadline), ..self.with_cutoff(deadline) }
    }

    #[inline]
    pub(crate) fn with_cutoff(self, cutoff: Tick) -> Self {
        Self { cutoff: self.cutoff.min(cutoff), ..self }
    }

    /// Counts a call towards `budget` once: not if an outer layer has, nor for that layer's retries.
    pub(crate) fn record_call(self, budget: &RetryBudget, attempts: u32) {
        if attempts == 0 && !self.budgets.iter().any(|counted| counted.is_same(budget)) {
            budget.record_call();
        }
    }

    /// Writes to every report. `write` does not run if nobody has asked for one.
    #[inline]
    pub(crate) fn report(self, mut write: impl FnMut(&mut Report)) {
        for cell in self.reports.iter() {
            let mut report = cell.get();
            write(&mut report);
            cell.set(report);
        }
    }
}
