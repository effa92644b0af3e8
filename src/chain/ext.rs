//! Constructors that begin a chain from a future or stream that already exists.

use std::time::Duration;

use futures_core::Stream;
use tokio::time::Instant;

use crate::base::{Error, Span};
use crate::chain::Chain;
use crate::engine::{Many, One, Stack};
use crate::ops::source::{AlwaysOk, Defer, IntoResult, Once, Resubscribe, Slot, Template};
use crate::ops::{Reset, Retry, Rule, TimeoutEach, TimeoutFirst, TimeoutTotal, Verdict};
use crate::schedule::Schedule;

// The output is a parameter `R` because, with a bound on `Self::Output`, the compiler answers a
// missing `.infallible()` with advice to borrow the future.

type Resubscribed<B, S> = Defer<Template<B>, B, S>;

/// A chain of one attempt and one layer, built in a single frame for the reason that `chain!` gives.
macro_rules! once {
    ($body:expr, $layer:expr) => {
        chain!(Stack {
            inner: Once { body: Some($body), slot: Slot::EMPTY, original: None },
            layer: $layer
        })
    };
}

/// Begins a chain on any future. The future runs once, unless it implements [`Resubscribe`].
///
/// ```
/// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let slow = tokio::time::sleep(secs(60));
/// let error = slow.timeout_total(secs(1)).await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::TotalTimeout);
/// # }
/// ```
pub trait PersevereFutureExt: Future + Sized {
    /// Begins a chain with no operator, so that any can come first.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let shutdown = tokio::time::sleep(secs(1));
    /// let error = tokio::time::sleep(secs(60)).into_chain().cancel_on(shutdown).await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::Cancelled);
    /// # }
    /// ```
    #[inline]
    fn into_chain<R, T, E>(self) -> Chain<Once<Self, One>, T, E, One>
    where
        Self: Future<Output = R>,
        R: IntoResult<Ok = T, Err = E>,
    {
        chain!(Once { body: Some(self), slot: Slot::EMPTY, original: None })
    }

    /// Begins a chain with [`Chain::timeout_each`].
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let error = tokio::time::sleep(secs(60)).timeout_each(secs(1)).await.unwrap_err();
    /// assert_eq!(error.to_string(), "attempt deadline of 1s passed after 1 attempt");
    /// # }
    /// ```
    #[inline]
    fn timeout_each<R, T, E>(
        self,
        limit: impl Into<Option<Duration>>,
    ) -> Chain<Stack<Once<Self, One>, TimeoutEach>, T, E>
    where
        Self: Future<Output = R>,
        R: IntoResult<Ok = T, Err = E>,
    {
        once!(self, TimeoutEach::new(Span::limit(limit.into())))
    }

    /// Begins a chain with [`Chain::timeout_total`].
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let (send, receive) = tokio::sync::oneshot::channel();
    /// send.send("ready").unwrap();
    /// assert_eq!(receive.timeout_total(secs(1)).await, Ok("ready"));
    /// # }
    /// ```
    #[inline]
    fn timeout_total<R, T, E>(
        self,
        limit: impl Into<Option<Duration>>,
    ) -> Chain<Stack<Once<Self, One>, TimeoutTotal>, T, E>
    where
        Self: Future<Output = R>,
        R: IntoResult<Ok = T, Err = E>,
    {
        once!(self, TimeoutTotal::new(Span::limit(limit.into())))
    }

    /// Begins a chain with [`Chain::timeout_total_at`].
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use tokio::time::{Instant, sleep};
    ///
    /// // Two steps share one deadline, so the second gets what the first has left.
    /// let deadline = Instant::now() + secs(5);
    /// sleep(secs(3)).timeout_total_at(deadline).await.unwrap();
    /// assert_eq!(sleep(secs(3)).timeout_total_at(deadline).await.unwrap_err().elapsed(), secs(2));
    /// # }
    /// ```
    #[inline]
    fn timeout_total_at<R, T, E>(
        self,
        deadline: impl Into<Option<Instant>>,
    ) -> Chain<Stack<Once<Self, One>, TimeoutTotal<Option<Instant>>>, T, E>
    where
        Self: Future<Output = R>,
        R: IntoResult<Ok = T, Err = E>,
    {
        once!(self, TimeoutTotal::new(deadline.into()))
    }

