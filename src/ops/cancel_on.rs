use std::pin::Pin;

use pin_project::pin_project;

use crate::base::{Cause, ErrorKind};
use crate::engine::{Cx, Layer, Operator, Signal, Stop, Stopping, inherit};

#[pin_project]
pub struct CancelOn<C>(#[pin] pub(crate) C);

// Not `Restart`: the signal is a future, and comes only once.
inherit!(CancelOn[C]: NoTotal, SingleAttempt);

impl<O: Operator, C: Future> Layer<O> for CancelOn<C> {
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        // The signal goes first, or a stream that is always ready could never be cancelled.
        let cancelled = !inner.holds_item() && self.project().0.poll(cx.state.cx).is_ready();
        cx.state.user_code_ran();
        if !cancelled {
            return inner.poll_op(cx.reborrow());
        }
        let last_failure = inner.stop(cx.stopping(Stop::Aborted(ErrorKind::Cancelled)));
        cx.interrupt(Cause::Cancelled, last_failure)
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        inner.stop(stop)
    }
}
