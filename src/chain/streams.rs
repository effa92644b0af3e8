use std::fmt::Display;
use std::time::Duration;

use futures_core::Stream;

use super::Chain;
use crate::base::{Error, Span};
use crate::engine::{Many, Operator, Same, SingleAttempt, Stack};
use crate::ops::source::{Item, Items};
use crate::ops::{
    Breaker, ConnectionEvent, ConnectionEvents, FailOnEnd, Fallback, Heartbeat, Repeat, Stateful,
    Stateless, TimeoutConnect, TimeoutFirst, Transformed,
};

/// # Streams
impl<O: Operator<Ok = T, Err = E, Shape = Many>, T, E> Chain<O, T, E, Many> {
    /// Limits the connecting of each attempt, and nothing after it. Write it first.
    ///
    /// It fails with [`AttemptTimeout`](crate::ErrorKind::AttemptTimeout). Only
    /// [`defer_connect`](crate::defer_connect) and [`resume_stream`](crate::resume_stream) have a
    /// connecting phase. `None` is no limit, and zero runs nothing.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{TryStreamExt, future::pending, stream::Empty};
    ///
    /// let feed = defer_connect(pending::<Result<Empty<u8>, &str>>).timeout_connect(Duration::from_secs(10));
    ///
    /// let error = feed.try_collect::<Vec<_>>().await.unwrap_err();
    /// assert_eq!(error.to_string(), "connect deadline of 10s passed after 1 attempt");
    /// # }
    /// ```
    pub fn timeout_connect(
        self,
        limit: impl Into<Option<Duration>>,
    ) -> Chain<Stack<O, TimeoutConnect>, T, E, Many>
    where
        O: SingleAttempt,
    {
        self.layer(TimeoutConnect::new(Span::limit(limit.into())))
    }

    /// Limits the wait for each connection's first item, with its connecting.
    ///
    /// Until that item it replaces a [`timeout_each`](Self::timeout_each) above, whether it is
    /// longer or shorter. It fails with [`AttemptTimeout`](crate::ErrorKind::AttemptTimeout).
    /// `None` is no limit, and zero runs nothing.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration, tokio::time::sleep};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    ///
    /// let every_5s = stream::repeat(secs(5)).then(sleep);
    /// let items = every_5s.timeout_each(secs(2)).timeout_first(secs(10));
    ///
    /// assert_eq!(items.map(|item| item.is_ok()).collect::<Vec<_>>().await, [true, false]);
    /// # }
    /// ```
    pub fn timeout_first(
        self,
        limit: impl Into<Option<Duration>>,
    ) -> Chain<Stack<O, TimeoutFirst>, T, E, Many>
    where
        O: SingleAttempt,
    {
        self.layer(TimeoutFirst::new(Span::limit(limit.into())))
    }

    /// Turns the stream's clean end into the failure that `make` gives.
    ///
    /// One retry and one breaker below then deal with a server that closes and one that fails.
    ///
    /// ```
    /// # use persevere::{prelude::*, schedule::*};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{TryStreamExt, stream};
    ///
    /// let feed = defer_stream(stream::empty::<Result<u8, &str>>)
    ///     .fail_on_end(|| "closed")
    ///     .retry_when(|_| true, immediate().retries(2));
    ///
    /// let error = feed.try_collect::<Vec<_>>().await.unwrap_err();
    /// assert_eq!(error.to_string(), "failed after 3 attempts: closed");
    /// # }
    /// ```
    pub fn fail_on_end<F: FnMut() -> E>(
        self,
        make: F,
    ) -> Chain<Stack<O, Transformed<FailOnEnd<F>, Same, Stateless>>, T, E, Many> {
        self.layer(Transformed::new(FailOnEnd(make)))
    }

    /// Goes on with the stream that `make` gives, after an error that `filter` matches.
    ///
    /// That stream's end or error is the chain's. It is under the limits below this, and not those
    /// above. A [`repeat`](Self::repeat) below goes back to the primary when it ends. A cancellation
    /// is never matched.
    ///
    /// ```
    /// # use persevere::{prelude::*, schedule::*};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{TryStreamExt, stream};
    ///
    /// let prices = defer_stream(|| stream::iter([Ok("live"), Err(503)]))
    ///     .fallback_stream(|_| true, |_| stream::iter(["polled"]))
    ///     .repeat(immediate().retries(1));
    ///
    /// assert_eq!(prices.try_collect::<Vec<_>>().await, Ok(vec!["live", "polled", "live", "polled"]));
    /// # }
    /// ```
    #[doc(alias("onErrorResume", "catchError"))]
    pub fn fallback_stream<P, F, R>(
        self,
        filter: P,
        make: F,
    ) -> Chain<Stack<O, Fallback<P, F, Items<R, E>, E>>, T, E, Many>
    where
        P: FnMut(&Error<E>) -> bool,
        F: FnMut(&Error<E>) -> R,
        R: Stream<Item: Item<E, Ok = T>>,
    {
        self.layer(Fallback::new(filter, make))
    }