    /// Begins a chain with [`Chain::retry_when`]. Most futures cannot start again, and begin with
    /// [`defer`](crate::defer) instead.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// # use std::{pin::Pin, task::{Context, Poll}};
    /// /// A future of your own, which always fails here.
    /// #[derive(Clone)]
    /// struct Ping;
    /// # impl Future for Ping {
    /// #     type Output = Result<(), u16>;
    /// #     fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> { Poll::Ready(Err(503)) }
    /// # }
    ///
    /// impl persevere::Resubscribe for Ping {
    ///     fn resubscribe(&self) -> Self { self.clone() }
    /// }
    ///
    /// let error = Ping.retry_when(|_| true, fixed(secs(1)).retries(2)).await.unwrap_err();
    /// assert_eq!(error.attempts(), 3);
    /// # }
    /// ```
    #[inline]
    fn retry_when<F, V, W, R, T, E>(
        self,
        filter: F,
        schedule: W,
    ) -> Chain<Stack<Resubscribed<Self, One>, Retry<Rule<F, W>, E>>, T, E>
    where
        Self: Resubscribe + Future<Output = R>,
        R: IntoResult<Ok = T, Err = E>,
        F: FnMut(&Error<E>) -> V,
        V: Into<Verdict>,
        W: Schedule,
    {
        chain!(Defer::new(Template(self))).retry_when(filter, schedule)
    }

    /// Wraps the output in `Ok`, for a type that a chain [cannot split](IntoResult) by itself.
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

impl<F: Future> PersevereFutureExt for F {}

/// Begins a chain on any stream. The stream runs once, unless it implements [`Resubscribe`].
///
/// ```
/// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use futures::{StreamExt, stream};
///
/// let stalls = stream::iter([1, 2]).chain(stream::pending());
/// let items = stalls.timeout_each(secs(1)).map(|item| item.map_err(|error| error.kind()));
/// assert_eq!(items.collect::<Vec<_>>().await, [Ok(1), Ok(2), Err(ErrorKind::AttemptTimeout)]);
/// # }
/// ```
pub trait PersevereStreamExt: Stream + Sized {
    /// Begins a chain with no operator, so that any can come first.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    ///
    /// let items = stream::pending::<&str>().into_chain().heartbeat(secs(30), || "ping");
    /// assert_eq!(std::pin::pin!(items).next().await, Some(Ok("ping")));
    /// # }
    /// ```
    #[inline]
    fn into_chain<R, T, E>(self) -> Chain<Once<Self, Many>, T, E, Many>
    where
        Self: Stream<Item = R>,
        R: IntoResult<Ok = T, Err = E>,
    {
        chain!(Once { body: Some(self), slot: Slot::EMPTY, original: None })
    }

    /// Begins a chain with [`Chain::timeout_each`].
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    ///
    /// // The limit is on each gap, so the two short ones pass although they add up to more.
    /// let items =
    ///     stream::iter([2, 2, 60].map(secs)).then(tokio::time::sleep).timeout_each(secs(3));
    /// assert_eq!(items.map(|item| item.is_ok()).collect::<Vec<_>>().await, [true, true, false]);
    /// # }
    /// ```
    #[inline]
    fn timeout_each<R, T, E>(
        self,
        limit: impl Into<Option<Duration>>,
    ) -> Chain<Stack<Once<Self, Many>, TimeoutEach>, T, E, Many>
    where
        Self: Stream<Item = R>,
        R: IntoResult<Ok = T, Err = E>,
    {
        once!(self, TimeoutEach::new(Span::limit(limit.into())))
    }

