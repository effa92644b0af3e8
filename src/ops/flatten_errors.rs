use std::{pin::Pin, task::Context};

use pin_project::pin_project;

use crate::{
    base::Error,
    engine::{Audience, Fault, Fork, Forkable, Operator, Run, Scope, Signal, Stop, inherit},
};

#[pin_project]
pub struct FlattenErrors<O> {
    #[pin]
    pub(crate) inner: O,
}

inherit!(FlattenErrors[O]: Restart, NoTotal, SingleAttempt, Fork);

impl<O: Operator<Err = Error<E>>, E> Operator for FlattenErrors<O> {
    type Ok = O::Ok;
    type Err = E;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
        scope: Scope<'_, E>,
        fault: &mut Fault<E>,
    ) -> Signal<O::Ok> {
        let mut nested = Fault::none();
        match self.project().inner.poll_op(cx, run, scope.retyped(), &mut nested) {
            Signal::Failed => fault.raise(nested.take().flatten()),
            signal => signal,
        }
    }

    fn stop(self: Pin<&mut Self>, why: Stop, audience: Audience<'_, E>) -> Option<E> {
        self.project().inner.stop(why, audience.retyped())?.last_failure
    }
}

impl<O: Fork> Forkable for FlattenErrors<O> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self { inner: self.project().inner.fork() }
    }
}
