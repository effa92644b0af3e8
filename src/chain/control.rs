use std::fmt::Display;

use super::Chain;
use crate::engine::{Many, Operator, Restart, Stack, StopOnDrop};
use crate::observe::Observer;
use crate::ops::{CallSummary, CancelOn, Cuts, Finishes, Observe, Repeat, StopOn, WithSummary};
use crate::schedule::Schedule;

/// # Long-lived chains
impl<O: Operator<Ok = T, Err = E, Shape = S>, T, E, S> Chain<O, T, E, S> {
    /// Runs everything above again after each success, with waits from `schedule`.
    ///
    /// A future becomes a stream of its values, and a stream reconnects after a clean end. The
    /// first error ends it, and so does the schedule: `.retries(2)` gives three rounds.
    ///
    /// Each round starts afresh: its counts, its elapsed time and a total written above. A wait
    /// runs from the end of a round, and the next round starts only when the stream is polled.
    /// A total written below covers all rounds, and its error counts them all. Rounds with no wait
    /// yield to other tasks, but do not advance a paused clock.
    ///
    /// To keep a period or outlive an error, add [`fixed_rate`](Self::fixed_rate) or
    /// [`continue_when`](Self::continue_when).
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::TryStreamExt;
    ///
    /// let began = tokio::time::Instant::now();
    /// let polls = defer(|| async { began.elapsed().as_secs() }).repeat(fixed(secs(5)).retries(2));
    ///
    /// assert_eq!(polls.try_collect::<Vec<_>>().await, Ok(vec![0, 5, 10]));
    /// # }
    /// ```
    #[doc(alias = "repeatWhen")]
    pub fn repeat<W: Schedule>(mut self, schedule: W) -> Chain<Stack<O, Repeat<W>>, T, E, Many>
    where
        O: Restart,
    {
        self.op.expect_restarts();
        self.layer(Repeat::new(schedule))
    }

    /// Ends the chain with [`Cancelled`](crate::ErrorKind::Cancelled) when `signal` completes,
    /// also in the middle of an attempt or a wait.
    ///
    /// The signal is polled first, so one that has already come runs nothing. Nothing below can
    /// start the chain again: write this after `retry_when` and `repeat`.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let shutdown = tokio::time::sleep(secs(3));
    ///
    /// let error = defer(|| async { Err::<(), _>(503) })
    ///     .retry_when(|_| true, fixed(secs(60)))
    ///     .cancel_on(shutdown)
    ///     .await
    ///     .unwrap_err();
    ///
    /// assert_eq!((error.kind(), error.elapsed()), (ErrorKind::Cancelled, secs(3)));
    /// # }
    /// ```
    #[doc(alias("takeUntil", "takeUntilOther", "CancellationToken"))]
    pub fn cancel_on<C: IntoFuture>(
        self,
        signal: C,
    ) -> Chain<Stack<O, CancelOn<C::IntoFuture>>, T, E, S> {
        self.layer(CancelOn(Some(signal.into_future())))
    }

    /// Shuts down gracefully: once `signal` completes, a running attempt finishes and no other
    /// starts. Write it where [`cancel_on`](Self::cancel_on) would be.
    ///
    /// That attempt keeps its time limits, and its result is the chain's. If it would have been
    /// retried, or the chain is waiting, the chain ends at once with
    /// [`Cancelled`](crate::ErrorKind::Cancelled) and the last failure. A running
    /// [`before_retry`](Self::before_retry) or [`fallback`](Self::fallback) finishes too.
    ///
    /// This applies to futures and to the rounds of a repeated future. A stream's connection may
    /// never end, so it is cut unless [`finish_connection`](Self::finish_connection) follows. A
    /// [`map_concurrent`](Self::map_concurrent) above still finishes the items that it has read.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let write = || async { tokio::time::sleep(secs(5)).await; Ok::<_, u16>("written") };
    /// let shutdown = tokio::time::sleep(secs(3));
    ///
    /// let result = defer(write).retry_when(|_| true, fixed(secs(1))).stop_on(shutdown).await;
    /// assert_eq!(result, Ok("written"));
    /// # }
    /// ```
    pub fn stop_on<C: IntoFuture>(
        self,
        signal: C,
    ) -> Chain<Stack<O, StopOn<C::IntoFuture>>, T, E, S> {
        self.layer(StopOn(Some(signal.into_future()), Cuts))
    }

