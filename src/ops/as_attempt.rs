use std::{pin::Pin, task::Context};

use pin_project::pin_project;

use crate::{
    base::{Cause, Deadline},
    engine::{
        Audience, Fault, Fork, Forkable, NoTotal, Operator, Run, Scope, Signal, SingleAttempt,
        Stop, inherit,
    },
};

#[pin_project]
pub struct AsAttempt<O> {
    #[pin]
    pub(crate) inner: O,
}

inherit!(AsAttempt[O]: Restart, Fork);
#[diagnostic::do_not_recommend]
impl<O> NoTotal for AsAttempt<O> {}
#[diagnostic::do_not_recommend]
impl<O> SingleAttempt for AsAttempt<O> {}

impl<O: Operator> Operator for AsAttempt<O> {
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
        let signal = self.project().inner.poll_op(cx, run, scope, fault);
        if let Signal::Failed = signal
            && let error = fault.error()
            && let Cause::Timeout(Deadline::Total(limit)) = error.cause
        {
            // The outer tier may have time left; that is for it to say.
            (error.cause, error.stop_reason) = (Cause::Timeout(Deadline::Attempt(limit)), None);
        }
        signal
    }

    fn stop(self: Pin<&mut Self>, why: Stop, audience: Audience<'_, O::Err>) -> Option<O::Err> {
        self.project().inner.stop(why, audience)
    }
}

impl<O: Fork> Forkable for AsAttempt<O> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self { inner: self.project().inner.fork() }
    }
}
