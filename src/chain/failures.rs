use super::Chain;
use crate::base::Error;
use crate::engine::{Closure, One, Operator, Same, Stack};
use crate::ops::source::{Answers, MakesFuture};
use crate::ops::{Check, Fallback, FlattenErrors, MapFailure, Stateless, Transformed};

/// # Failures
impl<O: Operator<Ok = T, Err = E, Shape = S>, T, E, S> Chain<O, T, E, S> {
    /// Changes the operation's error type. The kind, the counts and the times stay.
    ///
    /// Write it above a retry. An observer below cannot print the old type, so it would log the
    /// retries above without their cause.
    ///
    /// ```
    /// # use persevere::{prelude::*, schedule::*};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let error = defer(|| async { Err::<(), _>(503) })
    ///     .map_failure(|status| format!("HTTP {status}"))
    ///     .await
    ///     .unwrap_err();
    ///
    /// assert_eq!(error.into_failure().unwrap(), "HTTP 503");
    /// # }
    /// ```
    #[doc(alias = "onErrorMap")]
    pub fn map_failure<F: FnMut(E) -> M, M>(
        self,
        map: F,
    ) -> Chain<Stack<O, MapFailure<F>>, T, M, S> {
        self.layer(MapFailure(Closure(Some(map))))
    }

    /// Turns an unwanted value into a failure, so that a retry below can match it. Observers below
    /// see a failed attempt.
    ///
    /// On a stream an unwanted item is dropped and ends its connection, like any failure. The
    /// cursor of a [`resume_stream`](crate::resume_stream) stays, so the next connection gives it again.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let mut states = ["queued", "running", "done"].into_iter();
    ///
    /// let state = defer(|| std::future::ready(Ok(states.next().unwrap())))
    ///     .check(|&state| if state == "done" { Ok(()) } else { Err("not yet") })
    ///     .retry_when(|_| true, fixed(secs(1)))
    ///     .await;
    ///
    /// assert_eq!(state, Ok("done"));
    /// # }
    /// ```
    #[doc(alias("HandleResult", "validate"))]
    pub fn check<F: FnMut(&T) -> Result<(), E>>(
        self,
        test: F,
    ) -> Chain<Stack<O, Transformed<Check<F>, Same, Stateless>>, T, E, S> {
        self.layer(Transformed::new(Check(test)))
    }
}

impl<O: Operator<Ok = T, Err = Error<E>, Shape = S>, T, E, S> Chain<O, T, Error<E>, S> {
    /// Merges the `Error<Error<E>>` of a chain within a chain into an `Error<E>`.
    ///
    /// When the inner chain fails, the error takes its kind and its last failure. It counts the
    /// attempts of every inner run that has failed. Events and [`Attempt`](crate::Attempt) still
    /// number each run as one attempt, and the elapsed time is this chain's.
    /// Write it above a retry, which otherwise remembers only the last run's last failure.
    ///
    /// A wait that was demanded of the inner chain is kept.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let error = defer(|| tokio::time::sleep(secs(60)).timeout_each(secs(1)))
    ///     .flatten_errors()
    ///     .retry_when(|error| error.is_timeout(), immediate().retries(2))
    ///     .await
    ///     .unwrap_err();
    ///
    /// assert_eq!((error.kind(), error.attempts()), (ErrorKind::AttemptTimeout, 3));
    /// # }
    /// ```
    pub fn flatten_errors(self) -> Chain<Stack<O, FlattenErrors>, T, E, S> {
        self.layer(FlattenErrors)
    }
}

impl<O: Operator<Ok = T, Err = E, Shape = One>, T, E> Chain<O, T, E> {
    /// Runs the future that `answer` gives, when everything above fails with an error that `filter`
    /// matches.
    ///
    /// That future runs under the deadlines written below, and is not counted as an attempt. If it
    /// fails, the chain fails with its error. A cancellation is never matched.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let price = defer(std::future::pending::<Result<&str, ()>>)
    ///     .timeout_total(secs(1))
    ///     .fallback(|error| error.is_timeout(), |_| async { Ok("yesterday's price") })
    ///     .await;
    ///
    /// assert_eq!(price, Ok("yesterday's price"));
    /// # }
    /// ```
    #[doc(alias("onErrorResume", "onErrorReturn", "catchError", "AddFallback"))]
    pub fn fallback<P, F, I, R>(
        self,
        filter: P,
        answer: F,
    ) -> Chain<Stack<O, Fallback<P, F, R, E>>, T, E>
    where
        P: FnMut(&Error<E>) -> bool,
        F: Answers<E, I>,
        R: Future<Output = Result<T, E>>,
        I: MakesFuture<Future = R>,
    {
        self.layer(Fallback::new(filter, answer))
    }
}
