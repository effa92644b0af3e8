//! The source whose attempts all poll the same stream.

use std::pin::{Pin, pin};

use futures_core::Stream;
use pin_project::pin_project;

use super::IntoResult;
use super::slot::Slot;
use crate::engine::{Cx, Many, Operator, Restart, Restartable, Signal, Source, Stopping};

#[pin_project]
pub struct Reuse<S> {
    /// `None` after its end, when it must not be polled again.
    #[pin]
    stream: Option<S>,
    slot: Slot<Many>,
}

impl<S> Reuse<S> {
    pub(crate) fn new(stream: S) -> Self {
        Self { stream: Some(stream), slot: Slot::EMPTY }
    }
}

impl<S: Stream<Item: IntoResult>> Operator for Reuse<S> {
    type Ok = <S::Item as IntoResult>::Ok;
    type Err = <S::Item as IntoResult>::Err;
    type Shape = Many;

    fn poll_op(self: Pin<&mut Self>, mut cx: Cx<Self::Err>) -> Signal<Self::Ok> {
        let mut this = self.project();
        let Some(stream) = this.stream.as_mut().as_pin_mut() else { return Signal::End };
        if !this.slot.is_running() && !cx.may_start() {
            return Signal::Pending;
        }
        // The attempt is only a borrow, so its end drops nothing.
        let signal = this.slot.poll(pin!(Some(stream)), cx, |_, _| {});
        if let Signal::End = signal {
            this.stream.set(None);
        }
        signal
    }

    fn stop(self: Pin<&mut Self>, stop: Stopping) -> Option<Self::Err> {
        self.project().slot.stop(pin!(None::<()>), stop);
        None
    }
}

impl<S> Source for Reuse<S> {}
#[diagnostic::do_not_recommend]
impl<S> Restart for Reuse<S> {}
impl<S> Restartable for Reuse<S> {}
