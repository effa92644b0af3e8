use std::time::Duration;

use super::Chain;
use crate::base::{Error, Span};
use crate::budget::RetryBudget;
use crate::engine::{Closure, FutureShape, Many, NoTotal, Operator, Restart, Stack};
use crate::ops::source::{Lend, Lends, Lent, Plain};
use crate::ops::{
    BeforeRetry, BudgetAccount, GiveUpEarly, OnRetry, Retry, RetryDefaults, RetryUntil, Rule,
    Rules, Settings, Verdict, WakeOn,
};
use crate::schedule::Schedule;

/// A chain whose last operator is a retry, with its rules and its settings.
type Retrying<O, A, X, T, E, S> = Chain<Stack<O, Retry<A, E, X>>, T, E, S>;

/// # Retries
// With the bound on `O` here, a mistake in an earlier operator would hide `retry_when`, and the compiler
// would go on to `PersevereExt`'s and say that this is no chain.
impl<O, T, E, S> Chain<O, T, E, S> {
    /// Starts everything above again when it fails with an error that `filter` matches, after a
    /// wait from `schedule`.
    ///
    /// The filter sees the whole [`Error`], so it can match timeouts and rejections too. It
    /// answers with a `bool` or a [`Verdict`]. The wait is the longest of the schedule's, the
    /// verdict's and the error's own [`retry_after`](Error::retry_after). A stream reconnects, and
    /// its items so far stay delivered. Its schedule starts again after a connection with a minute of
    /// [uptime](crate::manual::streams#uptime).
    ///
    /// When the filter or the schedule says stop, the chain fails with that last error.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let mut answers = [Err(503), Err(503), Ok("ok")].into_iter();
    ///
    /// let body = defer(|| std::future::ready(answers.next().unwrap()))
    ///     .retry_when(|error| error.failed_with(|&status| status == 503), fixed(secs(1)).retries(2))
    ///     .await;
    ///
    /// assert_eq!(body, Ok("ok"));
    /// # }
    /// ```
    #[doc(alias("retry", "retryWhen", "AddRetry", "WaitAndRetry", "ShouldHandle", "when"))]
    #[inline]
    pub fn retry_when<F, V, W>(
        mut self,
        filter: F,
        schedule: W,
    ) -> Retrying<O, Rule<F, W>, S::Settings, T, E, S>
    where
        S: RetryDefaults<E>,
        O: Operator<Ok = T, Err = E, Shape = S>,
        O: Restart + NoTotal,
        F: FnMut(&Error<E>) -> V,
        V: Into<Verdict>,
        W: Schedule,
    {
        self.op.expect_restarts();
        self.layer(Retry::new(Rule::new(filter, schedule), S::SETTINGS))
    }

    /// Ends the wait of a retry or a policy above when the future that `signal` gives completes, as
    /// when the network is back. Write it after the retry's settings.
    ///
    /// `signal` is called at the first poll, and again once its future has been used. A future that
    /// completes during an attempt ends the wait after it, unless an item comes in between. One that
    /// is ready at once is no news, and is ignored. So "wait until the network is up" does not take
    /// away the waits while it is up.
    ///
    /// The retry still counts against the schedule. A wait that a [`Verdict`], a guard or an open
    /// circuit has demanded is never shortened, and neither is one of a policy whose breaker would
    /// reject the retry. Under [`failover`](Self::failover), each endpoint may be chosen again at once.
    ///
    /// Calls that share a signal wake together, whatever their jitter. A policy's budget still paces
    /// their retries. Other chains need a [`rate_limit`](Self::rate_limit) for that.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let online = tokio::sync::Notify::new();
    /// let mut answers = [Err("no route"), Ok("synced")].into_iter();
    ///
    /// let sync = defer(|| std::future::ready(answers.next().unwrap()))
    ///     .retry_when(|_| true, fixed(secs(300)))
    ///     .wake_on(|| online.notified())
    ///     .with_summary();
    /// let network = async { tokio::time::sleep(secs(2)).await; online.notify_waiters() };
    ///
    /// let (_, summary) = tokio::join!(sync, network).0.unwrap();
    /// assert_eq!(summary.elapsed(), secs(2));
    /// # }
    /// ```
    pub fn wake_on<M, I, F>(self, signal: M) -> Chain<Stack<O, WakeOn<M, F>>, T, E, S>
    where
        O: Operator<Ok = T, Err = E, Shape = S>,
        M: FnMut() -> I,
        I: IntoFuture<IntoFuture = F>,
        F: Future,
    {
        self.layer(WakeOn::new(signal))
    }
}

