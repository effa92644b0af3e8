use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::thread;

use pin_project::{pin_project, pinned_drop};

use super::{
    Cx, Forkable, NoTotal, Operator, Progress, Restart, Restartable, Sealed, Signal, SingleAttempt,
    Stop, Stopping,
};
use crate::base::Span;

/// Stops an operator that is dropped while it runs, so that its observers learn of the end.
#[pin_project(PinnedDrop)]
pub struct StopOnDrop<O> {
    #[pin]
    pub(crate) inner: O,
    /// `None` while idle. A destructor cannot ask for `O: Operator`, so it gets the function.
    pub(crate) on_drop: Option<fn(Pin<&mut O>)>,
}

impl<O: Operator> StopOnDrop<O> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn poll_with(
        self: Pin<&mut Self>,
        poll: impl FnOnce(Pin<&mut O>) -> Signal<O::Ok>,
    ) -> Signal<O::Ok> {
        let this = self.project();
        *this.on_drop = Some(|inner| drop(inner.stop(Stopping::from_outside(Stop::Dropped))));
        let signal = poll(this.inner);
        if signal.is_last::<O::Shape>() {
            *this.on_drop = None;
        }
        signal
    }
}

impl<O: Operator> Operator for StopOnDrop<O> {
    type Ok = O::Ok;
    type Err = O::Err;
    type Shape = O::Shape;

    fn runs_streams() -> bool {
        O::runs_streams()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(self: Pin<&mut Self>, cx: Cx<O::Err>) -> Signal<O::Ok> {
        self.poll_with(|inner| inner.poll_op(cx))
    }

    fn stop(self: Pin<&mut Self>, stop: Stopping) -> Option<O::Err> {
        let this = self.project();
        let last_failure = this.inner.stop(stop);
        *this.on_drop = None;
        last_failure
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn note(self: Pin<&mut Self>, progress: Progress<O::Ok>) {
        self.project().inner.note(progress);
    }

    #[inline]
    fn pause_guards(self: Pin<&mut Self>, wait: Span) {
        self.project().inner.pause_guards(wait);
    }

    #[inline]
    fn drain(self: Pin<&mut Self>) -> bool {
        self.project().inner.drain()
    }

    #[inline]
    fn runs_calls(&self) -> bool {
        self.inner.runs_calls()
    }
}

#[pinned_drop]
impl<O> PinnedDrop for StopOnDrop<O> {
    fn drop(self: Pin<&mut Self>) {
        let mut this = self.project();
        if let Some(stop) = this.on_drop {
            run_in_destructor(&mut || stop(this.inner.as_mut()));
        }
    }
}

pub(crate) fn run_in_destructor(work: &mut dyn FnMut()) {
    if thread::panicking() {
        // An observer may be what panicked. If it does so again, that must not abort.
        drop(catch_unwind(AssertUnwindSafe(work)));
    } else {
        work();
    }
}

impl<O> Sealed for StopOnDrop<O> {}
#[diagnostic::do_not_recommend]
impl<O: NoTotal> NoTotal for StopOnDrop<O> {}
#[diagnostic::do_not_recommend]
impl<O: SingleAttempt> SingleAttempt for StopOnDrop<O> {}
#[diagnostic::do_not_recommend]
impl<O: Restart> Restart for StopOnDrop<O> {}

impl<O: Restartable> Restartable for StopOnDrop<O> {
    fn expect_restarts(&mut self) {
        self.inner.expect_restarts();
    }
}

impl<O: Forkable> Forkable for StopOnDrop<O> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self { inner: self.project().inner.fork(), on_drop: None }
    }

    fn swap_closures(self: Pin<&mut Self>, other: Pin<&mut Self>) {
        self.project().inner.swap_closures(other.project().inner);
    }
}
