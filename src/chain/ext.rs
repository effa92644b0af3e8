//! Constructors that begin a chain from a future or stream that already exists.

use std::marker::PhantomData;
use std::time::Duration;

use futures_core::Stream;
use tokio::time::Instant;

use super::concurrent::Calls;
use crate::base::{Error, Span};
use crate::chain::Chain;
use crate::engine::{Many, One, Shape, Stack};
use crate::ops::source::{
    AlwaysOk, Defer, Gives, IntoResult, MakesFuture, Once, Plain, Slot, StartsAgain, Template,
};
use crate::ops::{
    Batch, Debounce, Holding, InScope, Retry, RetryDefaults, Rule, Sample, Scope, Spawned,
    TimeoutEach, TimeoutFirst, TimeoutTotal, Verdict,
};
use crate::schedule::Schedule;

// The output is a parameter `R` because, with a bound on `Self::Value`, the compiler answers a
// missing `.infallible()` with advice to borrow the future.

type Retried<M, B, S, R, E> = Stack<Defer<M, B, S>, Retry<R, E, <S as RetryDefaults<E>>::Settings>>;

/// `Many: Is<S>` settles the shape of a type that is both a future and a stream.
#[diagnostic::on_unimplemented(
    message = "this operator is for streams, and this is a future",
    note = "in place of `timeout_first`, write `timeout_each` or `timeout_total`"
)]
pub trait Is<S> {}

#[diagnostic::do_not_recommend]
impl Is<Many> for Many {}

/// A chain of one attempt and one layer, built in a single frame for the reason that `chain!` gives.
macro_rules! once {
    ($body:expr, $layer:expr) => {
        chain!(Stack {
            inner: Once { body: Some($body), slot: Slot::EMPTY, original: None },
            layer: $layer
        })
    };
}

/// Begins a chain on any future or stream. It runs once, unless it implements [`Resubscribe`](crate::Resubscribe).
///
/// The compiler infers `S`, which is [`One`] for a future and [`Many`] for a stream. For a type that is
/// both, write it: `PersevereExt::<One>::into_chain(timer)`.
///
/// ```
/// # use {persevere::{ErrorKind, prelude::*}, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use futures::{StreamExt, stream};
///
/// let error = tokio::time::sleep(secs(60)).timeout_total(secs(1)).await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::TotalTimeout);
///
/// let stalls = stream::iter([1, 2]).chain(stream::pending());
/// let items = stalls.timeout_each(secs(1)).map(|item| item.map_err(|error| error.kind()));
/// assert_eq!(items.collect::<Vec<_>>().await, [Ok(1), Ok(2), Err(ErrorKind::AttemptTimeout)]);
/// # }
/// ```
pub trait PersevereExt<S: Shape>: Sized {
    /// Begins a chain with no operator, so that any can come first.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let shutdown = tokio::time::sleep(secs(1));
    /// let error = tokio::time::sleep(secs(60)).into_chain().cancel_on(shutdown).await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::Cancelled);
    /// # }
    /// ```
    #[inline]
    fn into_chain<R, T, E>(self) -> Chain<Once<Self, S>, T, E, S>
    where
        Self: Gives<S, Value = R>,
        R: IntoResult<Ok = T, Err = E>,
    {
        chain!(Once { body: Some(self), slot: Slot::EMPTY, original: None })
    }

    /// Begins a chain with [`Chain::timeout_each`].
    #[inline]
    fn timeout_each<R, T, E>(
        self,
        limit: impl Into<Option<Duration>>,
    ) -> Chain<Stack<Once<Self, S>, TimeoutEach>, T, E, S>
    where
        Self: Gives<S, Value = R>,
        R: IntoResult<Ok = T, Err = E>,
    {
        once!(self, TimeoutEach::new(Span::limit(limit.into())))
    }

    /// Begins a chain with [`Chain::timeout_first`].
    #[inline]
    fn timeout_first<R, T, E>(
        self,
        limit: impl Into<Option<Duration>>,
    ) -> Chain<Stack<Once<Self, Many>, TimeoutFirst>, T, E, Many>
    where
        Many: Is<S>,
        Self: Stream<Item = R>,
        R: IntoResult<Ok = T, Err = E>,
    {
        once!(self, TimeoutFirst::new(Span::limit(limit.into())))
    }

    /// Begins a chain with [`Chain::timeout_total`].
    #[inline]
    fn timeout_total<R, T, E>(
        self,
        limit: impl Into<Option<Duration>>,
    ) -> Chain<Stack<Once<Self, S>, TimeoutTotal>, T, E, S>
    where
        Self: Gives<S, Value = R>,
        R: IntoResult<Ok = T, Err = E>,
    {
        once!(self, TimeoutTotal::new(Span::limit(limit.into())))
    }

    /// Begins a chain with [`Chain::timeout_total_at`].
    #[inline]
    fn timeout_total_at<R, T, E>(
        self,
        deadline: impl Into<Option<Instant>>,
    ) -> Chain<Stack<Once<Self, S>, TimeoutTotal<Option<Instant>>>, T, E, S>
    where
        Self: Gives<S, Value = R>,
        R: IntoResult<Ok = T, Err = E>,
    {
        once!(self, TimeoutTotal::new(deadline.into()))
    }