/// # Retries on a value
impl<O: Operator<Ok = T, Err = E, Shape = S>, T, E, S> Chain<O, T, E, S> {
    /// Starts everything above again until `is_done` accepts its value, with waits from `schedule`.
    ///
    /// If the schedule is spent first, or its next wait would reach a deadline below, the chain
    /// fails at once with [`NotAccepted`](crate::ErrorKind::NotAccepted). To report the last value,
    /// keep it in `is_done`.
    ///
    /// An error ends the chain. To retry errors too, write `retry_when` above this.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let mut progress = [10, 40, 70, 100].into_iter();
    /// let mut last = 0;
    ///
    /// let done = defer(|| std::future::ready(progress.next().unwrap()))
    ///     .retry_until(|&percent| { last = percent; percent == 100 }, fixed(secs(2)))
    ///     .timeout_total(secs(5))
    ///     .await;
    ///
    /// assert_eq!((done.unwrap_err().kind(), last), (ErrorKind::NotAccepted, 70));
    /// # }
    /// ```
    #[doc(alias("repeatWhenEmpty", "HandleResult"))]
    pub fn retry_until<F, W>(
        mut self,
        is_done: F,
        schedule: W,
    ) -> Chain<Stack<O, RetryUntil<F, W>>, T, E, S>
    where
        S: FutureShape,
        O: Restart + NoTotal,
        F: FnMut(&T) -> bool,
        W: Schedule,
    {
        self.op.expect_restarts();
        self.layer(RetryUntil::new(is_done, schedule))
    }
}

