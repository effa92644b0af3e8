use std::pin::Pin;
use std::task::Context;

use pin_project::pin_project;

use crate::base::{Cause, ErrorKind};
use crate::engine::{Cx, Layer, Operator, Same, Shape, Signal, Stop, Stopping, inherit};

/// The signal, until it has come.
#[pin_project]
pub struct CancelOn<C>(#[pin] pub(crate) Option<C>);

// Not `Restart`: the signal is a future, and comes only once.
inherit!(CancelOn[C]: NoTotal, SingleAttempt);

/// Polls a signal that has not come yet.
pub(super) fn has_come(mut signal: Pin<&mut Option<impl Future>>, task: &mut Context<'_>) -> bool {
    if signal.as_mut().as_pin_mut().is_some_and(|it| it.poll(task).is_ready()) {
        signal.set(None);
    }
    signal.is_none()
}

impl<O: Operator, C: Future> Layer<O> for CancelOn<C> {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, mut inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        // The signal goes first, or a stream that is always ready could never be cancelled.
        let is_cancelled = cx.state.poll_user(|task| has_come(self.project().0, task));
        while !is_cancelled || (O::Shape::MANY && inner.as_mut().drain()) {
            let signal = inner.as_mut().poll_op(cx.reborrow());
            if !is_cancelled || !matches!(signal, Signal::Pending) {
                return signal;
            }
        }
        let last_failure = inner.stop(cx.stopping(Stop::Aborted(ErrorKind::Cancelled)));
        cx.interrupt(Cause::Cancelled, last_failure)
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        inner.stop(stop)
    }
}