    /// Begins a chain with [`Chain::timeout_first`].
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    ///
    /// // Only the first item has a limit.
    /// let items = stream::iter([1, 60].map(secs)).then(tokio::time::sleep).timeout_first(secs(3));
    /// assert_eq!(items.collect::<Vec<_>>().await, [Ok(()), Ok(())]);
    /// # }
    /// ```
    #[inline]
    fn timeout_first<R, T, E>(
        self,
        limit: impl Into<Option<Duration>>,
    ) -> Chain<Stack<Once<Self, Many>, TimeoutFirst>, T, E, Many>
    where
        Self: Stream<Item = R>,
        R: IntoResult<Ok = T, Err = E>,
    {
        once!(self, TimeoutFirst::new(Span::limit(limit.into())))
    }

    /// Begins a chain with [`Chain::timeout_total`].
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    ///
    /// let ticks = stream::repeat(secs(2)).then(tokio::time::sleep).timeout_total(secs(5));
    /// assert_eq!(ticks.map(|tick| tick.is_ok()).collect::<Vec<_>>().await, [true, true, false]);
    /// # }
    /// ```
    #[inline]
    fn timeout_total<R, T, E>(
        self,
        limit: impl Into<Option<Duration>>,
    ) -> Chain<Stack<Once<Self, Many>, TimeoutTotal>, T, E, Many>
    where
        Self: Stream<Item = R>,
        R: IntoResult<Ok = T, Err = E>,
    {
        once!(self, TimeoutTotal::new(Span::limit(limit.into())))
    }

    /// Begins a chain with [`Chain::timeout_total_at`].
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{TryStreamExt, stream};
    ///
    /// let deadline = tokio::time::Instant::now() + secs(5);
    /// let rows = stream::pending::<String>().timeout_total_at(deadline);
    /// assert_eq!(rows.try_collect::<Vec<_>>().await.unwrap_err().elapsed(), secs(5));
    /// # }
    /// ```
    #[inline]
    fn timeout_total_at<R, T, E>(
        self,
        deadline: impl Into<Option<Instant>>,
    ) -> Chain<Stack<Once<Self, Many>, TimeoutTotal<Option<Instant>>>, T, E, Many>
    where
        Self: Stream<Item = R>,
        R: IntoResult<Ok = T, Err = E>,
    {
        once!(self, TimeoutTotal::new(deadline.into()))
    }

    /// Begins a chain with [`Chain::retry_when`]. Most streams cannot start again, and begin with
    /// [`defer_stream`](crate::defer_stream) instead.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// # use std::{pin::Pin, task::{Context, Poll}};
    /// use futures::{Stream, TryStreamExt};
    ///
    /// /// A stream of your own, which always fails here.
    /// #[derive(Clone)]
    /// struct Feed;
    /// # impl Stream for Feed {
    /// #     type Item = Result<u8, u16>;
    /// #     fn poll_next(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Self::Item>> { Poll::Ready(Some(Err(503))) }
    /// # }
    ///
    /// impl persevere::Resubscribe for Feed {
    ///     fn resubscribe(&self) -> Self { self.clone() }
    /// }
    ///
    /// let items = Feed.retry_when(|_| true, fixed(secs(1)).retries(2));
    /// assert_eq!(items.try_collect::<Vec<_>>().await.unwrap_err().attempts(), 3);
    /// # }
    /// ```
    #[inline]
    fn retry_when<F, V, W, R, T, E>(
        self,
        filter: F,
        schedule: W,
    ) -> Chain<Stack<Resubscribed<Self, Many>, Retry<Rule<F, W>, E, Reset>>, T, E, Many>
    where
        Self: Resubscribe + Stream<Item = R>,
        R: IntoResult<Ok = T, Err = E>,
        F: FnMut(&Error<E>) -> V,
        V: Into<Verdict>,
        W: Schedule,
    {
        chain!(Defer::new(Template(self))).retry_when(filter, schedule)
    }

    /// Wraps each item in `Ok`, for a type that a chain [cannot split](IntoResult) by itself.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    ///
    /// let orders = stream::iter([1.cmp(&2)]).infallible().timeout_each(secs(1));
    /// assert_eq!(orders.collect::<Vec<_>>().await, [Ok(std::cmp::Ordering::Less)]);
    /// # }
    /// ```
    #[inline]
    fn infallible(self) -> AlwaysOk<Self> {
        AlwaysOk(self)
    }
}

impl<S: Stream> PersevereStreamExt for S {}
