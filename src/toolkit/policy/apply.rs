//! Turning a policy into a chain.

#![expect(clippy::type_complexity, reason = "a chain's type is the list of its operators")]

use std::fmt::Display;

use super::callbacks::{BeforeAttempt, Callbacks, Choice, Hook};
use super::{Layers, Policy, WithPolicy, under_policy};
use crate::base::{Error, one_line};
use crate::breaker::Class;
use crate::chain::{Chain, into_op};
use crate::engine::{Many, NoTotal, One, Operator, Restart, Shape, SingleAttempt};
use crate::guard::Cost;
use crate::ops::source::{Attempt, Defer, IntoResult, MakesFuture, Plain};
use crate::ops::{AllFailures, ByError, Classifier, HookRun, Verdict};

/// A chain whose last operator is a policy, with its filter, its classifier and its hook.
type Applied<O, F, C, H, T, E, S> = Chain<WithPolicy<O, F, C, H, E>, T, E, S>;

/// # Running calls
///
/// Both give a real [`Chain`] that does not borrow the policy, so it can be spawned. The call's
/// [settings](Chain::key) can follow, and then [`cancel_on`](Chain::cancel_on),
/// [`fallback`](Chain::fallback) or [`repeat`](Chain::repeat).
impl Policy {
    /// Calls `make` for each attempt, and retries every failure and every attempt that passes its
    /// limit. An open circuit or a refusal ends the call at once.
    ///
    /// Use it for what is safe to do twice. To choose what is retried, use [`apply`](Self::apply).
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let mut answers = [Err(503), Err(503), Ok("ok")].into_iter();
    /// let body = persevere::Policy::default().run(|| std::future::ready(answers.next().unwrap()));
    /// assert_eq!(body.await, Ok("ok"));
    /// # }
    /// ```
    #[doc(alias = "ExecuteAsync")]
    #[inline]
    pub fn run<M, I, F, T, E>(
        &self,
        make: M,
    ) -> Applied<Defer<Plain<M>, F, One>, fn(&Error<E>) -> bool, AllFailures, (), T, E, One>
    where
        M: FnMut() -> I,
        F: Future<Output: IntoResult<Ok = T, Err = E>>,
        I: MakesFuture<Future = F>,
        E: Display,
    {
        let layers = Layers::new::<One>(self.terms(), unless_rejected as _);
        under_policy!(Defer::new(Plain(make)), layers, AllFailures)
    }

    /// Runs a future's or a [stream's](crate::manual::configuration#streams) chain under the policy,
    /// and retries the errors that `filter` matches.
    ///
    /// The filter is that of [`retry_when`](Chain::retry_when): it sees timeouts and rejections
    /// too, and answers with a `bool` or a [`Verdict`].
    ///
    /// ```
    /// use persevere::{Policy, prelude::*};
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let mut statuses = [503, 503, 404].into_iter();
    /// let call = defer(|| std::future::ready(Err::<(), _>(statuses.next().unwrap())));
    ///
    /// let error = Policy::default()
    ///     .apply(call, |error| error.is_timeout() || error.failed_with(|&status| status >= 500))
    ///     .await
    ///     .unwrap_err();
    /// assert_eq!(error.to_string(), "failed after 3 attempts: 404");
    /// # }
    /// ```
    ///
    /// # On a stream
    ///
    /// The total bounds each outage, and the attempt timeout bounds connecting. A clean end ends the
    /// stream.
    ///
    /// - An outage begins at the first poll, and when a working connection fails. It ends with an
    ///   item, or with a connection that has had 10 s of [uptime](crate::manual::streams#uptime), or
    ///   half of the total if that is less.
    /// - The total never cuts a connection that is up. If that connection fails without having ended
    ///   the outage, its time counts towards the outage. The time for which a reconnect is due and
    ///   you do not poll the stream does not count.
    /// - The uptime that ends an outage also starts the schedule and `retries` again. An item alone
    ///   does not, so a server that greets and disconnects meets growing waits.
    /// - A connection holds its permit of a bulkhead for as long as it is up.
    /// - If the filter retries an open circuit, the stream waits for it within the total. So a total
    ///   that you set must be longer than the breaker's `open_for` for a feed to outlast it.
    /// - Reconnects draw on the [retry budget](Self::budget). A connection gives its cost back at its
    ///   first item, or once it has lasted a second, or a sixtieth of the total if that is less. A
    ///   timeout waits for its turn like any other failure.
    #[inline]
    pub fn apply<O, F, V, T, E, S: Shape>(
        &self,
        mut call: Chain<O, T, E, S>,
        filter: F,
    ) -> Applied<O, F, AllFailures, (), T, E, S>
    where
        O: Operator<Ok = T, Err = E, Shape = S> + Restart + NoTotal + SingleAttempt,
        F: FnMut(&Error<E>) -> V,
        V: Into<Verdict>,
        E: Display,
    {
        call.op.expect_restarts();
        let terms = if S::MANY { self.terms_of_stream() } else { self.terms() };
        let layers = Layers::new::<S>(terms, filter);
        under_policy!(into_op!(call), layers, AllFailures)
    }
}

