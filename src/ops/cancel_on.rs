use std::pin::Pin;

use pin_project::pin_project;

use crate::{
    base::{Cause, ErrorKind},
    engine::{ErrorSlot, Layer, Observers, Operator, PollState, Scope, Signal, Stop, inherit},
};

#[pin_project]
pub struct CancelOn<C>(#[pin] pub(crate) C);

// Not `Restart`: the signal is a future, and comes only once.
inherit!(CancelOn[C]: NoTotal, SingleAttempt);

impl<O: Operator, C: Future> Layer<O> for CancelOn<C> {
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
        // The signal goes first, or a stream that is always ready could never be cancelled.
        let cancelled = self.project().0.poll(state.cx).is_ready();
        state.user_code_ran();
        if !cancelled {
            return inner.poll_op(state, scope, error);
        }
        let last_failure = inner.stop(Stop::Aborted(ErrorKind::Cancelled), scope.observers);
        error.raise(Cause::Cancelled, last_failure, state, scope.began);
        Signal::Failed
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