    /// Pairs each value with a [`CallSummary`] of the attempts and the time that it took.
    ///
    /// It counts as an [`Error`](crate::Error) would in this place: from the chain's first poll, or
    /// from the start of the round if a `repeat` is below.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let mut answers = [Err(503), Err(503), Ok("ok")].into_iter();
    ///
    /// let (body, summary) = defer(|| std::future::ready(answers.next().unwrap()))
    ///     .retry_when(|_| true, fixed(Duration::from_millis(600)))
    ///     .with_summary()
    ///     .await
    ///     .unwrap();
    ///
    /// assert_eq!(format!("{body} after {summary}"), "ok after 3 attempts in 1.2s");
    /// # }
    /// ```
    pub fn with_summary(self) -> Chain<Stack<O, WithSummary>, (T, CallSummary), E, S> {
        self.layer(WithSummary)
    }

    /// Sends the [events](crate::observe::Event) of everything above to `observer`, under `name`.
    ///
    /// A run that has been polled always ends with
    /// [`Finished`](crate::observe::Event::Finished), also when the chain is dropped. Write it last
    /// to see the whole chain: above a retry, each of that retry's attempts is a run of its own.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::observe::Event;
    ///
    /// let log = std::cell::RefCell::new(Vec::new());
    /// let _ = defer(|| async { Err::<(), _>("HTTP 503") })
    ///     .retry_when(|_| true, fixed(secs(1)).retries(1))
    ///     .observe("prices", |name: &str, event: &Event| {
    ///         if let Event::RetryScheduled { wait, cause, .. } = event {
    ///             log.borrow_mut().push(format!("{name} {cause}; again in {wait:?}"));
    ///         }
    ///     })
    ///     .await;
    ///
    /// assert_eq!(log.take(), ["prices failed after 1 attempt: HTTP 503; again in 1s"]);
    /// # }
    /// ```
    #[doc(alias("doOnError", "doFinally", "tap", "ConfigureTelemetry"))]
    pub fn observe<N: AsRef<str>, B: Observer>(
        self,
        name: N,
        observer: B,
    ) -> Chain<StopOnDrop<Stack<O, Observe<N, B>>>, T, E, S>
    where
        E: Display,
    {
        self.layer_stopped_on_drop(Observe::new(name, observer))
    }
}

impl<O: Operator<Ok = T, Err = E, Shape = Many>, C: Future, T, E>
    Chain<Stack<O, StopOn<C>>, T, E, Many>
{
    /// Tells the [`stop_on`](Self::stop_on) directly above to let the running connection go on to its
    /// end, as a future's attempt does, also if it is still connecting or is a fallback. No other starts.
    ///
    /// To bound that time, write a [`cancel_on`](Self::cancel_on) with a later signal below.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration, tokio::time::sleep};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, TryStreamExt, stream};
    ///
    /// let answer = || stream::iter(["Hel", "lo"]).then(|token| async move { sleep(secs(2)).await; token });
    /// let shutdown = sleep(secs(3));
    ///
    /// let tokens = defer_stream(answer).retry_when(|_| true, fixed(secs(1))).stop_on(shutdown).finish_connection();
    /// assert_eq!(tokens.try_collect::<String>().await.unwrap(), "Hello");
    /// # }
    /// ```
    pub fn finish_connection(self) -> Chain<Stack<O, StopOn<C, Finishes>>, T, E, Many> {
        self.map_layer(|stop| StopOn(stop.0, Finishes))
    }
}
