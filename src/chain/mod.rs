//! The root of a chain, and its methods by topic.

#![expect(clippy::type_complexity, reason = "a chain's type is the list of its operators")]

// These two are macros because a debug build copies a chain for each function that it passes
// through, and a chain has room for the user's future, which may be large.

/// A chain that has not been polled.
macro_rules! chain {
    ($op:expr) => {
        $crate::Chain {
            op: $op,
            driver: $crate::engine::Driver::new(),
            shape: $crate::engine::Shape::NEW,
            poll: $crate::Chain::poll_signal,
        }
    };
}

/// The operators of a chain.
macro_rules! into_op {
    ($chain:expr) => {{
        // A chain that can be moved was never polled, so there is no timer to drop. The mere
        // chance of a destructor would have the compiler copy the chain at every operator.
        std::mem::forget(($chain.driver, $chain.shape));
        $chain.op
    }};
}
pub(crate) use chain;
pub(crate) use into_op;

mod concurrent;
mod constructors;
mod control;
mod ext;
mod failover;
mod failures;
mod guards;
mod limits;
mod pacing;
mod repeat;
mod retry;
mod streams;
mod timeouts;
mod values;

use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, mem};

pub use constructors::*;
pub use ext::{PersevereExt, PersevereFnExt};
use futures_core::{FusedFuture, FusedStream, Stream};
use pin_project::pin_project;

use crate::base::Error;
use crate::engine::{
    Cx, Driver, ErrorSlot, Layer, Many, One, Operator, PollState, Progress, Same, Shape, Signal,
    Stack, StopOnDrop, Values,
};

/// A future or stream with its operators. It yields `Result<T, Error<E>>`.
///
/// Begin one with [`defer`](crate::defer) or an [extension trait](crate::prelude). Each method adds
/// an operator that applies to everything written above it. The result is a real `Future` or
/// `Stream`: await it, spawn it, join it, select on it or box it.
///
/// `O` is the operators so far, which a helper names through the traits in [`op`](crate::op). `S`
/// is [`One`] for a future and [`Many`] for a stream.
///
/// Building a chain reads no clock and needs no runtime; its time limits start at the first poll. All
/// its operators share one timer, which is armed only when the chain has to wait. It can move
/// between tasks, but like tokio's `Sleep` it depends on the runtime where it armed that timer.
///
/// ```
/// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let mut answers = [Err(503), Ok("ok")].into_iter();
///
/// let chain = defer(move || std::future::ready(answers.next().unwrap()))
///     .timeout_each(secs(1))
///     .retry_when(|_| true, fixed(secs(2)))
///     .timeout_total(secs(10));
///
/// assert_eq!(tokio::spawn(chain).await.unwrap(), Ok("ok"));
/// # }
/// ```
///
/// # Streams
///
/// An error is a stream's last item. Like tokio's `Sleep`, a chain is not `Unpin`, so
/// [`pin!`](std::pin::pin) it before calling `next()`.
///
/// # Cancel safety
///
/// Dropping a chain drops its running attempts. Dropping a stream's `next()` loses no item, and
/// its deadlines and waits run on.
///
/// # Panics
///
/// A chain that has to wait panics outside a tokio runtime with its timer enabled. A future panics
/// if it is polled after it has finished.
///
/// # Time
///
/// These add to the manual's [rules of time](crate::manual::chains#the-rules-of-time), which hold
/// within one chain.
///
/// - In a tie, the total wins over the attempt timeout and over the end of a wait.
/// - Any duration from 585 years up means no limit.
/// - A wait of zero uses no timer. A wait is real if the chain returned `Pending` and time moved.
///   Retries, hedges with no delay and runs of `repeat` that yield nothing share the count of 32
///   restarts without one.
/// - A timeout fires even if the operation uses up tokio's cooperative budget. It does not fire on
///   a poll that began with no budget, so answered calls in a busy `FuturesUnordered` do not time
///   out.
/// - Blocking counts as elapsed time, also in a filter, hook, schedule or destructor.
///
/// # Memory
///
/// A chain allocates in these cases:
///
/// - `defer_mut` allocates once, to hold its state between attempts.
/// - A hedge allocates for each extra attempt, for the errors of attempts that fail while others
///   run, and once to share an observer above it.
/// - A call that waits for a load limit allocates its place in the queue.
/// - A breaker lends each running call a waker. It allocates one only if none is spare. Each thread
///   keeps up to 1,024, and all threads 16,384 more.
/// - `before_retry` allocates its hook's future each time.
/// - `connection_events` allocates a short queue, and the text of each error.
/// - `batch` allocates each batch, and `map_concurrent` a place for each call that runs at once.
/// - A `Resubscribe` value that is retried below another operator is boxed once, to keep the
///   original.
/// - The first calls that wait on a thread allocate the [timers that it
///   shares](crate::manual::performance#many-threads).
#[doc(alias("Mono", "Flux", "Observable"))]
#[pin_project]
#[must_use = "a chain does nothing until it is awaited or polled"]
pub struct Chain<O, T, E, S = One> {
    #[pin]
    pub(crate) op: O,
    #[pin]
    pub(crate) driver: Driver,
    pub(crate) shape: S,
    /// Polling through a pointer keeps all bounds off the `Future` and `Stream` impls. With bounds,
    /// the compiler cannot prove that a task which borrows into a chain is `Send`.
    pub(crate) poll: fn(Pin<&mut Self>, &mut Context<'_>, &mut ErrorSlot<E>) -> Signal<T>,
}

impl<O: Operator<Ok = T>, T, E, S> Chain<O, T, E, S> {
    /// Polls the operators exactly once. A finished chain gives `End`.
    ///
    /// Not `inline`, or each codegen unit that mentions the chain would compile a copy.
    pub(crate) fn poll_signal(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        error: &mut ErrorSlot<E>,
    ) -> Signal<T>
    where
        O: Operator<Err = E>,
        S: Shape,
    {
        let mut this = self.project();
        let mut state = PollState::new(this.driver, cx);
        if !state.begin::<S>() {
            return Signal::End;
        }
        let mut may_poll = state.inherit::<S>();
        loop {
            let mut signal = Signal::Pending;
            if may_poll {
                signal = this.op.as_mut().poll_op(Cx::root(&mut state, error));
            }
            match signal {
                Signal::Pending if state.end_pending(this.shape) => {}
                Signal::Pending if S::MANY && this.op.as_mut().drain() => {
                    may_poll = true;
                    continue;
                }
                Signal::Pending => {
                    state.expire(error, &mut move |stop| this.op.as_mut().stop(stop));
                    return Signal::Failed;
                }
                Signal::Value(ref item) if S::MANY => {
                    state.note_item();
                    this.op.note(Progress::Item(item, None));
                }
                _ => state.end_finished(),
            }
            return signal;
        }
    }

