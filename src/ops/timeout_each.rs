use std::{pin::Pin, task::Context};

use pin_project::pin_project;

use super::deadline::{announce, expire};
use crate::{
    engine::{Audience, Fork, Forkable, Operator, Run, Scope, Shape, Signal, Stop, inherit},
    error::{Deadline, ErrorKind},
    time::{Span, Tick},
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

impl<O: Operator> Operator for TimeoutEach<O> {
    type Ok = O::Ok;
    type Err = O::Err;
    type Shape = O::Shape;

    #[inline]
    fn poll_op(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
        scope: Scope<'_, O::Err>,
    ) -> Signal<O::Ok, O::Err> {
        let mut this = self.project();
        let limit = *this.limit;
        let begin =
            |run: &mut Run| announce(run.after(limit), ErrorKind::AttemptTimeout, run, scope);

        // A stream's limit begins only once a poll finds nothing, but a zero limit runs nothing.
        if this.due.is_none() && (!O::Shape::MANY || limit == Span::ZERO) {
            *this.due = Some(begin(run));
        }
        let due = this.due.unwrap_or(Tick::NEVER);
        let within = if O::Shape::MANY { scope.with_cutoff(due) } else { scope.with_deadline(due) };
        let mut signal = this.inner.as_mut().poll_op(cx, run, within);

        if signal.is_pending() {
            let due = *this.due.get_or_insert_with(|| begin(run));
            if run.has_reached(due) {
                signal = expire(this.inner, Deadline::Attempt(limit), run, scope);
            }
        }
        if signal.is_ready() {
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

impl<O: Fork> Forkable for TimeoutEach<O> {
    fn fork(self: Pin<&mut Self>) -> Self {
        let this = self.project();
        Self::new(this.inner.fork(), *this.limit)
    }
}