/// # Settings of a retry
///
/// These are written directly after [`retry_when`](Self::retry_when), in any order.
impl<O, A, X, T, E, S> Retrying<O, A, X, T, E, S>
where
    O: Operator<Ok = T, Err = E, Shape = S>,
    A: Rules<E>,
    X: Settings<E>,
{
    /// Adds another filter with its own schedule and count. The first that matches decides: `false`
    /// passes an error on, and [`Verdict::Stop`] does not.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let mut statuses = [429, 503, 429, 503].into_iter();
    ///
    /// let error = defer(|| std::future::ready(Err::<(), _>(statuses.next().unwrap())))
    ///     .retry_when(|error| error.failed_with(|&status| status == 429), fixed(secs(30)))
    ///     .or_when(|error| error.failed_with(|&status| status == 503), fixed(secs(1)).retries(1))
    ///     .await
    ///     .unwrap_err();
    ///
    /// assert_eq!(error.elapsed(), secs(30 + 1 + 30));
    /// # }
    /// ```
    #[inline]
    pub fn or_when<F, V, W>(
        self,
        filter: F,
        schedule: W,
    ) -> Retrying<O, (A, Rule<F, W>), X, T, E, S>
    where
        F: FnMut(&Error<E>) -> V,
        V: Into<Verdict>,
        W: Schedule,
    {
        self.map_layer(|retry| retry.or(Rule::new(filter, schedule)))
    }

    /// Fails at once with the last error if the next wait would reach a deadline.
    ///
    /// Without it the chain waits for the deadline and fails with a timeout, as Reactor does.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let error = defer(|| async { Err::<(), _>(503) })
    ///     .retry_when(|_| true, fixed(secs(2)))
    ///     .give_up_early()
    ///     .timeout_total(secs(5))
    ///     .await
    ///     .unwrap_err();
    ///
    /// assert_eq!((error.kind(), error.elapsed()), (ErrorKind::Failed, secs(4)));
    /// # }
    /// ```
    #[inline]
    pub fn give_up_early(self) -> Retrying<O, A, (X, GiveUpEarly), T, E, S> {
        self.map_layer(|retry| retry.with(GiveUpEarly))
    }

    /// Calls `hook` before each wait, with the error and the wait. Several hooks run in order.
    ///
    /// The hook is not called once a deadline has passed. It is still called for a wait that a
    /// deadline is going to cut short.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let mut log = Vec::new();
    ///
    /// let _ = defer(|| async { Err::<(), _>("HTTP 503") })
    ///     .retry_when(|_| true, fixed(secs(1)).retries(1))
    ///     .on_retry(|error, wait| log.push(format!("{error}; again in {wait:?}")))
    ///     .await;
    ///
    /// assert_eq!(log, ["failed after 1 attempt: HTTP 503; again in 1s"]);
    /// # }
    /// ```
    #[doc(alias("doBeforeRetry", "notify"))]
    #[inline]
    pub fn on_retry<F>(self, hook: F) -> Retrying<O, A, (X, OnRetry<F>), T, E, S>
    where
        F: FnMut(&Error<E>, Duration),
    {
        self.map_layer(|retry| retry.with(OnRetry(Closure(Some(hook)))))
    }

    /// Awaits `hook` before the wait of each retry, for example to refresh a token.
    /// Several hooks run in order. If one gives an `Err`, the retries end and the chain fails with
    /// that error.
    ///
    /// The hook runs only if there will be a retry, so it is skipped when a deadline is going to
    /// cut the wait short. Its time counts towards `timeout_total`, but not towards `timeout_each`.
    /// [`on_retry`](Self::on_retry) and the wait follow once it has succeeded, if the schedule's
    /// `within` still allows that. Its future cannot borrow the error, so copy what it needs.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let token = std::sync::Mutex::new("expired");
    /// let call = || async { if *token.lock().unwrap() == "fresh" { Ok("ok") } else { Err(401) } };
    ///
    /// let body = defer(call)
    ///     .retry_when(|error| error.failure() == Some(&401), immediate().retries(1))
    ///     .before_retry(|_| async {
    ///         *token.lock().unwrap() = "fresh";
    ///         Ok(())
    ///     })
    ///     .await;
    ///
    /// assert_eq!(body, Ok("ok"));
    /// # }
    /// ```
    #[doc(alias("doBeforeRetryAsync", "onRetryAsync"))]
    pub fn before_retry<F, I, R>(
        self,
        hook: F,
    ) -> Retrying<O, A, (X, BeforeRetry<Plain<F>, R, E>), T, E, S>
    where
        F: FnMut(&Error<E>) -> I,
        I: IntoFuture<Output = Result<(), E>, IntoFuture = R>,
        R: Future<Output = Result<(), E>>,
    {
        self.map_layer(|retry| retry.with(BeforeRetry::new(Closure(Some(Plain(hook))))))
    }

    /// [`before_retry`](Self::before_retry) for a hook that needs the state of a
    /// [`defer_mut`](crate::defer_mut), for example to roll back. It waits for the state as an
    /// attempt does.
    ///
    /// ```
    /// # use persevere::{prelude::*, schedule::*};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let mut rows = Vec::new();
    /// let insert = defer_mut(&mut rows, |mut rows| async move {
    ///     rows.push("order");
    ///     Err::<(), _>("conflict")
    /// });
    ///
    /// let _ = insert
    ///     .retry_when(|_| true, immediate().retries(2))
    ///     .before_retry_mut(|mut rows, _error| async move { Ok(rows.clear()) })
    ///     .await;
    /// assert_eq!(rows, ["order"]);
    /// # }
    /// ```
    pub fn before_retry_mut<L, F, I, R>(
        mut self,
        hook: F,
    ) -> Retrying<O, A, (X, BeforeRetry<Lend<L, F>, R, E>), T, E, S>
    where
        O: Lends<State = L>,
        F: FnMut(Lent<L>, &Error<E>) -> I,
        I: IntoFuture<Output = Result<(), E>, IntoFuture = R>,
        R: Future<Output = Result<(), E>>,
    {
        let hook = self.op.lend_to(hook);
        self.map_layer(|retry| retry.with(BeforeRetry::new(Closure(Some(hook)))))
    }

    /// Takes each retry from a [`RetryBudget`] that is shared with other chains, and stops retrying
    /// when the budget is spent.
    ///
    /// The budget counts the call once, however many retries of this chain use it. A retry has one
    /// budget, so a second `budget` replaces the first.
    ///
    /// Retrying a rejection spends from the budget too. A wait that will not end before the
    /// deadline spends nothing.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::{RetryBudget, StopReason};
    ///
    /// let budget = RetryBudget::builder().percent(0).floor_per_second(2).window(secs(1)).build();
    /// let error = defer(|| async { Err::<(), _>(503) })
    ///     .retry_when(|_| true, immediate())
    ///     .budget(&budget)
    ///     .await
    ///     .unwrap_err();
    ///
    /// assert_eq!((error.attempts(), error.stop_reason()), (3, Some(StopReason::BudgetSpent)));
    /// # }
    /// ```
    #[inline]
    pub fn budget(
        self,
        budget: &RetryBudget,
    ) -> Retrying<O, A, (X, Option<BudgetAccount>), T, E, S> {
        self.map_layer(|retry| retry.with(Some(BudgetAccount::new(budget.clone()))))
    }
}

