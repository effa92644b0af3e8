use std::pin::Pin;

use crate::base::Error;
use crate::engine::{Cx, ErrorSlot, Forkable, Layer, Operator, Same, Signal, Stopping, inherit};

pub struct FlattenErrors;

inherit!(FlattenErrors[]: Restart, NoTotal, SingleAttempt);

impl<O: Operator<Err = Error<E>>, E> Layer<O> for FlattenErrors {
    type Values = Same;
    type Err = E;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<E>) -> Signal<O::Ok> {
        let mut nested = ErrorSlot::new();
        nested.attempts_of = Some(Error::attempts);
        let signal = inner.poll_op(cx.with_slot(&mut nested));
        if !nested.is_empty() {
            // A timeout that stands for the inner chain's error keeps what that was told to wait.
            if nested.is_set() && cx.state.timed_out_by.is_some() {
                let error = nested.get();
                error.retry_after = error.last_failure.as_ref().and_then(Error::retry_after);
            }
            cx.error.convert_from(nested, Error::flatten);
        }
        signal
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<E> {
        inner.stop(stop)?.last_failure
    }
}

impl Forkable for FlattenErrors {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self
    }
}