/// # Settings of a call under a policy
///
/// These are written directly after [`Policy::run`] or [`Policy::apply`], in any order.
impl<O, F, V, C, H, T, E, S> Applied<O, F, C, H, T, E, S>
where
    O: Operator<Ok = T, Err = E, Shape = S>,
    F: FnMut(&Error<E>) -> V,
    V: Into<Verdict>,
    C: Classifier<E>,
    H: Hook<E>,
    E: Display,
{
    /// Names the callee, such as a host or a tenant, so that one that is down does not affect the
    /// others. Each key has its own retry budget, and its own breaker among the policy's
    /// [`circuit_breakers`](Policy::circuit_breakers).
    ///
    /// A key's budget is forgotten once it is full again and unused. One that was given with
    /// [`Policy::budget`] stays the same for all keys.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::breaker::{CircuitBreaker, CircuitBreakers, State, Trip};
    ///
    /// let hosts = CircuitBreakers::new(CircuitBreaker::builder(Trip::consecutive(3)));
    /// let policy = persevere::Policy::default().circuit_breakers(&hosts);
    ///
    /// policy.run(|| async { Err::<(), _>(503) }).key("a.example").await.unwrap_err();
    /// assert_eq!(hosts.get("a.example").state(), State::Open);
    /// assert_eq!(policy.run(|| async { "ok" }).key("b.example").await, Ok("ok"));
    /// # }
    /// ```
    #[inline]
    pub fn key(mut self, key: impl AsRef<str>) -> Self {
        self.op.inner.inner.layer.set_key(key.as_ref());
        self
    }

    /// Says whose limits the call uses, among the policy's [`rate_limits`](Policy::rate_limits) and
    /// [`bulkheads`](Policy::bulkheads) and in its own [guards](Policy::guard). Without this, they
    /// go by the call's [`key`](Self::key), and the calls that have none share one.
    ///
    /// With it, each tenant can have a quota while each host has a breaker.
    pub fn limit_key(mut self, key: impl AsRef<str>) -> Self {
        self.op.inner.inner.layer.change_claim(|claim| claim.with_key(key.as_ref()));
        self
    }

    /// Sets how much of the policy's quotas each attempt takes: a `u32`, or a [`Cost`] to settle
    /// afterwards. A [`per_call`](crate::guard::RateLimiterBuilder::per_call) limiter still counts 1.
    pub fn cost(mut self, cost: impl Into<Cost>) -> Self {
        self.op.inner.inner.layer.change_claim(|claim| claim.with_cost(cost));
        self
    }

    /// For `persevere-reqwest`, and no part of the public API. Keeps the call from the policy's
    /// endpoint at `index`, for which an error gives `reason`.
    ///
    /// The call waits and is retried as if the list had only the others. With none left, it is refused.
    #[doc(hidden)]
    pub fn without_endpoint(mut self, index: usize, reason: impl Display) -> Self {
        self.op.inner.inner.layer.leave_out(index, one_line(&reason));
        self
    }

    /// Says which of the operation's errors count against the policy's breaker, and as overload for
    /// an adaptive bulkhead. Without it, all do.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::breaker::{CircuitBreaker, Class, State, Trip};
    ///
    /// let breaker = CircuitBreaker::builder(Trip::consecutive(1)).build();
    /// let call = persevere::Policy::default()
    ///     .circuit_breaker(&breaker)
    ///     .run(|| async { Err::<(), _>(404) })
    ///     .classify(|&status| if status >= 500 { Class::Failure } else { Class::Success });
    ///
    /// assert_eq!(call.await.unwrap_err().into_failure(), Ok(404));
    /// assert_eq!(breaker.state(), State::Closed);
    /// # }
    /// ```
    #[inline]
    pub fn classify<K: FnMut(&E) -> Class>(self, classifier: K) -> Applied<O, F, K, H, T, E, S> {
        self.map_layer(|it| Callbacks { classifier, hook: it.hook })
    }

    /// `classify` with the whole [`Error`], so that a timeout can be classed too.
    #[inline]
    pub fn classify_by_error<K: FnMut(&Error<E>) -> Class>(
        self,
        classifier: K,
    ) -> Applied<O, F, ByError<K>, H, T, E, S> {
        self.map_layer(|it| Callbacks { classifier: ByError(classifier), hook: it.hook })
    }

    /// Awaits `hook` before each attempt, the first included, and before any guard is asked. Its
    /// time counts towards the total, and not towards the attempt timeout.
    ///
    /// An `Err` goes to the filter in place of the attempt's, and counts against no breaker.
    /// `Ok(())` lets the attempt go on. A hook that picks the host can give `Ok(key)` with a
    /// `String`, which chooses this attempt's breaker as [`key`](Self::key) does. The budget stays
    /// that of the call.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let token = &std::cell::Cell::new(0);
    /// let call = persevere::Policy::default()
    ///     .run(|| async { if token.get() == 2 { Ok("ok") } else { Err(401) } })
    ///     .before_attempt(|attempt| async move {
    ///         token.set(attempt.number());
    ///         Ok(())
    ///     });
    ///
    /// assert_eq!(call.await, Ok("ok"));
    /// # }
    /// ```
    pub fn before_attempt<P, R, K: Choice>(
        mut self,
        hook: P,
    ) -> Applied<O, F, C, BeforeAttempt<P, R>, T, E, S>
    where
        H: NoHook,
        P: FnMut(Attempt) -> R,
        R: Future<Output = Result<K, E>>,
    {
        self.op.inner.inner.layer.expect_hook();
        let hook = BeforeAttempt { hook, run: HookRun::Idle };
        self.map_layer(|it| Callbacks { classifier: it.classifier, hook })
    }
}

/// # Settings of a stream under a policy
impl<O, F, C, H, T, E> Applied<O, F, C, H, T, E, Many> {
    /// Retries only until the stream has given an item, so that an answer that cannot be resumed is
    /// never replayed. A later error ends the stream, and the filter is not asked.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    ///
    /// let mut answers = [vec![Err("busy")], vec![Ok("Hel"), Err("reset")], vec![Ok("Hello")]].into_iter();
    /// let ask = persevere::defer_stream(|| stream::iter(answers.next().unwrap()));
    /// let tokens = persevere::Policy::default().apply(ask, |_| true).until_first_item();
    ///
    /// assert_eq!(tokens.map(Result::ok).collect::<Vec<_>>().await, [Some("Hel"), None]);
    /// # }
    /// ```
    #[inline]
    pub fn until_first_item(mut self) -> Self {
        self.op.inner.inner.layer.retry_until_first_item();
        self
    }
}

#[diagnostic::on_unimplemented(
    message = "this call has a `before_attempt` already",
    note = "do both things in one hook"
)]
pub trait NoHook {}

impl NoHook for () {}

/// The filter of a policy that is given none.
pub(crate) fn unless_rejected<E>(error: &Error<E>) -> bool {
    !error.is_rejected()
}
