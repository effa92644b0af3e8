use std::pin::Pin;

use crate::{
    base::Error,
    engine::{
        ErrorSlot, Forkable, Layer, Observers, Operator, PollState, Scope, Signal, Stop, inherit,
    },
};

pub struct FlattenErrors;

inherit!(FlattenErrors[]: Restart, NoTotal, SingleAttempt);

impl<O: Operator<Err = Error<E>>, E> Layer<O> for FlattenErrors {
    type Err = E;
    type Shape = O::Shape;

    #[inline]
    fn poll(
        self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<E>,
    ) -> Signal<O::Ok> {
        let mut nested = ErrorSlot::new();
        let signal = inner.poll_op(state, scope, &mut nested);
        if let Signal::Failed = signal {
            error.set(nested.take().flatten());
        }
        signal
    }

    fn stop(
        self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        why: Stop,
        observers: Observers,
    ) -> Option<E> {
        inner.stop(why, observers)?.last_failure
    }
}

impl Forkable for FlattenErrors {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self
    }
}