/// # Settings of a stream's retry
impl<O, A, X, T, E> Retrying<O, A, X, T, E, Many>
where
    O: Operator<Ok = T, Err = E, Shape = Many>,
    A: Rules<E>,
    X: Settings<E>,
{
    /// Starts the schedules' counts and elapsed time again at the first failure after an item,
    /// whatever the uptime. A source that gives one item and then fails is retried for ever.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    ///
    /// let items = defer_stream(|| stream::iter([Ok("item"), Err("dropped")]))
    ///     .retry_when(|_| true, fixed(secs(1)).retries(1))
    ///     .reset_on_item();
    ///
    /// assert_eq!(items.take(5).collect::<Vec<_>>().await, vec![Ok("item"); 5]);
    /// # }
    /// ```
    #[doc(alias("transientErrors", "maxInARow", "resetOnSuccess"))]
    #[inline]
    pub fn reset_on_item(mut self) -> Self {
        if let Some(reset) = self.op.layer.settings.reset() {
            reset.on_item = true;
        }
        self
    }

    /// Sets the [uptime](crate::manual::streams#uptime) after which a failure starts the schedules'
    /// counts and elapsed time again. The default is a minute, and `Duration::MAX` is never.
    ///
    /// A hundred items are more than a greeting, so at every hundredth item all the time up to then
    /// counts as uptime, the consumer's too. A busy feed therefore gains uptime even if it is never
    /// waited for. A chain sees only its own items, so among merged feeds, the time spent on one
    /// feed's item is uptime for the others that are waiting.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    ///
    /// // Each connection fails at once, so its one item does not make it healthy.
    /// let items = defer_stream(|| stream::iter([Ok("item"), Err("dropped")]))
    ///     .retry_when(|_| true, fixed(secs(1)).retries(2))
    ///     .reset_after(secs(30));
    ///
    /// let last = items.collect::<Vec<_>>().await.pop().unwrap();
    /// assert_eq!(last.unwrap_err().attempts(), 3);
    /// # }
    /// ```
    #[inline]
    pub fn reset_after(mut self, uptime: Duration) -> Self {
        if let Some(reset) = self.op.layer.settings.reset() {
            reset.after = Span::of(uptime);
        }
        self
    }

    /// Retries only until an item has passed, so that an answer that cannot be resumed is never
    /// replayed. A later error ends the stream as [`NotRetryable`](crate::StopReason::NotRetryable),
    /// and no filter is asked.
    ///
    /// An item that a [`filter_value`](Self::filter_value) above drops does not count.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    ///
    /// let mut answers = [vec![Err("busy")], vec![Ok("Hel"), Err("reset")], vec![Ok("Hello")]].into_iter();
    /// let tokens = defer_stream(|| stream::iter(answers.next().unwrap()))
    ///     .retry_when(|_| true, fixed(secs(1)))
    ///     .until_first_item();
    ///
    /// assert_eq!(tokens.map(Result::ok).collect::<Vec<_>>().await, [Some("Hel"), None]);
    /// # }
    /// ```
    #[inline]
    pub fn until_first_item(mut self) -> Self {
        if let Some(reset) = self.op.layer.settings.reset() {
            reset.until_first_item = true;
        }
        self
    }
}
