use std::pin::Pin;

use crate::base::{Cause, Deadline};
use crate::engine::{
    Cx, Forkable, Layer, NoTotal, Operator, Request, Same, Shape, Signal, SingleAttempt, Stack,
    Stopping, inherit,
};

pub struct AsAttempt;

inherit!(AsAttempt[]: Restart);
#[diagnostic::do_not_recommend]
impl<O> NoTotal for Stack<O, AsAttempt> {}
#[diagnostic::do_not_recommend]
impl<O> SingleAttempt for Stack<O, AsAttempt> {}

impl<O: Operator> Layer<O> for AsAttempt {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let request = cx.requests.prepend(Request::AwaitsFirstItem(false));
        let requests = if O::Shape::MANY { request.list() } else { cx.requests };
        let signal = inner.poll_op(Cx { requests, ..cx.reborrow() });
        if let Signal::Failed = signal
            && !cx.error_is_final()
            && let error = cx.error.get()
            && let Cause::Timeout(Deadline::Total(limit)) = error.cause
        {
            // The outer retry may have time left; that is for it to say.
            (error.cause, error.stop_reason) = (Cause::Timeout(Deadline::Attempt(limit)), None);
        }
        signal
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        inner.stop(stop)
    }
}

impl Forkable for AsAttempt {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self
    }
}
