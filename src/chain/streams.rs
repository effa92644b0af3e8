use std::fmt::Display;
use std::pin::Pin;
use std::time::Duration;

use futures_core::Stream;

use super::Chain;
use crate::base::{Error, Span};
use crate::engine::{Many, Operator, Same, SingleAttempt, Stack};
use crate::ops::source::{Connects, HasCursor, Item, Items};
use crate::ops::{
    AsText, Breaker, ConnectionEvent, ConnectionEvents, FailOnEnd, Fallback, Heartbeat,
    RepairCursor, Stateful, Stateless, TimeoutConnect, TimeoutFirst, Transformed,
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
    /// That stream must yield plain values or use the operation's error type, so add
    /// `.map_err(Error::into_inner)` if it is a chain.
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
        self.layer(ConnectionEvents::new(AsText))
    }

    /// Lets `repair` change the cursor of a [`resume_stream`](crate::resume_stream) after each error
    /// from above, as when the server says that it has expired.
    ///
    /// Write it above the retry, or in the chain that a policy is given, and below any
    /// [`check`](Self::check) whose failure it is to see.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{TryStreamExt, stream};
    ///
    /// // The log now begins at 100.
    /// let watch = |from: Option<u32>| async move {
    ///     if from.is_some_and(|from| from < 100) { Err(410) } else { Ok(stream::iter([100, 101])) }
    /// };
    /// let log = resume_stream(Some(7), watch, |cursor, entry| *cursor = Some(entry + 1))
    ///     .repair_cursor(|cursor, error| if error.failure() == Some(&410) { *cursor = None })
    ///     .retry_when(|_| true, fixed(secs(1)).retries(1));
    ///
    /// assert_eq!(log.try_collect::<Vec<_>>().await, Ok(vec![100, 101]));
    /// # }
    /// ```
    pub fn repair_cursor<F, C>(self, repair: F) -> Chain<Stack<O, RepairCursor<F, C>>, T, E, Many>
    where
        O: HasCursor<C>,
        F: FnMut(&mut C, &Error<E>),
    {
        self.layer(RepairCursor::new(repair))
    }

    /// The connection that is up now, to send on: the stream that the closure of
    /// [`defer_connect`](crate::defer_connect) or [`resume_stream`](crate::resume_stream) has given.
    /// It is `None` before the chain has connected, and from a failure until it has reconnected.
    /// A connection can fail before its `Connected` event is read, so do not unwrap it there.
    ///
    /// Do not read from it, or the chain misses those items. The chain's limits do not cover a send,
    /// and it reconnects only when reading fails.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    ///
    /// let feed = defer_connect(|| async { Ok::<_, &str>(stream::iter(["hello"])) })
    ///     .retry_when(|_| true, fixed(secs(1)));
    /// let mut feed = std::pin::pin!(feed);
    /// assert!(feed.as_mut().connection().is_none());
    ///
    /// assert_eq!(feed.next().await, Some(Ok("hello")));
    /// // A WebSocket is a `Sink` too: `socket.send(reply).await`.
    /// let socket = feed.as_mut().connection();
    /// assert!(socket.is_some());
    /// # }
    /// ```
    #[doc(alias("sink", "send"))]
    pub fn connection<C>(self: Pin<&mut Self>) -> Option<Pin<&mut C>>
    where
        O: Connects<C>,
    {
        self.project().op.connection()
    }
}

impl<O, T, E> Chain<Stack<O, ConnectionEvents<T, E>>, ConnectionEvent<T>, E, Many>
where
    O: Operator<Ok = T, Err = E, Shape = Many>,
{
    /// Tells the [`connection_events`](Self::connection_events) directly above to put into each `Lost`
    /// what `convert` makes of the operation's error, in place of its text. For the error itself,
    /// pass `Clone::clone`.
    ///
    /// A retry above a [`map_failure`](Self::map_failure) has another error type, so its events have none.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    /// use persevere::ConnectionEvent::Lost;
    /// use std::io::{Error, ErrorKind::ConnectionReset};
    ///
    /// let feed = defer_stream(|| stream::iter([Err::<u8, _>(Error::from(ConnectionReset))]))
    ///     .retry_when(|_| true, fixed(secs(1)))
    ///     .connection_events()
    ///     .lost_as(Error::kind);
    ///
    /// let second = std::pin::pin!(feed.skip(1)).next().await;
    /// let Some(Ok(Lost { error: Some(error), .. })) = second else { panic!() };
    /// assert_eq!(error.failure(), Some(&ConnectionReset));
    /// # }
    /// ```
    pub fn lost_as<D: FnMut(&E) -> F, F>(
        self,
        convert: D,
    ) -> Chain<Stack<O, ConnectionEvents<T, E, F, D>>, ConnectionEvent<T, F>, E, Many>
    where
        E: Display + 'static,
    {
        chain!(Stack { inner: into_op!(self).inner, layer: ConnectionEvents::new(convert) })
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
