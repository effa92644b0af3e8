//! Turning a policy into a chain.

#![expect(clippy::type_complexity, reason = "a chain's type is the list of its operators")]

use std::fmt::Display;

use super::{Policy, PolicyLayers, WithPolicy};
use crate::base::Error;
use crate::breaker::Class;
use crate::chain::{Chain, into_op};
use crate::engine::{FutureOp, NoTotal, One, Restart, SingleAttempt};
use crate::ops::source::{Defer, IntoResult, Plain};
use crate::ops::{ByError, Verdict};

/// # Running calls
///
/// Each of these gives a real [`Chain`] that does not borrow the policy, so it can be spawned, and
/// [`cancel_on`](Chain::cancel_on), [`fallback`](Chain::fallback) or [`repeat`](Chain::repeat) can
/// follow.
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
    ) -> Chain<WithPolicy<Defer<Plain<M>, F, One>, fn(&Error<E>) -> bool, fn(&E) -> Class, E>, T, E>
    where
        M: FnMut() -> I,
        I: IntoFuture<IntoFuture = F>,
        F: Future<Output: IntoResult<Ok = T, Err = E>>,
        E: Display,
    {
        let layers =
            PolicyLayers::new(self, self.most_retries(), unless_rejected as _, always_failure as _);
        layers.wrap(Defer::new(Plain(make)))
    }

    /// Runs `call` under the policy, and retries the errors that `filter` matches.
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
    ) -> Chain<WithPolicy<O, F, fn(&E) -> Class, E>, T, E>
    where
        O: FutureOp<T, E> + Restart + NoTotal + SingleAttempt,
        F: FnMut(&Error<E>) -> V,
        V: Into<Verdict>,
        E: Display,
    {
        PolicyLayers::new(self, self.most_retries(), filter, always_failure as _)
            .wrap(into_op!(call))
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
    ) -> Chain<WithPolicy<O, F, C, E>, T, E>
    where
        O: FutureOp<T, E> + Restart + NoTotal + SingleAttempt,
        F: FnMut(&Error<E>) -> V,
        V: Into<Verdict>,
        C: FnMut(&E) -> Class,
        E: Display,
    {
        PolicyLayers::new(self, self.most_retries(), filter, classifier).wrap(into_op!(call))
    }

    /// [`apply_classified`](Self::apply_classified) with a classifier that sees the whole [`Error`],
    /// as that of [`classify_by_error`](Chain::classify_by_error) does.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::breaker::{CircuitBreaker, Class, State, Trip};
    ///
    /// let breaker = CircuitBreaker::builder(Trip::consecutive(1)).build();
    /// let policy = persevere::Policy::new(secs(30)).circuit_breaker(&breaker);
    /// let long_poll = policy.apply_classified_by_error(
    ///     defer(std::future::pending::<Result<(), u16>>),
    ///     |_| false,
    ///     |error| if error.is_timeout() { Class::Ignored } else { Class::Failure },
    /// );
    ///
    /// assert!(long_poll.await.unwrap_err().is_timeout());
    /// assert_eq!(breaker.state(), State::Closed);
    /// # }
    /// ```
    #[inline]
    pub fn apply_classified_by_error<O, F, V, C, T, E>(
        &self,
        call: Chain<O, T, E>,
        filter: F,
        classifier: C,
    ) -> Chain<WithPolicy<O, F, ByError<C>, E>, T, E>
    where
        O: FutureOp<T, E> + Restart + NoTotal + SingleAttempt,
        F: FnMut(&Error<E>) -> V,
        V: Into<Verdict>,
        C: FnMut(&Error<E>) -> Class,
        E: Display,
    {
        PolicyLayers::new(self, self.most_retries(), filter, ByError(classifier))
            .wrap(into_op!(call))
    }
}

/// The filter of a policy that is given none.
pub(crate) fn unless_rejected<E>(error: &Error<E>) -> bool {
    !error.is_rejected()
}

/// The classifier of a policy that is given none.
pub(crate) fn always_failure<E>(_: &E) -> Class {
    Class::Failure
}
