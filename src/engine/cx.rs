use std::task::Context;

use super::list::{List, Node};
use super::{
    ErrorSlot, Limit, Limits, Observers, PollState, Reports, Requests, Signal, Stop, Stopping,
};
use crate::base::{Cause, Span, Tick};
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
    pub(crate) limits: Limits<'a>,
    /// The nearest of the `limits` on the whole of an attempt. Neither this nor `cutoff` takes in an inherited deadline.
    pub(crate) deadline: Limit,
    /// Nothing starts from here on: the deadline, or a nearer limit on a stream's next item.
    pub(crate) cutoff: Tick,
    /// What an error's elapsed time counts from: the first poll, or the start of a `repeat` round.
    pub(crate) began: Tick,
    /// Which round of the nearest `repeat` is running. Each round is a call of its own.
    pub(crate) round: u32,
    /// Whether a guard below has just ended a wait for a new permit, in which nothing here was polled.
    pub(crate) was_held_up: bool,
    /// How long the consumer has just spent on a beat or an event. Only a total counts that.
    pub(crate) consumer_took: Span,
    /// The budgets that have already counted this call.
    pub(crate) budgets: List<'a, &'a RetryBudget>,
    pub(crate) requests: Requests<'a>,
    pub(crate) observers: Observers<'a>,
    pub(crate) reports: Reports<'a>,
}

impl<'a, 'b, 'c, E> Cx<'a, 'b, 'c, E> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn root(state: &'a mut PollState<'b, 'c>, error: &'a mut ErrorSlot<E>) -> Self {
        Self {
            state,
            error,
            limits: List::EMPTY,
            deadline: Limit::NONE,
            cutoff: Tick::NEVER,
            began: Tick::ORIGIN,
            round: 0,
            was_held_up: false,
            consumer_took: Span::ZERO,
            budgets: List::EMPTY,
            requests: List::EMPTY,
            observers: List::EMPTY,
            reports: List::EMPTY,
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn reborrow(&mut self) -> Cx<'_, 'b, 'c, E> {
        Cx { state: self.state, error: self.error, ..*self }
    }

    /// Whether the operators below have set nothing but the time of a deadline. For most chains the
    /// compiler knows, so that [`plain`](Self::plain) can stand in for the whole context.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn is_plain(&self) -> bool {
        (self.cutoff, self.began) == (self.deadline.due, Tick::ORIGIN)
            && self.budgets.is_empty()
            && self.requests.is_empty()
            && self.observers.is_empty()
            && self.reports.is_empty()
    }

    /// It serves to decide a wait, but not to poll an operator, since it has no limits.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn plain(
        state: &'a mut PollState<'b, 'c>,
        error: &'a mut ErrorSlot<E>,
        due: Tick,
    ) -> Self {
        Self { deadline: Limit { due, ..Limit::NONE }, cutoff: due, ..Self::root(state, error) }
    }

    /// The context above a limit, which has been prepended to `limits`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn within<'s>(&'s mut self, limit: &'s Node<'s, Limit>) -> Cx<'s, 'b, 'c, E> {
        // The compiler knows whether it is the only one, and then has nothing to choose.
        let is_only = self.limits.is_empty();
        Cx {
            limits: limit.list(),
            deadline: if is_only { limit.value } else { limit.value.nearer(self.deadline) },
            cutoff: self.cutoff.min(limit.value.due),
            ..self.reborrow()
        }
    }

    /// The context above an operator that changes the failure type.
    pub(crate) fn with_slot<'s, F>(&'s mut self, error: &'s mut ErrorSlot<F>) -> Cx<'s, 'b, 'c, F> {
        Cx {
            state: self.state,
            error,
            limits: self.limits,
            deadline: self.deadline,
            cutoff: self.cutoff,
            began: self.began,
            round: self.round,
            was_held_up: self.was_held_up,
            consumer_took: self.consumer_took,
            budgets: self.budgets,
            requests: self.requests,
            observers: self.observers,
            reports: self.reports,
        }
    }

    /// Notes that the consumer has been busy since `time`, while the operators above were waiting.
    pub(crate) fn note_consumer_since(&mut self, time: Tick) {
        self.consumer_took = self.consumer_took.max(self.state.now().since(time));
    }

    /// Calls `poll` with the task's context for an attempt, a hook or a fallback.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn poll_attempt<R>(&mut self, poll: impl FnOnce(&mut Context<'_>) -> R) -> R {
        poll(&mut Context::from_waker(self.requests.waker(self.state.waker())))
    }

    /// [`PollState::call_user`] for code that needs the context.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn call_user<R>(&mut self, call: impl FnOnce(&mut Self) -> R) -> R {
        let answer = call(self);
        self.state.user_code_ran();
        answer
    }

    /// Whether nothing may follow the error in the slot: the call was cancelled, or the error stands
    /// for a deadline further down.
    #[inline]
    pub(crate) fn error_is_final(&mut self) -> bool {
        let is_below = |due| due == self.deadline.due || due == self.state.inherited;
        // A cancellation can come from a chain within the chain.
        self.state.timed_out_by.is_some_and(is_below)
            || matches!(self.error.get().cause, Cause::Cancelled)
    }

    /// What to stop an operator with, which runs the user's destructors.
    pub(crate) fn stopping(&mut self, why: Stop) -> Stopping<'a> {
        self.state.user_code_ran();
        Stopping { why, observers: self.observers, trail: None }
    }

    /// [`stopping`](Self::stopping) for a stop that [`interrupt`](Self::interrupt) follows.
    pub(crate) fn interrupting(&mut self, why: Stop) -> Stopping<'_> {
        let stop = self.stopping(why);
        Stopping { trail: Some(&self.error.trail), ..stop }
    }

    /// Whether something may start: there is time left, and no `stop_on` has had its signal.
    ///
    /// If not, return `Pending`: the operator that is the reason will end you.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn may_start(&mut self) -> bool {
        !self.is_stopping() && self.state.may_start(self.cutoff)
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
            self.state.emit(self.observers, &event(self.error));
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
        self.error.raise_interruption(cause, last_failure, self.state, self.began, self.reports);
        Signal::Failed
    }
}
