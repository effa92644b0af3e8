use std::time::Duration;

use crate::base::{Cause, Error, Span};
use crate::engine::PollState;

/// The answer of a retry filter that needs to set the wait, as for a server's `Retry-After`. A
/// filter that only says yes or no can return a `bool`.
///
/// A wait that is demanded for a failure of the operation also [pauses](crate::RateLimiter::pause)
/// the call's rate limiters, and so every call that shares them.
///
/// ```
/// use persevere::{Verdict, prelude::*, schedule::immediate};
/// use std::time::Duration;
///
/// enum Refusal { Busy { retry_after: Duration }, Forbidden }
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let busy = || async { Err::<(), _>(Refusal::Busy { retry_after: Duration::from_secs(30) }) };
/// let result = defer(busy)
///     .retry_when(
///         |error| match error.failure() {
///             Some(Refusal::Busy { retry_after }) => Verdict::RetryAfter(*retry_after),
///             _ => Verdict::Stop,
///         },
///         immediate().retries(1),
///     )
///     .await;
/// assert!(result.is_err_and(|error| error.elapsed() == Duration::from_secs(30)));
/// # }
/// ```
#[doc(alias("adjust", "DelayGenerator", "RetryDecision"))]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// Do not retry, whatever a later [`or_when`](crate::Chain::or_when) would say.
    Stop,
    /// This filter does not match, like `false`. A later `or_when` is asked, if there is one.
    Pass,
    /// Retry after the schedule's wait, like `true`.
    Retry,
    /// Retry after this long or the schedule's wait, whichever is longer.
    ///
    /// Unless the schedule's wait is the longer, a [`jitter`](crate::schedule::Backoff::jitter) of
    /// `f` adds at random up to `min(f, 0.5)` of the demand, so that callers spread out. That takes
    /// at most half of the time that the deadline or the schedule's `within` leaves after the demand.
    ///
    /// Under `and` or `or`, the jitter is that of the part that adds more, among those that have not
    /// stopped. Under `then`, it is that of the part in use. `on_retry`, observers and
    /// [`Step::previous`](crate::schedule::Step::previous) see the wait with the addition.
    ///
    /// If the demand would reach the deadline, pass the schedule's `within` or never end, the chain fails
    /// at once and the error's [`retry_after`](crate::Error::retry_after) has it.
    RetryAfter(Duration),
    /// Retry after exactly this long, with no jitter, even if the schedule's wait is longer.
    ///
    /// It uses up one of the schedule's retries, and fails at once where `RetryAfter` would. If an
    /// open circuit, a guard or another attempt of a hedge demands longer, the wait is exactly that.
    RetryExactly(Duration),
    /// Like `Pass`, for a failure that this filter does not retry although the server has demanded
    /// a wait, such as a write's. The demand still holds for the rate limiters and for any retry.
    NotBefore(Duration),
}

impl Verdict {
    /// Notes a server's demand for the guards. An endpoint's holds for that endpoint only, and the
    /// wait after a refusal or a timeout has come from no server.
    pub(crate) fn note_demand<E>(self, error: &mut Error<E>, state: &mut PollState) {
        let (Self::RetryAfter(wait) | Self::RetryExactly(wait) | Self::NotBefore(wait)) = self
        else {
            return;
        };
        if error.setback().is_none() && matches!(error.cause, Cause::Failed) {
            state.demanded = state.demanded.max(Span::of(wait));
        }
        if let Self::NotBefore(_) = self {
            error.retry_after = match error.setback() {
                Some(setback) => setback.pause(Some(wait)),
                None => error.retry_after.max(Some(wait)),
            };
        }
    }
}

impl From<bool> for Verdict {
    #[inline]
    fn from(retry: bool) -> Self {
        if retry { Self::Retry } else { Self::Pass }
    }
}
