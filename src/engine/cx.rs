use super::list::List;
use super::{ErrorSlot, Observers, PollState, Reports, Signal, Stop, Stopping};
use crate::base::{Cause, Tick};
use crate::budget::RetryBudget;
use crate::observe::Event;

/// The context in which an operator with failures `E` is polled, from the operators below it.
///
/// A layer that changes it passes on a copy, so nothing has to be restored on the way out, and the
/// compiler can fold away the lists that are empty. A function that is out of line on the path of
/// a call takes only the fields that it needs, or the whole would be copied through memory.
pub struct Cx<'a, 'b, 'c, E> {
    pub(crate) state: &'a mut PollState<'b, 'c>,
    pub(crate) error: &'a mut ErrorSlot<E>,
    /// The nearest deadline on the whole of an attempt, which the operation is told.
    pub(crate) deadline: Tick,
    /// Nothing starts from here on: the deadline, or a nearer limit on a stream's next item.
    pub(crate) cutoff: Tick,
    /// What an error's elapsed time counts from: the first poll, or the start of a `repeat` round.
    pub(crate) began: Tick,
    /// The budgets that have already counted this call.
    pub(crate) budgets: List<'a, &'a RetryBudget>,
    pub(crate) observers: Observers<'a>,
    pub(crate) reports: Reports<'a>,
}

impl<'a, 'b, 'c, E> Cx<'a, 'b, 'c, E> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn root(state: &'a mut PollState<'b, 'c>, error: &'a mut ErrorSlot<E>) -> Self {
        let (deadline, cutoff, began) = (Tick::NEVER, Tick::NEVER, Tick::ORIGIN);
        let (budgets, observers, reports) = (List::EMPTY, List::EMPTY, List::EMPTY);
        Self { state, error, deadline, cutoff, began, budgets, observers, reports }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn reborrow(&mut self) -> Cx<'_, 'b, 'c, E> {
        Cx { state: self.state, error: self.error, ..*self }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn narrowed(&mut self, deadline: Tick, cutoff: Tick) -> Cx<'_, 'b, 'c, E> {
        Cx {
            deadline: self.deadline.min(deadline),
            cutoff: self.cutoff.min(cutoff),
            ..self.reborrow()
        }
    }

    /// The context above an operator that changes the failure type.
    pub(crate) fn with_slot<'s, F>(&'s mut self, error: &'s mut ErrorSlot<F>) -> Cx<'s, 'b, 'c, F> {
        let Self { deadline, cutoff, began, budgets, observers, reports, .. } = *self;
        Cx { state: self.state, error, deadline, cutoff, began, budgets, observers, reports }
    }

    /// Counts a call towards `budget` once: not if an outer layer has, nor for that layer's retries.
    pub(crate) fn record_call(&mut self, budget: &RetryBudget) {
        if *self.state.attempts() == 0
            && !self.budgets.iter().any(|counted| counted.is_same(budget))
        {
            budget.record_call();
        }
    }

    pub(crate) fn stopping(&self, why: Stop) -> Stopping<'a> {
        Stopping { why, observers: self.observers }
    }

    /// Whether there is time left to start something.
    ///
    /// If not, return `Pending`: the operator whose deadline has passed ends you in this same poll.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn may_start(&mut self) -> bool {
        self.state.is_before(self.cutoff)
    }

    /// Whether to act on `time`: it has come, and no deadline further down has, which would win.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn is_due(&mut self, time: Tick) -> bool {
        self.state.comes_first(time, self.cutoff)
    }

    /// Builds the event only if there is an observer.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn emit<'e>(&'e mut self, event: impl FnOnce(&'e mut ErrorSlot<E>) -> Event<'e>) {
        if !self.observers.is_empty() {
            self.observers.emit(&event(self.error));
            self.state.user_code_ran();
        }
    }

    /// Fails with an error of the operation's own.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn fail<T>(&mut self, failure: E) -> Signal<T> {
        self.error.raise_failure(failure, self.state, self.began, self.reports);
        Signal::Failed
    }

    /// Fails for any other cause.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn interrupt<T>(&mut self, cause: Cause, last_failure: Option<E>) -> Signal<T> {
        self.error.raise_interruption(cause, last_failure, self.state, self.began);
        Signal::Failed
    }
}
