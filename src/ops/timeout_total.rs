use std::{pin::Pin, task::Context};

use pin_project::pin_project;
use tokio::time::Instant;

use super::deadline::{announce, expire};
use crate::{
    base::{Deadline, ErrorKind, Span, Tick},
    engine::{
        Audience, Fault, Fork, Forkable, Operator, Run, Scope, Shape, Signal, Stop, inherit,
        is_last,
    },
};

#[pin_project]
pub struct TimeoutTotal<O, L = Span> {
    #[pin]
    inner: O,
    limit: L,
    due: Option<Tick>,
}

inherit!(TimeoutTotal[O, L]: Restart);

impl<O, L> TimeoutTotal<O, L> {
    #[inline]
    pub(crate) fn new(inner: O, limit: L) -> Self {
        Self { inner, limit, due: None }
    }
}

/// A length of time, or a point in it.
pub trait Limit: Copy {
    fn due(self, run: &mut Run) -> Tick;

    /// The length that an error's message names.
    fn length(self, began: Tick, due: Tick) -> Span;
}

impl Limit for Span {
    #[inline]
    fn due(self, run: &mut Run) -> Tick {
        run.now().plus(self)
    }

    fn length(self, _: Tick, _: Tick) -> Span {
        self
    }
}

impl Limit for Option<Instant> {
    #[inline]
    fn due(self, run: &mut Run) -> Tick {
        self.map_or(Tick::NEVER, |instant| run.anchor().tick_at(instant))
    }

    fn length(self, began: Tick, due: Tick) -> Span {
        due.since(began)
    }
}

impl<O: Operator, L: Limit> Operator for TimeoutTotal<O, L> {
    type Ok = O::Ok;
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
        scope: Scope<'_, O::Err>,
        fault: &mut Fault<O::Err>,
    ) -> Signal<O::Ok> {
        let mut this = self.project();
        let limit = *this.limit;
        let due = match *this.due {
            Some(due) => due,
            None => *this.due.insert(announce(limit.due(run), ErrorKind::TotalTimeout, run, scope)),
        };

        // A stream that is always ready would outlive its deadline. Only an item that was already
        // being waited for may still come out.
        let overdue = O::Shape::MANY && !run.was_pending() && !run.is_before(due);
        let mut signal = if overdue {
            Signal::Pending
        } else {
            this.inner.as_mut().poll_op(cx, run, scope.with_deadline(due), fault)
        };

        if let Signal::Pending = signal {
            if !run.is_turn(due, scope) {
                return Signal::Pending;
            }
            let deadline = Deadline::Total(limit.length(scope.began, due));
            signal = fault.raise(expire(this.inner, deadline, run, scope));
        }
        if is_last::<O>(&signal) {
            *this.due = None;
        }
        signal
    }

    fn stop(self: Pin<&mut Self>, why: Stop, audience: Audience<'_, O::Err>) -> Option<O::Err> {
        let this = self.project();
        *this.due = None;
        this.inner.stop(why, audience)
    }
}

#[diagnostic::do_not_recommend]
impl<O: Fork, L: Copy> Fork for TimeoutTotal<O, L> {}

impl<O: Fork, L: Copy> Forkable for TimeoutTotal<O, L> {
    fn fork(self: Pin<&mut Self>) -> Self {
        let this = self.project();
        Self::new(this.inner.fork(), *this.limit)
    }
}
