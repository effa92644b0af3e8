use std::{pin::Pin, task::Context};

use pin_project::pin_project;

use super::deadline::{announce, expire};
use crate::{
    base::{Deadline, ErrorKind, Span, Tick},
    engine::{Audience, Fault, Fork, Forkable, Operator, Run, Scope, Shape, Signal, Stop, inherit},
};

#[pin_project]
pub struct TimeoutEach<O> {
    #[pin]
    inner: O,
    limit: Span,
    due: Option<Tick>,
}

inherit!(TimeoutEach[O]: Restart, NoTotal, SingleAttempt, Fork);

impl<O> TimeoutEach<O> {
    #[inline]
    pub(crate) fn new(inner: O, limit: Span) -> Self {
        Self { inner, limit, due: None }
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn begin<E>(limit: Span, run: &mut Run, scope: Scope<'_, E>) -> Tick {
    announce(run.now().plus(limit), ErrorKind::AttemptTimeout, run, scope)
}

impl<O: Operator> Operator for TimeoutEach<O> {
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
        // A stream's limit begins only once a poll finds nothing, but a zero limit runs nothing.
        if this.due.is_none() && (!O::Shape::MANY || limit == Span::ZERO) {
            *this.due = Some(begin(limit, run, scope));
        }
        let due = this.due.unwrap_or(Tick::NEVER);
        let within = if O::Shape::MANY { scope.with_cutoff(due) } else { scope.with_deadline(due) };
        let mut signal = this.inner.as_mut().poll_op(cx, run, within, fault);

        if let Signal::Pending = signal {
            let due = match *this.due {
                Some(due) => due,
                // No limit needs no clock.
                None if limit == Span::FOREVER => return Signal::Pending,
                None => *this.due.insert(begin(limit, run, scope)),
            };
            if !run.is_turn(due, scope) {
                return Signal::Pending;
            }
            signal = fault.raise(expire(this.inner, Deadline::Attempt(limit), run, scope));
        }
        *this.due = None;
        signal
    }

    fn stop(self: Pin<&mut Self>, why: Stop, audience: Audience<'_, O::Err>) -> Option<O::Err> {
        let this = self.project();
        *this.due = None;
        this.inner.stop(why, audience)
    }
}

impl<O: Fork> Forkable for TimeoutEach<O> {
    fn fork(self: Pin<&mut Self>) -> Self {
        let this = self.project();
        Self::new(this.inner.fork(), *this.limit)
    }
}
