//! The source that is a future or stream the user already has.

use std::{mem, pin::Pin};

use pin_project::pin_project;

use super::{
    body::Body,
    slot::{Current, Slot},
};
use crate::engine::{
    ErrorSlot, Fork, Forkable, NoTotal, Observers, Operator, PollState, Restart, Restartable,
    Scope, Sealed, Signal, SingleAttempt, Stop,
};

/// A future or stream that can make a fresh one of itself, and so be retried without
/// [`defer`](crate::defer).
///
/// The value that a retrying chain is built from is never polled. Each attempt, the first too,
/// runs what `resubscribe` makes of it.
///
/// ```
/// use persevere::{Resubscribe, prelude::*, schedule::immediate};
/// use std::{pin::Pin, task::{Context, Poll}};
///
/// struct Refused;
///
/// impl Future for Refused {
///     type Output = Result<(), &'static str>;
///
///     fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
///         Poll::Ready(Err("refused"))
///     }
/// }
///
/// impl Resubscribe for Refused {
///     fn resubscribe(&self) -> Self {
///         Refused
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let error = Refused.retry_when(|_| true, immediate().retries(2)).await.unwrap_err();
/// assert_eq!(error.attempts(), 3);
/// # }
/// ```
#[diagnostic::on_unimplemented(
    message = "this future or stream runs once, so it cannot be started again",
    label = "needs a way to make a fresh attempt",
    note = "begin with `defer(|| make_the_future())` or `defer_stream(|| make_the_stream())`"
)]
pub trait Resubscribe {
    /// Makes a future or stream that does the same work from the start.
    #[must_use]
    fn resubscribe(&self) -> Self;
}

#[pin_project]
pub struct Once<B> {
    #[pin]
    slot: Slot<B>,
    /// On the heap, or every plain future under a timeout would pay for room to hold it twice.
    original: Option<Box<Original<B>>>,
}

/// Keeps the bound on `Resubscribe` off the operator, which also serves types without it.
struct Original<B> {
    body: B,
    resubscribe: fn(&B) -> B,
}

impl<B> Once<B> {
    #[inline]
    pub(crate) fn new(body: B) -> Self {
        Self { slot: Slot { body: Some(body), attempt: Current::default() }, original: None }
    }
}

impl<B: Body> Operator for Once<B> {
    type Ok = B::Ok;
    type Err = B::Err;
    type Shape = B::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(
        self: Pin<&mut Self>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<B::Err>,
    ) -> Signal<B::Ok> {
        let mut this = self.project();
        if !this.slot.attempt.is_running() {
            if !state.may_start(scope) {
                return Signal::Pending;
            }
            this.slot.as_mut().start(state, scope);
            if let Some(original) = this.original {
                this.slot.as_mut().fill((original.resubscribe)(&original.body));
            }
        }
        this.slot.poll(state, scope, error)
    }

    fn stop(self: Pin<&mut Self>, why: Stop, observers: Observers) -> Option<B::Err> {
        self.project().slot.stop(why, observers);
        None
    }
}

impl<B> Sealed for Once<B> {}
#[diagnostic::do_not_recommend]
impl<B> NoTotal for Once<B> {}
#[diagnostic::do_not_recommend]
impl<B> SingleAttempt for Once<B> {}
#[diagnostic::do_not_recommend]
impl<B: Resubscribe> Restart for Once<B> {}
#[diagnostic::do_not_recommend]
impl<B: Resubscribe> Fork for Once<B> {}

impl<B: Resubscribe> Restartable for Once<B> {
    fn expect_restarts(&mut self) {
        if let Some(body) = self.slot.body.take() {
            self.original = Some(Box::new(Original { body, resubscribe: B::resubscribe }));
        }
    }
}

impl<B> Forkable for Once<B> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self { slot: Slot::empty(), original: None }
    }

    fn swap_closures(self: Pin<&mut Self>, other: Pin<&mut Self>) {
        mem::swap(self.project().original, other.project().original);
    }
}
