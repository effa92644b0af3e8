//! The source that is a future or stream the user already has.

use std::mem;
use std::pin::Pin;

use pin_project::pin_project;

use super::body::Body;
use super::slot::{Slot, set};
use crate::base::Error;
use crate::engine::{
    Cx, Forkable, Operator, Restart, Restartable, Shape, Signal, Source, Stopping,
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
    note = "begin with `defer(|| make_the_future())` or `defer_stream(|| make_the_stream())`",
    note = "but if this is a chain with a `.map` on it, write `.map_value` in its place"
)]
pub trait Resubscribe {
    /// Makes a future or stream that does the same work from the start.
    #[must_use]
    fn resubscribe(&self) -> Self;
}

/// `B: Resubscribe`, asked of the values that `B` gives, so that a chain's results get this message.
///
/// The compiler shows it only if both impls match and fail. `Why` keeps them apart.
#[diagnostic::on_unimplemented(
    message = "`.map`, `.map_ok`, `.and_then` and their like end a chain, so what they return cannot be retried",
    label = "this is no longer a chain",
    note = "between two operators, write `.map_value(..)` to change a value, `.check(..)` to fail one, or `.filter_value(..)` to drop an item",
    note = "async work on each value goes inside the closure that begins the chain, or after its last operator",
    note = "if this is instead a call to an `async fn` that returns a chain's result, begin with `defer(|| the_call())`"
)]
pub trait StartsAgain<B, Why> {
    fn resubscribe(template: &B) -> B;
}

impl<B: Resubscribe, R> StartsAgain<B, ()> for R {
    fn resubscribe(template: &B) -> B {
        template.resubscribe()
    }
}

#[diagnostic::do_not_recommend]
impl<B: Resubscribe + Source, T, E> StartsAgain<B, Error<E>> for Result<T, Error<E>> {
    fn resubscribe(template: &B) -> B {
        template.resubscribe()
    }
}

#[pin_project]
pub struct Once<B, S> {
    #[pin]
    pub(crate) body: Option<B>,
    pub(crate) slot: Slot<S>,
    /// On the heap, or every plain future under a timeout would pay for room to hold it twice.
    pub(crate) original: Option<Box<Original<B>>>,
}

/// Keeps the bound on `Resubscribe` off the operator, which also serves types without it.
pub(crate) struct Original<B> {
    body: B,
    resubscribe: fn(&B) -> B,
}

impl<B: Body<S>, S: Shape> Operator for Once<B, S> {
    type Ok = B::Ok;
    type Err = B::Err;
    type Shape = S;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(self: Pin<&mut Self>, mut cx: Cx<B::Err>) -> Signal<B::Ok> {
        let this = self.project();
        if !this.slot.is_running() && !cx.may_start() {
            return Signal::Pending;
        }
        this.slot.poll(this.body, cx, |body, _| {
            if let Some(original) = this.original {
                set(body, || Some((original.resubscribe)(&original.body)));
            }
        })
    }

    fn stop(self: Pin<&mut Self>, stop: Stopping) -> Option<B::Err> {
        let this = self.project();
        this.slot.stop(this.body, stop);
        None
    }
}

impl<B, S> Source for Once<B, S> {}
#[diagnostic::do_not_recommend]
impl<B: Resubscribe, S> Restart for Once<B, S> {}

impl<B: Resubscribe, S> Restartable for Once<B, S> {
    fn expect_restarts(&mut self) {
        if let Some(body) = self.body.take() {
            self.original = Some(Box::new(Original { body, resubscribe: B::resubscribe }));
        }
    }
}

impl<B, S> Forkable for Once<B, S> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self { body: None, slot: Slot::EMPTY, original: None }
    }

    fn swap_closures(self: Pin<&mut Self>, other: Pin<&mut Self>) {
        mem::swap(self.project().original, other.project().original);
    }
}
