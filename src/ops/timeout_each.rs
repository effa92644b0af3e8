use std::pin::Pin;

use super::timeout;
use crate::{
    base::{Deadline, ErrorKind, Span, Tick},
    engine::{
        ErrorSlot, Forkable, Layer, Observers, Operator, PollState, Scope, Shape, Signal, Stop,
        inherit,
    },
};

pub struct TimeoutEach {
    limit: Span,
    due: Option<Tick>,
}

inherit!(TimeoutEach[]: Restart, NoTotal, SingleAttempt);

impl TimeoutEach {
    #[inline]
    pub(crate) fn new(limit: Span) -> Self {
        Self { limit, due: None }
    }

    /// Starts the limit, unless it is running.
    #[inline]
    fn due(&mut self, state: &mut PollState, scope: Scope) -> Tick {
        *self.due.get_or_insert_with(|| {
            timeout::announce(state.now().plus(self.limit), ErrorKind::AttemptTimeout, state, scope)
        })
    }
}

impl<O: Operator> Layer<O> for TimeoutEach {
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(
        self: Pin<&mut Self>,
        mut inner: Pin<&mut O>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<O::Err>,
    ) -> Signal<O::Ok> {
        let this = self.get_mut();
        // A stream's limit begins only once a poll finds nothing, but a zero limit runs nothing.
        let runs = !O::Shape::MANY || this.due.is_some() || this.limit == Span::ZERO;
        let due = if runs { this.due(state, scope) } else { Tick::NEVER };
        let within = if O::Shape::MANY { scope.with_cutoff(due) } else { scope.with_deadline(due) };
        let mut signal = inner.as_mut().poll_op(state, within, error);
        if let Signal::Pending = signal {
            // No limit needs no clock.
            if this.limit == Span::FOREVER {
                return signal;
            }
            let due = this.due(state, scope);
            if !state.is_due(due, scope.cutoff) {
                return signal;
            }
            signal = timeout::expire(inner, Deadline::Attempt(this.limit), state, scope, error);
        }
        this.due = None;
        signal
    }

    fn stop(
        mut self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        why: Stop,
        observers: Observers,
    ) -> Option<O::Err> {
        self.due = None;
        inner.stop(why, observers)
    }
}

impl Forkable for TimeoutEach {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self::new(self.limit)
    }
}
