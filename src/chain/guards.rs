use std::fmt::Display;
use std::time::Duration;

use super::Chain;
use crate::base::{Error, Span};
use crate::breaker::{CircuitBreaker, Class};
use crate::budget::RetryBudget;
use crate::engine::{Closure, Fork, NoTotal, One, Operator, Stack};
use crate::ops::{
    Admission, AllFailures, Breaker, BudgetAccount, ByError, Filter, Hedge, NoFilter, Verdict,
};

/// # Guards and hedges
impl<O: Operator<Ok = T, Err = E, Shape = S>, T, E, S> Chain<O, T, E, S> {
    /// Asks `breaker` for a permit before everything above starts, and records how it ends.
    ///
    /// If the breaker rejects the call, the error is
    /// [`CircuitOpen`](crate::ErrorKind::CircuitOpen). It is not counted as an attempt, and its
    /// [`retry_after`](crate::Error::retry_after) is the time for which the circuit stays open.
    /// Written above a retry, the breaker sees each attempt. Written below it, the breaker sees
    /// each whole call.
    ///
    /// Every error counts as a failure unless [`classify`](Self::classify) says otherwise. Nothing
    /// is recorded for a cancellation, a drop, an attempt that loses a hedge, or a total that ends
    /// a `repeat`.
    ///
    /// A call that a deadline cuts short counts as a failure only if it had a fair chance, wherever
    /// that deadline is written. A fair chance is half of the chain's own limit, which is the
    /// shorter of its `timeout_each` and its innermost `timeout_total`. Any other deadline belongs
    /// to the caller. If one of those cuts the call, it is also enough that the call ran for a
    /// second, or for [`slow_after`](crate::breaker::CircuitBreakerBuilder::slow_after) if that is
    /// set. The time in which a call was ready to go on, and was not polled, is left out.
    ///
    /// On a stream each connection counts once. It is a success at its first item, at its clean end
    /// or with 10 s of [uptime](crate::manual::streams#uptime), and a failure if an error or a
    /// timeout comes before that. [`healthy_after`](Self::healthy_after) sets a stricter rule.
    /// `slow_after` times only the connecting. Nothing is recorded if a total ends a connection that
    /// is up and whose items have no timeout.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::breaker::{CircuitBreaker, Trip};
    ///
    /// let breaker = CircuitBreaker::builder(Trip::consecutive(2)).open_for(secs(60)).build();
    /// let error = defer(|| async { Err::<(), _>("HTTP 503") })
    ///     .circuit_breaker(&breaker)
    ///     .retry_when(|error| !error.is_rejected(), immediate())
    ///     .await
    ///     .unwrap_err();
    ///
    /// assert_eq!((error.kind(), error.attempts()), (ErrorKind::CircuitOpen, 2));
    /// assert_eq!(error.retry_after(), Some(secs(60)));
    /// # }
    /// ```
    ///
    /// # Time and timeouts
    ///
    /// The caller's deadlines are a second total, a propagated deadline, and a `timeout_total_at`
    /// that is not the chain's only timeout. A call that has run for `slow_after` had a fair chance
    /// under any deadline.
    ///
    /// A call's time is measured from the start of its first attempt. It excludes queueing before
    /// that attempt, and includes the waits of a retry above the breaker. An attempt that has lost
    /// more than half of the chain's own limit by not being polled had no fair chance. Among hedged
    /// attempts, only the oldest counts.
    ///
    /// If a timeout expires during a retry's wait or a fallback above the breaker, the result of
    /// the last attempt is recorded. Nothing is recorded if a timeout lets nothing start, if the
    /// call panics, or if another guard refuses it.
    #[doc(alias = "AddCircuitBreaker")]
    pub fn circuit_breaker(self, breaker: &CircuitBreaker) -> Chain<Stack<O, Breaker>, T, E, S>
    where
        E: Display,
    {
        self.layer(Breaker::new(Admission::new(breaker.clone()), AllFailures))
    }
}

impl<O: Operator<Ok = T, Err = E, Shape = One>, T, E> Chain<O, T, E> {
    /// Starts another attempt beside the running ones each time `delay` passes without a success,
    /// up to `extra` more.
    ///
    /// The first success wins, and the other attempts are dropped. The hedge fails as soon as no
    /// attempt is left running, unless [`next_when`](Self::next_when) starts another. Below a
    /// [`failover`](Self::failover), each attempt goes to another endpoint. The attempts share the
    /// closures above. Hedge only what is safe to do twice.
    ///
    /// The filter of a retry below is also shown the attempts that failed before the last. The
    /// retry waits for the longest [`RetryAfter`](crate::Verdict::RetryAfter) that it gives for any
    /// of them.
    ///
    /// The delay counts from the start of the first attempt, after any wait for a load limit. An
    /// extra attempt never waits for one: if it cannot start at once, it is left out. A chain that
    /// begins with [`defer_mut`](crate::defer_mut) cannot be hedged.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let mut replicas = [("slow", secs(60)), ("fast", secs(1))].into_iter();
    ///
    /// let answer = defer(|| {
    ///     let (name, latency) = replicas.next().unwrap();
    ///     async move {
    ///         tokio::time::sleep(latency).await;
    ///         name
    ///     }
    /// })
    /// .hedge(secs(2), 1)
    /// .await;
    ///
    /// assert_eq!(answer, Ok("fast"));
    /// # }
    /// ```
    #[doc(alias("AddHedging", "MaxHedgedAttempts", "firstWithValue"))]
    pub fn hedge(mut self, delay: Duration, extra: u32) -> Chain<Stack<O, Hedge<O, E>>, T, E>
    where
        O: Fork + NoTotal,
    {
        self.op.expect_restarts();
        self.layer(Hedge::new(Span::of(delay), extra, None))
    }
}