    #[inline]
    fn layer<L: Layer<O>>(
        self,
        layer: L,
    ) -> Chain<Stack<O, L>, <L::Values as Values<T>>::Ok, L::Err, L::Shape> {
        chain!(Stack { inner: into_op!(self), layer })
    }

    #[inline]
    fn layer_stopped_on_drop<L: Layer<O, Values = Same>>(
        self,
        layer: L,
    ) -> Chain<StopOnDrop<Stack<O, L>>, T, L::Err, L::Shape> {
        chain!(StopOnDrop { inner: Stack { inner: into_op!(self), layer }, on_drop: None })
    }
}

impl<O: Operator<Ok = T>, L, T, E, S> Chain<Stack<O, L>, T, E, S> {
    #[inline]
    pub(crate) fn map_layer<M: Layer<O, Values = Same>>(
        self,
        map: impl FnOnce(L) -> M,
    ) -> Chain<Stack<O, M>, T, M::Err, M::Shape> {
        mem::forget((self.driver, self.shape));
        chain!(Stack { inner: self.op.inner, layer: map(self.op.layer) })
    }
}

impl<O, T, E> Future for Chain<O, T, E, One> {
    type Output = Result<T, Error<E>>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut error = ErrorSlot::new();
        match (self.poll)(self, cx, &mut error) {
            Signal::Pending => {
                error.clear_earlier();
                error.unused(Poll::Pending)
            }
            Signal::Value(value) => error.unused(Poll::Ready(Ok(value))),
            Signal::Failed | Signal::End => {
                let last = error.take_for_user();
                Poll::Ready(Err(error.unused(last).expect("a chain was polled after it finished")))
            }
        }
    }
}

impl<O, T, E> FusedFuture for Chain<O, T, E, One> {
    fn is_terminated(&self) -> bool {
        self.driver.is_finished()
    }
}

impl<O, T, E> Stream for Chain<O, T, E, Many> {
    type Item = Result<T, Error<E>>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut error = ErrorSlot::new();
        match (self.poll)(self, cx, &mut error) {
            Signal::Pending => {
                error.clear_earlier();
                error.unused(Poll::Pending)
            }
            Signal::Value(item) => error.unused(Poll::Ready(Some(Ok(item)))),
            Signal::Failed | Signal::End => {
                let last = error.take_for_user();
                Poll::Ready(error.unused(last).map(Err))
            }
        }
    }
}

impl<O, T, E> FusedStream for Chain<O, T, E, Many> {
    fn is_terminated(&self) -> bool {
        self.driver.is_finished()
    }
}

impl<O, T, E, S> fmt::Debug for Chain<O, T, E, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.driver.fmt(f)
    }
}