    /// Yields the item that `make` gives whenever the stream has been silent for `silence`, also
    /// between connections.
    ///
    /// Write it below any retry or `repeat`. The limits above do not see these items, so they keep
    /// running, but only a total counts the time that the consumer spends on one. Silence counts
    /// from the first poll that finds nothing, and is at least 1 ms.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    ///
    /// let quiet = stream::pending::<&str>().timeout_each(secs(25)).heartbeat(secs(10), || "ping");
    ///
    /// assert_eq!(quiet.map(Result::ok).collect::<Vec<_>>().await, [Some("ping"), Some("ping"), None]);
    /// # }
    /// ```
    pub fn heartbeat<F: FnMut() -> T>(
        self,
        silence: Duration,
        make: F,
    ) -> Chain<Stack<O, Transformed<Heartbeat<F>, Same, Stateful<E>>>, T, E, Many> {
        let silence = silence.max(Span::TIMER_TICK.duration());
        self.layer(Transformed::new(Heartbeat { silence, make }))
    }

    /// Yields a [`ConnectionEvent`] for each connection that is made or lost, in order with the items.
    ///
    /// Write it below any retry or `repeat`. The chain's last error is still an `Err`, with no
    /// `Lost` before it. The time that the consumer spends on an event counts towards no limit but
    /// a total, and an item that was read with the event is yielded before the stream ends.
    /// The type has an example.
    pub fn connection_events(
        self,
    ) -> Chain<Stack<O, ConnectionEvents<T, E>>, ConnectionEvent<T>, E, Many>
    where
        E: Display,
    {
        self.layer(ConnectionEvents::new())
    }
}

impl<O, C, T, E> Chain<Stack<O, Breaker<C>>, T, E, Many> {
    /// Tells the [`circuit_breaker`](Self::circuit_breaker) directly above to count a connection as
    /// a success only once it has that much [uptime](crate::manual::streams#uptime), or ends cleanly.
    ///
    /// An item is then not enough, so a server that sends one and fails still opens the circuit. A
    /// connection that has given an item is also a success if a drop, a signal or a total ends it.
    /// One that probes a half-open circuit keeps its permit until it is counted.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    /// use persevere::breaker::{CircuitBreaker, State, Trip};
    ///
    /// let breaker = CircuitBreaker::builder(Trip::consecutive(3)).build();
    /// let feed = defer_stream(|| stream::iter([Ok("hello"), Err("reset")]))
    ///     .circuit_breaker(&breaker)
    ///     .healthy_after(secs(30))
    ///     .retry_when(|error| !error.is_rejected(), fixed(secs(1)).retries(10));
    ///
    /// let items = feed.filter_map(|item| async { item.ok() }).count().await;
    /// assert_eq!((items, breaker.state()), (3, State::Open));
    /// # }
    /// ```
    pub fn healthy_after(mut self, uptime: Duration) -> Self {
        self.op.layer.health.healthy_after = Some(Span::of(uptime));
        self
    }
}

/// # Settings of `repeat`
impl<O, W, T, E> Chain<Stack<O, Repeat<W>>, T, E, Many> {
    /// Starts the schedule of the [`repeat`](Self::repeat) directly above again after a round that
    /// has yielded an item.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    ///
    /// // Stop after three more batches that are all empty.
    /// let mut batches = [vec![], vec![], vec![1, 2], vec![], vec![3]].into_iter();
    /// let jobs = defer_stream(|| stream::iter(batches.next().unwrap_or_default()))
    ///     .repeat(fixed(secs(1)).retries(3))
    ///     .reset_on_item();
    ///
    /// assert_eq!(jobs.collect::<Vec<_>>().await, [Ok(1), Ok(2), Ok(3)]);
    /// # }
    /// ```
    pub fn reset_on_item(mut self) -> Self {
        self.op.layer.reset.on_item = true;
        self
    }

    /// Starts the schedule of the [`repeat`](Self::repeat) directly above again after a round
    /// in which a connection had that much [uptime](crate::manual::streams#uptime).
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration, tokio::time::{Instant, sleep}};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    ///
    /// let (began, mut lives) = (Instant::now(), [0, 0, 100, 0].into_iter());
    /// let feed = defer_stream(|| stream::once(sleep(secs(lives.next().unwrap()))))
    ///     .repeat(exponential(secs(1)))
    ///     .reset_after(secs(60));
    ///
    /// assert_eq!(feed.take(4).count().await, 4);
    /// assert_eq!(began.elapsed(), secs(1 + 2 + 100 + 1));
    /// # }
    /// ```
    pub fn reset_after(mut self, uptime: Duration) -> Self {
        self.op.layer.reset.after = Span::of(uptime);
        self
    }
}
