use std::time::Duration;

use tokio::time::Instant;

use super::Chain;
use crate::base::Span;
use crate::engine::{FutureShape, Operator, SingleAttempt, Stack};
use crate::ops::{AsAttempt, PropagateDeadline, TimeoutEach, TimeoutEachFrom, TimeoutTotal};
use crate::schedule::Schedule;

/// # Deadlines
impl<O: Operator<Ok = T, Err = E, Shape = S>, T, E, S> Chain<O, T, E, S> {
    /// Limits each attempt of a future, or the wait for each item of a stream.
    ///
    /// When the limit passes, the attempt is dropped and fails with
    /// [`AttemptTimeout`](crate::ErrorKind::AttemptTimeout), which a retry below may match. An
    /// attempt that is found finished wins, however late the poll.
    ///
    /// On a stream the limit runs from the first poll that finds nothing, so a slow consumer does
    /// not trip it. `None` and `Duration::MAX` are no limit, and zero runs nothing.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let error = defer(|| tokio::time::sleep(secs(60)))
    ///     .timeout_each(secs(1))
    ///     .retry_when(|error| error.is_timeout(), fixed(secs(2)).retries(1))
    ///     .await
    ///     .unwrap_err();
    ///
    /// assert_eq!(error.kind(), ErrorKind::AttemptTimeout);
    /// assert_eq!((error.attempts(), error.elapsed()), (2, secs(1 + 2 + 1)));
    /// # }
    /// ```
    #[doc(alias("timeout", "AddTimeout", "TimeoutLayer"))]
    #[inline]
    pub fn timeout_each(
        self,
        limit: impl Into<Option<Duration>>,
    ) -> Chain<Stack<O, TimeoutEach>, T, E, S>
    where
        O: SingleAttempt,
    {
        self.layer(TimeoutEach::new(Span::limit(limit.into())))
    }

    /// Limits everything above: all attempts, all waits, a stream's whole life.
    ///
    /// When the limit passes, a running attempt is dropped, no other starts, and the chain fails
    /// with [`TotalTimeout`](crate::ErrorKind::TotalTimeout) and the last failure. An attempt that
    /// is found finished wins, and so does a stream's item that was already being waited for
    /// or had been read. Otherwise a stream fails without polling its source, so no item is lost.
    ///
    /// The limit runs from the first poll. `None` and `Duration::MAX` are no limit, and zero runs
    /// nothing.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let error = defer(|| async { Err::<(), _>(503) })
    ///     .retry_when(|_| true, fixed(secs(2)))
    ///     .timeout_total(secs(5))
    ///     .await
    ///     .unwrap_err();
    ///
    /// assert_eq!((error.kind(), error.elapsed()), (ErrorKind::TotalTimeout, secs(5)));
    /// assert_eq!((error.attempts(), error.last_failure()), (3, Some(&503)));
    /// # }
    /// ```
    #[doc(alias("timeout", "AddTimeout", "deadline"))]
    #[inline]
    pub fn timeout_total(
        self,
        limit: impl Into<Option<Duration>>,
    ) -> Chain<Stack<O, TimeoutTotal>, T, E, S> {
        self.layer(TimeoutTotal::new(Span::limit(limit.into())))
    }

