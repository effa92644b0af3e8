//! Turning a policy into a chain.

#![expect(clippy::type_complexity, reason = "a chain's type is the list of its operators")]

use std::{fmt::Display, time::Duration};

use super::{
    Policy, Waits,
    observers::{MaybeObserved, Observers},
};
use crate::{
    base::Error,
    breaker::{CircuitBreaker, Class},
    budget::RetryBudget,
    chain::{Chain, defer},
    engine::{FutureOp, NoTotal, Restart, SingleAttempt},
    ops::{
        Arm, GiveUpEarly, Guarded, Retry, TimeoutEach, TimeoutTotal, Verdict,
        source::{Call, Defer, IntoResult, Plain},
    },
};

/// The operators that a policy puts below `O`, with filter `F` and classifier `C`.
pub(crate) type Governed<O, F, C, E> = MaybeObserved<
    TimeoutTotal<
        Retry<
            Guarded<TimeoutEach<O>, C>,
            Arm<F, Waits>,
            E,
            (((), Option<RetryBudget>), GiveUpEarly),
        >,
    >,
>;

/// # Running calls
///
/// Each of these gives a real [`Chain`] that does not borrow the policy, so it can be spawned, and
/// [`cancel_on`](Chain::cancel_on), [`fallback`](Chain::fallback) or [`repeat`](Chain::repeat) can
/// follow.
impl Policy {
    /// Calls `make` for each attempt, and retries every failure and every attempt that passes its
    /// limit. An open circuit ends the call at once.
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
    #[inline]
    pub fn run<M, I, F, T, E>(
        &self,
        make: M,
    ) -> Chain<Governed<Defer<Plain<M>, Call<F>>, fn(&Error<E>) -> bool, fn(&E) -> Class, E>, T, E>
    where
        M: FnMut() -> I,
        I: IntoFuture<IntoFuture = F>,
        F: Future<Output: IntoResult<Ok = T, Err = E>>,
        E: Display,
    {
        self.apply(defer(make), |error| !error.is_rejected())
    }

    /// Governs `call`, and retries the errors that `filter` matches.
    ///
    /// The filter is that of [`retry_when`](Chain::retry_when): it sees timeouts and rejections
    /// too, and answers with a `bool` or a [`Verdict`]. Every error counts against the breaker.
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
    #[inline]
    pub fn apply<O, F, V, T, E>(
        &self,
        call: Chain<O, T, E>,
        filter: F,
    ) -> Chain<Governed<O, F, fn(&E) -> Class, E>, T, E>
    where
        O: FutureOp<T, E> + Restart + NoTotal + SingleAttempt,
        F: FnMut(&Error<E>) -> V,
        V: Into<Verdict>,
        E: Display,
    {
        self.apply_classified(call, filter, |_| Class::Failure)
    }

    /// [`apply`](Self::apply) with a classifier that says which of the operation's errors count
    /// against the breaker, as [`classify`](Chain::classify) does.
    ///
    /// ```
    /// use persevere::breaker::{CircuitBreaker, Class, State, Trip};
    /// use persevere::{Policy, prelude::*};
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let breaker = CircuitBreaker::builder(Trip::consecutive(1)).build();
    /// let call = Policy::default().circuit_breaker(&breaker).apply_classified(
    ///     defer(|| async { Err::<(), _>(404) }),
    ///     |error| error.failed_with(|&status| status >= 500),
    ///     |&status| if status >= 500 { Class::Failure } else { Class::Success },
    /// );
    ///
    /// assert_eq!(call.await.unwrap_err().into_failure(), Ok(404));
    /// assert_eq!(breaker.state(), State::Closed);
    /// # }
    /// ```
    #[inline]
    pub fn apply_classified<O, F, V, C, T, E>(
        &self,
        call: Chain<O, T, E>,
        filter: F,
        classifier: C,
    ) -> Chain<Governed<O, F, C, E>, T, E>
    where
        O: FutureOp<T, E> + Restart + NoTotal + SingleAttempt,
        F: FnMut(&Error<E>) -> V,
        V: Into<Verdict>,
        C: FnMut(&E) -> Class,
        E: Display,
    {
        self.terms(self.most_retries()).govern(call, filter, classifier)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn terms(&self, retries: u32) -> Terms {
        Terms {
            attempt_timeout: self.attempt_timeout,
            total: self.deadline(),
            waits: Waits::new(retries, self.total, self.schedule.clone()),
            breaker: self.breaker.clone(),
            budget: self.budget.clone(),
            observers: self.observers.clone(),
        }
    }
}

/// What one call takes from its policy. With the cloning done first, the chain is built in place.
pub(crate) struct Terms {
    attempt_timeout: Option<Duration>,
    total: Option<Duration>,
    waits: Waits,
    breaker: Option<CircuitBreaker>,
    budget: Option<RetryBudget>,
    observers: Observers,
}

impl Terms {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn govern<O, F, V, C, T, E>(
        self,
        call: Chain<O, T, E>,
        filter: F,
        classifier: C,
    ) -> Chain<Governed<O, F, C, E>, T, E>
    where
        O: FutureOp<T, E> + Restart + NoTotal + SingleAttempt,
        F: FnMut(&Error<E>) -> V,
        V: Into<Verdict>,
        C: FnMut(&E) -> Class,
        E: Display,
    {
        let chain = call
            .timeout_each(self.attempt_timeout)
            .guarded_by(self.breaker)
            .classify(classifier)
            .retry_when(filter, self.waits)
            .drawing_on(self.budget)
            .give_up_early()
            .timeout_total(self.total);
        Chain::new(MaybeObserved::new(chain.into_op(), self.observers))
    }
}
