use std::pin::Pin;

use crate::{
    base::{Cause, Deadline},
    engine::{
        ErrorSlot, Forkable, Layer, NoTotal, Observers, Operator, PollState, Scope, Signal,
        SingleAttempt, Stack, Stop, inherit,
    },
};

pub struct AsAttempt;

inherit!(AsAttempt[]: Restart);
#[diagnostic::do_not_recommend]
impl<O> NoTotal for Stack<O, AsAttempt> {}
#[diagnostic::do_not_recommend]
impl<O> SingleAttempt for Stack<O, AsAttempt> {}

impl<O: Operator> Layer<O> for AsAttempt {
    type Err = O::Err;
    type Shape = O::Shape;

    #[inline]
    fn poll(
        self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<O::Err>,
    ) -> Signal<O::Ok> {
        let signal = inner.poll_op(state, scope, error);
        if let Signal::Failed = signal
            && let error = error.get()
            && let Cause::Timeout(Deadline::Total(limit)) = error.cause
        {
            // The outer retry may have time left; that is for it to say.
            (error.cause, error.stop_reason) = (Cause::Timeout(Deadline::Attempt(limit)), None);
        }
        signal
    }

    fn stop(
        self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        why: Stop,
        observers: Observers,
    ) -> Option<O::Err> {
        inner.stop(why, observers)
    }
}

impl Forkable for AsAttempt {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self
    }
}