    /// [`timeout_total`](Self::timeout_total) with a point in time. A past one runs nothing.
    ///
    /// Without [`propagate_deadline`](Self::propagate_deadline), a deadline does not reach a chain
    /// that is hidden in an attempt's future. It can be passed in by hand:
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let result = defer_with(|attempt| {
    ///     defer(|| async { Err::<(), _>(503) })
    ///         .retry_when(|_| true, fixed(secs(2)))
    ///         .give_up_early()
    ///         .timeout_total_at(attempt.deadline())
    /// })
    /// .flatten_errors()
    /// .timeout_total(secs(5))
    /// .await;
    ///
    /// assert_eq!(result.unwrap_err().elapsed(), secs(4)); // the wait to 6 s was never begun
    /// # }
    /// ```
    #[inline]
    pub fn timeout_total_at(
        self,
        deadline: impl Into<Option<Instant>>,
    ) -> Chain<Stack<O, TimeoutTotal<Option<Instant>>>, T, E, S> {
        self.layer(TimeoutTotal::new(deadline.into()))
    }

    /// Passes the running attempt's deadline on to all the code that the attempt runs, at any
    /// depth. Write it last.
    ///
    /// Every chain inside the attempt treats the deadline as one more `timeout_total`, and other
    /// code can read it with [`deadline::current`](crate::deadline::current).
    ///
    /// If the deadline ends an inner chain or makes it give up early, and the attempt then fails,
    /// this chain reports a timeout, with the attempt's error as its last failure. Any other result
    /// is returned unchanged.
    ///
    /// A stream's `timeout_each` is not propagated, because it starts again at each item.
    ///
    /// The deadline that is passed on is the earliest of the attempt timeout, the totals below it,
    /// and any that this chain inherited. A fallback inherits the deadlines written below it, and a
    /// filter none. To keep one attempt's timeout from ending a long-lived stream chain,
    /// [`shield`](crate::deadline::shield) the stream.
    ///
    /// A chain that several callers await, as through `shared()`, keeps the latest of their
    /// deadlines. One that gives up early in a spawned task causes an ordinary failure. An inner
    /// chain's observers get no `DeadlineSet` event, and learn of the deadline only when it ends
    /// something.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// async fn look_up() -> Result<(), persevere::Error<u16>> {
    ///     defer(|| async { Err(503) }).retry_when(|_| true, fixed(secs(2))).give_up_early().await
    /// }
    ///
    /// let error = look_up().timeout_total(secs(5)).propagate_deadline().await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::TotalTimeout);
    /// assert_eq!(error.elapsed(), secs(4)); // the wait to 6 s was never begun
    /// # }
    /// ```
    #[inline]
    pub fn propagate_deadline(self) -> Chain<Stack<O, PropagateDeadline>, T, E, S> {
        self.layer(PropagateDeadline { is_on: true })
    }

    /// Declares that all of the above is one attempt of an outer retry.
    ///
    /// `timeout_each` and `retry_when` may then follow, whatever is above. To them an inner
    /// `TotalTimeout` is an [`AttemptTimeout`](crate::ErrorKind::AttemptTimeout).
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// // Bursts of 3 s, a minute apart.
    /// let error = defer(|| async { Err::<(), _>(503) })
    ///     .retry_when(|_| true, fixed(secs(1)))
    ///     .timeout_total(secs(3))
    ///     .as_attempt()
    ///     .retry_when(|error| error.is_timeout(), fixed(secs(60)).retries(1))
    ///     .await
    ///     .unwrap_err();
    ///
    /// assert_eq!(error.kind(), ErrorKind::AttemptTimeout);
    /// assert_eq!((error.attempts(), error.elapsed()), (6, secs(3 + 60 + 3)));
    /// # }
    /// ```
    #[inline]
    pub fn as_attempt(self) -> Chain<Stack<O, AsAttempt>, T, E, S> {
        self.layer(AsAttempt)
    }

    /// [`timeout_each`](Self::timeout_each) with a different limit for each attempt. The first
    /// attempt's limit is the schedule's first wait, the second attempt's is its second, and so on.
    ///
    /// Once the schedule ends, all later attempts get its last limit. An empty schedule sets no
    /// limit. Each round of a `repeat` begins the schedule again.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let answer = defer(|| tokio::time::sleep(secs(3)))
    ///     .timeout_each_from(exponential(secs(1)))
    ///     .retry_when(|error| error.is_timeout(), immediate())
    ///     .with_summary()
    ///     .await;
    ///
    /// assert_eq!(answer.unwrap().1.elapsed(), secs(1 + 2 + 3));
    /// # }
    /// ```
    #[doc(alias = "TimeoutGenerator")]
    pub fn timeout_each_from<W: Schedule>(
        self,
        limits: W,
    ) -> Chain<Stack<O, TimeoutEachFrom<W>>, T, E, S>
    where
        S: FutureShape,
        O: SingleAttempt,
    {
        self.layer(TimeoutEachFrom::new(limits))
    }
}
