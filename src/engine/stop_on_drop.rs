use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    thread,
};

use pin_project::{pin_project, pinned_drop};

use super::{
    ErrorSlot, Fork, Forkable, NoTotal, Observers, Operator, PollState, Restart, Restartable,
    Scope, Sealed, Signal, SingleAttempt, Stop,
};

/// Stops an operator that is dropped while it runs, so that its observers learn of the end.
#[pin_project(PinnedDrop)]
pub struct StopOnDrop<O> {
    #[pin]
    pub(crate) inner: O,
    /// `None` while idle. A destructor cannot ask for `O: Operator`, so it gets the function.
    pub(crate) stop: Option<fn(Pin<&mut O>)>,
}

impl<O: Operator> Operator for StopOnDrop<O> {
    type Ok = O::Ok;
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(
        self: Pin<&mut Self>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<O::Err>,
    ) -> Signal<O::Ok> {
        let this = self.project();
        *this.stop = Some(|inner| drop(inner.stop(Stop::Dropped, Observers::EMPTY)));
        let signal = this.inner.poll_op(state, scope, error);
        if signal.is_last::<O::Shape>() {
            *this.stop = None;
        }
        signal
    }

    fn stop(self: Pin<&mut Self>, why: Stop, observers: Observers) -> Option<O::Err> {
        let this = self.project();
        let last_failure = this.inner.stop(why, observers);
        *this.stop = None;
        last_failure
    }
}

#[pinned_drop]
impl<O> PinnedDrop for StopOnDrop<O> {
    fn drop(self: Pin<&mut Self>) {
        let mut this = self.project();
        if let Some(stop) = this.stop {
            run_in_destructor(&mut || stop(this.inner.as_mut()));
        }
    }
}

fn run_in_destructor(work: &mut dyn FnMut()) {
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
#[diagnostic::do_not_recommend]
impl<O: Fork> Fork for StopOnDrop<O> {}

impl<O: Restartable> Restartable for StopOnDrop<O> {
    fn expect_restarts(&mut self) {
        self.inner.expect_restarts();
    }
}

impl<O: Forkable> Forkable for StopOnDrop<O> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self { inner: self.project().inner.fork(), stop: None }
    }

    fn swap_closures(self: Pin<&mut Self>, other: Pin<&mut Self>) {
        self.project().inner.swap_closures(other.project().inner);
    }
}
