//! Constructors that begin a chain from a future or stream that already exists.

use std::time::Duration;

use futures_core::Stream;
use tokio::time::Instant;

use crate::base::{Error, Span};
use crate::chain::Chain;
use crate::engine::{Many, One, Stack};
use crate::ops::source::{AlwaysOk, Defer, IntoResult, Once, Resubscribe, Slot, Template};
use crate::ops::{Retry, Rule, TimeoutEach, TimeoutFirst, TimeoutTotal, Verdict};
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

    /// See [`Chain::timeout_first`].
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
    #[inline]
    fn retry_when<F, V, W, R, T, E>(
        self,
        filter: F,
        schedule: W,
    ) -> Chain<Stack<Resubscribed<Self, Many>, Retry<Rule<F, W>, E>>, T, E, Many>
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