impl<O: Operator<Ok = T, Err = E, Shape = S>, T, E: Display, S> Chain<Stack<O, Breaker>, T, E, S> {
    /// Tells the [`circuit_breaker`](Self::circuit_breaker) directly above which of the
    /// operation's errors count against it. The caller gets the error whatever its class.
    /// [`Class`] has an example.
    #[doc(alias = "ShouldHandle")]
    pub fn classify<C: FnMut(&E) -> Class>(
        self,
        classifier: C,
    ) -> Chain<Stack<O, Breaker<C>>, T, E, S> {
        self.map_layer(|breaker| breaker.with_classifier(classifier))
    }

    /// [`classify`](Self::classify) with the whole [`Error`], so that a timeout can be classed too.
    ///
    /// It is asked only about what would count. So it sees no cancellation, no rejection, and no
    /// call that was cut before it had a fair chance.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::breaker::{CircuitBreaker, Class, State, Trip};
    ///
    /// let breaker = CircuitBreaker::builder(Trip::consecutive(1)).build();
    /// let long_poll = defer(std::future::pending::<Result<(), u16>>)
    ///     .timeout_each(Duration::from_secs(30))
    ///     .circuit_breaker(&breaker)
    ///     .classify_by_error(|error| if error.is_timeout() { Class::Ignored } else { Class::Failure });
    ///
    /// assert!(long_poll.await.unwrap_err().is_timeout());
    /// assert_eq!(breaker.state(), State::Closed);
    /// # }
    /// ```
    pub fn classify_by_error<C: FnMut(&Error<E>) -> Class>(
        self,
        classifier: C,
    ) -> Chain<Stack<O, Breaker<ByError<C>>>, T, E, S> {
        self.map_layer(|breaker| breaker.with_classifier(ByError(classifier)))
    }
}

impl<O, N, T, E> Chain<Stack<O, Hedge<O, E, NoFilter, N>>, T, E>
where
    O: Operator<Ok = T, Err = E, Shape = One> + Fork,
    N: Filter<E>,
{
    /// Makes an error that `filter` matches end the [`hedge`](Self::hedge) directly above at once.
    /// The other attempts are dropped, and that error is the result. A retry below still asks its
    /// own filter about it.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let mut replicas = [(secs(60), Ok("slow")), (secs(0), Err(404))].into_iter();
    ///
    /// let error = defer(|| {
    ///     let (latency, answer) = replicas.next().unwrap();
    ///     async move { tokio::time::sleep(latency).await; answer }
    /// })
    /// .hedge(secs(1), 1)
    /// .fatal_when(|error| error.failure() == Some(&404))
    /// .await
    /// .unwrap_err();
    ///
    /// assert_eq!(error.elapsed(), secs(1));
    /// # }
    /// ```
    pub fn fatal_when<F>(self, filter: F) -> Chain<Stack<O, Hedge<O, E, Closure<F>, N>>, T, E>
    where
        F: FnMut(&Error<E>) -> bool,
    {
        self.map_layer(|hedge| hedge.fatal_when(filter))
    }
}

impl<O, F, T, E> Chain<Stack<O, Hedge<O, E, F>>, T, E>
where
    O: Operator<Ok = T, Err = E, Shape = One> + Fork,
    F: Filter<E>,
{
    /// Makes an error that `filter` matches start the next attempt of the [`hedge`](Self::hedge)
    /// directly above at once, even if no other is running. The delay then counts from that start.
    ///
    /// A [`Verdict`] can say more. After `RetryAfter` no attempt starts for that long, or, below a
    /// [`failover`](Self::failover), none at that endpoint. After `Stop`, or a wait that would reach
    /// the deadline, none starts any more, and those that are running go on. With
    /// [`fatal_when`](Self::fatal_when), which is asked first, that is gRPC's hedging.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration, tokio::time::{Instant, sleep}};
    /// # fn ms(n: u64) -> Duration { Duration::from_millis(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let mut addresses = [(ms(10), Err("unreachable")), (ms(20), Ok("connected"))].into_iter();
    /// let began = Instant::now();
    ///
    /// let connection = defer(|| {
    ///     let (latency, answer) = addresses.next().unwrap();
    ///     async move { sleep(latency).await; answer }
    /// })
    /// .hedge(ms(250), 1)
    /// .next_when(|_| true);
    ///
    /// assert_eq!((connection.await, began.elapsed()), (Ok("connected"), ms(30)));
    /// # }
    /// ```
    #[doc(alias("happy_eyeballs", "nonFatalStatusCodes"))]
    pub fn next_when<N, V>(self, filter: N) -> Chain<Stack<O, Hedge<O, E, F, Closure<N>>>, T, E>
    where
        N: FnMut(&Error<E>) -> V,
        V: Into<Verdict>,
    {
        self.map_layer(|hedge| hedge.next_when(filter))
    }
}

impl<O, F, N, T, E> Chain<Stack<O, Hedge<O, E, F, N>>, T, E> {
    /// Takes each extra attempt of the [`hedge`](Self::hedge) directly above from a shared
    /// [`RetryBudget`]. An attempt that is due while the budget is spent is left out.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let budget = persevere::RetryBudget::builder().percent(0).floor_per_second(0).build();
    /// let slow = defer(|| tokio::time::sleep(secs(60))).hedge(secs(1), 2).budget(&budget);
    ///
    /// assert_eq!(slow.timeout_total(secs(5)).await.unwrap_err().attempts(), 1);
    /// # }
    /// ```
    pub fn budget(mut self, budget: &RetryBudget) -> Self {
        self.op.layer.account = Some(BudgetAccount::new(budget.clone()));
        self
    }
}
