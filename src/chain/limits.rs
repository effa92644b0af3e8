use super::Chain;
use crate::breaker::Class;
use crate::engine::{Operator, Stack};
use crate::guard::{Bulkhead, Cost, Guard, RateLimiter};
use crate::ops::{Claimed, Classified, Guarded, GuardedBy};

/// # Limits on load
///
/// Each of these is asked before everything above it starts, so write it below `timeout_each` and
/// above a breaker or a retry. Its wait then counts only towards a total, each retry and each hedge
/// asks again, and nothing is held during a retry's wait. On a stream it is asked for each connection.
/// With both, write `rate_limit` below `bulkhead`, so that the wait for a slot holds no permit.
/// Callers who then wait for the bulkhead keep to the quota and to any pause, but can start together, up
/// to its limit. The other order spaces every start, but fills the bulkhead with callers who only wait.
/// A policy has neither drawback.
///
/// A chain asks its guards from the bottom up. A rate limiter holds its slots during the wait for a
/// guard above, and has them back if no attempt starts. If the circuit of a breaker below opens,
/// the calls that are queued are rejected, so a probe goes first.
///
/// A refusal is a [`Refused`](crate::ErrorKind::Refused) error. It is not counted as an attempt, nor
/// by a breaker.
impl<O: Operator<Ok = T, Err = E, Shape = S>, T, E, S> Chain<O, T, E, S> {
    /// Starts only with a permit from `bulkhead`, which allows a limited number at once.
    ///
    /// A call is refused if the wait would leave it too little time to finish before its deadline.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration, tokio::time::{Instant, sleep}};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let (bulkhead, began) = (persevere::Bulkhead::new(1), Instant::now());
    /// let call = || defer(|| sleep(secs(2))).timeout_each(secs(3)).bulkhead(&bulkhead);
    ///
    /// assert_eq!(tokio::join!(call(), call()), (Ok(()), Ok(())));
    /// assert_eq!(began.elapsed(), secs(4));
    /// # }
    /// ```
    #[doc(alias("AddConcurrencyLimiter", "concurrency_limit"))]
    #[inline]
    pub fn bulkhead(self, bulkhead: &Bulkhead) -> Chain<Stack<O, GuardedBy<Bulkhead, E>>, T, E, S> {
        self.guard(bulkhead.clone())
    }

    /// Starts only in a slot of `limiter`, which spaces the starts evenly.
    ///
    /// If the slot would leave too little time before the deadline, the call is refused at once, and
    /// [`retry_after`](crate::Error::retry_after) has the wait.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let limiter = persevere::RateLimiter::new(6, secs(60));
    /// let call = || defer(|| async { "ok" }).rate_limit(&limiter).timeout_total(secs(5));
    ///
    /// assert_eq!(call().await, Ok("ok"));
    /// let error = call().await.unwrap_err();
    /// assert_eq!((error.kind(), error.retry_after()), (ErrorKind::Refused, Some(secs(10))));
    /// # }
    /// ```
    #[doc(alias = "AddRateLimiter")]
    #[inline]
    pub fn rate_limit(
        self,
        limiter: &RateLimiter,
    ) -> Chain<Stack<O, GuardedBy<RateLimiter, E>>, T, E, S> {
        self.guard(limiter.clone())
    }

    /// Starts only with a permit from a [`Guard`] of your own. That trait has an example.
    ///
    /// The guard may be given by value, by reference or in an `Arc`. Above a
    /// [`hedge`](Self::hedge) it must be `Clone`, or be given by reference.
    #[inline]
    pub fn guard<G, A, P>(self, guard: G) -> Chain<Stack<O, Guarded<G, A, P>>, T, E, S>
    where
        G: Guard<E, Admit = A, Permit = P>,
    {
        self.layer(Guarded::new(guard))
    }
}

/// # Settings of a guard
///
/// These are written directly after a guard, in any order, and are for that guard alone.
impl<O: Operator<Ok = T, Err = E, Shape = S>, G, A, P, T, E, S>
    Chain<Stack<O, Guarded<G, A, P>>, T, E, S>
where
    G: Guard<E, Admit = A, Permit = P> + Clone,
{
    /// Sets how much of the quota each attempt takes: a `u32`, or a [`Cost`] to settle afterwards.
    ///
    /// ```
    /// # use {persevere::{RateLimiter, prelude::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let tokens = RateLimiter::new(1000, secs(10));
    ///
    /// defer(|| async { "ok" }).rate_limit(&tokens).cost(300).await.unwrap();
    /// assert_eq!(tokens.next_wait(), secs(3));
    /// # }
    /// ```
    pub fn cost(
        self,
        cost: impl Into<Cost>,
    ) -> Chain<Stack<O, Guarded<Claimed<G>, A, P>>, T, E, S> {
        let cost = Some(cost.into());
        self.map_layer(|it| Guarded::new(Claimed { guard: it.guard.clone(), key: None, cost }))
    }

    /// Says whose limit the call uses, of a guard that has one for each key.
    ///
    /// ```
    /// # use {persevere::{RateLimiter, RateLimiters, prelude::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let tenants = RateLimiters::new(RateLimiter::builder(1, secs(10)));
    ///
    /// defer(|| async { "ok" }).guard(&tenants).limit_key("north").await.unwrap();
    /// assert_eq!(tenants.get("north").next_wait(), secs(10));
    /// # }
    /// ```
    pub fn limit_key(
        self,
        key: impl AsRef<str>,
    ) -> Chain<Stack<O, Guarded<Claimed<G>, A, P>>, T, E, S> {
        let key = Some(key.as_ref().into());
        self.map_layer(|it| Guarded::new(Claimed { guard: it.guard.clone(), key, cost: None }))
    }
}

impl<O: Operator<Ok = T, Err = E, Shape = S>, A, P, T, E, S>
    Chain<Stack<O, Guarded<Bulkhead, A, P>>, T, E, S>
{
    /// Tells the adaptive [`bulkhead`](Self::bulkhead) directly above which of the operation's
    /// errors are signs of overload. Without this, all are.
    ///
    /// [`Class::Failure`] is such a sign, [`Class::Success`] is an answer whose latency counts, and
    /// [`Class::Ignored`] says nothing. The same function usually suits a breaker.
    ///
    /// ```
    /// # use persevere::{Bulkhead, breaker::Class, prelude::*};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let bulkhead = Bulkhead::builder(10).adaptive(1..=100).build();
    /// for _ in 0..100 {
    ///     let call = defer(|| async { Err::<(), u16>(404) }).bulkhead(&bulkhead);
    ///     let _ = call.classify(|&status| if status < 429 { Class::Success } else { Class::Failure }).await;
    /// }
    /// assert_eq!(bulkhead.limit(), 10);
    /// # }
    /// ```
    pub fn classify<C: Fn(&E) -> Class + Clone>(
        self,
        classifier: C,
    ) -> Chain<Stack<O, GuardedBy<Classified<Bulkhead, C>, E>>, T, E, S> {
        self.map_layer(|it| Guarded::new(Classified { bulkhead: it.guard.clone(), classifier }))
    }
}