    /// Begins a chain with [`Chain::batch`].
    #[inline]
    #[track_caller]
    fn batch<R, T, E>(
        self,
        max: usize,
        within: Duration,
    ) -> Chain<Stack<Once<Self, Many>, Holding<Batch<T>, Vec<T>, E>>, Vec<T>, E, Many>
    where
        Many: Is<S>,
        Self: Stream<Item = R>,
        R: IntoResult<Ok = T, Err = E>,
    {
        once!(self, Holding::new(Batch::new(max, within)))
    }

    /// Begins a chain with [`Chain::debounce`].
    #[inline]
    fn debounce<R, T, E>(
        self,
        quiet: Duration,
    ) -> Chain<Stack<Once<Self, Many>, Holding<Debounce<T>, T, E>>, T, E, Many>
    where
        Many: Is<S>,
        Self: Stream<Item = R>,
        R: IntoResult<Ok = T, Err = E>,
    {
        once!(self, Holding::new(Debounce::new(quiet)))
    }

    /// Begins a chain with [`Chain::sample`].
    #[inline]
    fn sample<R, T, E>(
        self,
        period: Duration,
    ) -> Chain<Stack<Once<Self, Many>, Holding<Sample<T>, T, E>>, T, E, Many>
    where
        Many: Is<S>,
        Self: Stream<Item = R>,
        R: IntoResult<Ok = T, Err = E>,
    {
        once!(self, Holding::new(Sample::new(period)))
    }

    /// Begins a chain with [`Chain::map_concurrent`].
    #[inline]
    #[track_caller]
    fn map_concurrent<F, C, U, R, T, E>(
        self,
        limit: usize,
        call: F,
    ) -> Calls<Once<Self, Many>, F, Spawned<C, U>, U, E>
    where
        Many: Is<S>,
        Self: Stream<Item = R>,
        R: IntoResult<Ok = T, Err = E>,
        F: FnMut(T) -> C,
        C: Future<Output = U> + Send + 'static,
        U: Send + 'static,
    {
        PersevereExt::<Many>::into_chain(self).map_concurrent(limit, call)
    }

    /// Begins a chain with [`Chain::map_concurrent_scoped`].
    #[inline]
    #[track_caller]
    fn map_concurrent_scoped<F, C, U, W: Future, R, T, E>(
        self,
        limit: usize,
        call: F,
        consume: impl FnOnce(Calls<Once<Self, Many>, F, InScope<C, U>, U, E>) -> W,
    ) -> Scope<W, C, U>
    where
        Many: Is<S>,
        Self: Stream<Item = R>,
        R: IntoResult<Ok = T, Err = E>,
        F: FnMut(T) -> C,
        C: Future<Output = U>,
    {
        PersevereExt::<Many>::into_chain(self).map_concurrent_scoped(limit, call, consume)
    }

    /// Begins a chain with [`Chain::retry_when`], on a type that implements [`Resubscribe`](crate::Resubscribe). Most
    /// cannot start again, and begin with [`defer`](crate::defer) or
    /// [`defer_stream`](crate::defer_stream) instead.
    #[inline]
    fn retry_when<F, V, W, R, T, E, Why>(
        self,
        filter: F,
        schedule: W,
    ) -> Chain<Retried<Template<Self, R, Why>, Self, S, Rule<F, W>, E>, T, E, S>
    where
        Self: Gives<S, Value = R>,
        R: IntoResult<Ok = T, Err = E> + StartsAgain<Self, Why>,
        S: RetryDefaults<E>,
        F: FnMut(&Error<E>) -> V,
        V: Into<Verdict>,
        W: Schedule,
    {
        chain!(Defer::new(Template(self, PhantomData))).retry_when(filter, schedule)
    }

    /// Wraps the output or each item in `Ok`, for a type that a chain [cannot split](IntoResult) by itself.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let order = async { 1.cmp(&2) }.infallible().timeout_total(secs(1)).await;
    /// assert_eq!(order, Ok(std::cmp::Ordering::Less));
    /// # }
    /// ```
    #[inline]
    fn infallible(self) -> AlwaysOk<Self> {
        AlwaysOk(self)
    }
}

impl<F: Future> PersevereExt<One> for F {}

impl<S: Stream> PersevereExt<Many> for S {}

/// Lets a closure or an `async fn` with no arguments be retried directly, as in backon.
///
/// ```
/// # use persevere::{prelude::*, schedule::immediate};
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let mut answers = [Err("busy"), Ok(7)].into_iter();
/// let call = || std::future::ready(answers.next().unwrap());
/// assert_eq!(call.retry_when(|_| true, immediate()).await, Ok(7));
/// # }
/// ```
#[doc(alias = "Retryable")]
pub trait PersevereFnExt<I>: FnMut() -> I + Sized {
    /// [`defer`](crate::defer), followed by [`Chain::retry_when`].
    #[inline]
    fn retry_when<F, V, W, B, T, E>(
        self,
        filter: F,
        schedule: W,
    ) -> Chain<Stack<Defer<Plain<Self>, B, One>, Retry<Rule<F, W>, E>>, T, E>
    where
        F: FnMut(&Error<E>) -> V,
        V: Into<Verdict>,
        W: Schedule,
        B: Future<Output: IntoResult<Ok = T, Err = E>>,
        I: MakesFuture<Future = B>,
    {
        crate::defer(self).retry_when(filter, schedule)
    }
}

impl<M: FnMut() -> I, I> PersevereFnExt<I> for M {}
