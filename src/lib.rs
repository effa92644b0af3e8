//! Timeouts and retries for any future or stream, in the nested style of Project Reactor.
//!
//! An operator applies to everything written above it, so the place of each deadline is plain to see,
//! and the compiler refuses one in the wrong place.
//!
//! ```
//! use persevere::{prelude::*, schedule::fixed};
//! use std::time::Duration;
//!
//! # async fn get_value() -> Result<&'static str, u16> { Ok("ok") }
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), persevere::Error<u16>> {
//! let body = defer(|| get_value())
//!     .timeout_each(Duration::from_millis(500))
//!     .retry_when(
//!         |error| error.failed_with(|&status| status == 503),
//!         fixed(Duration::from_millis(200)).retries(2),
//!     )
//!     .timeout_total(Duration::from_secs(2))
//!     .await?;
//! # assert_eq!(body, "ok"); Ok(()) }
//! ```
//!
//! The [`manual`] has a page for each topic.
//!
//! # Which one do I want?
//!
//! | To | Write |
//! |---|---|
//! | Make something retryable | [`defer`], [`defer_with`], [`defer_mut`]; for streams [`defer_stream`], [`defer_connect`], [`resume_stream`], [`reuse_stream`] |
//! | Limit one attempt, or the wait for one item | [`timeout_each`](Chain::timeout_each), [`timeout_each_from`](Chain::timeout_each_from) |
//! | Limit a stream's connecting, or its first item | [`timeout_connect`](Chain::timeout_connect), [`timeout_first`](Chain::timeout_first) |
//! | Limit the whole | [`timeout_total`](Chain::timeout_total), [`timeout_total_at`](Chain::timeout_total_at) |
//! | Bound the calls inside an attempt too | [`propagate_deadline`](Chain::propagate_deadline) |
//! | Try again after an error | [`retry_when`](Chain::retry_when), with a [`schedule`] |
//! | Try again after an unwanted value | [`retry_until`](Chain::retry_until), or [`check`](Chain::check) to make it a failure |
//! | Refresh a token or roll back between attempts | [`before_retry`](Chain::before_retry) |
//! | End a retry's wait early | [`wake_on`](Chain::wake_on) |
//! | Run again after a success | [`repeat`](Chain::repeat), at a [`fixed_rate`](Chain::fixed_rate) or [after a failure too](Chain::continue_when) |
//! | Change or drop values between operators | [`map_value`](Chain::map_value), [`filter_value`](Chain::filter_value), or a [`transform`](Chain::transform) of my own |
//! | Gather items, or thin them out | [`batch`](Chain::batch), [`debounce`](Chain::debounce), [`sample`](Chain::sample) |
//! | Make a call for each item, several at once | [`map_concurrent`](Chain::map_concurrent), [`map_concurrent_scoped`](Chain::map_concurrent_scoped) |
//! | Cut tail latency | [`hedge`](Chain::hedge) |
//! | Go to a standby when a server is down | [`failover`](Chain::failover) |
//! | Answer something else | [`fallback`](Chain::fallback), [`fallback_stream`](Chain::fallback_stream) |
//! | Hear of silence and reconnects among the items | [`heartbeat`](Chain::heartbeat), [`connection_events`](Chain::connection_events) |
//! | Spare a callee that is down | [`circuit_breaker`](Chain::circuit_breaker), [`budget`](Chain::budget) |
//! | Limit the load on a callee | [`bulkhead`](Chain::bulkhead), [`rate_limit`](Chain::rate_limit), or a [`guard`](Chain::guard) of my own |
//! | Stop on shutdown | [`cancel_on`](Chain::cancel_on), [`stop_on`](Chain::stop_on) |
//! | Nest one retry in another | [`as_attempt`](Chain::as_attempt), [`flatten_errors`](Chain::flatten_errors) |
//! | Share one policy between many calls | [`Policy`] |
//! | Log or count | [`on_retry`](Chain::on_retry), [`with_summary`](Chain::with_summary), [`observe`](Chain::observe) |
//! | Get my own error type back | [`Error::into_inner`], [`Error::into_inner_with`], [`Error::into_failure`] |
#![forbid(unsafe_code)]

mod base;
mod chain;
#[expect(missing_debug_implementations, reason = "users can neither name nor hold these types")]
mod engine;
pub mod manual;
#[expect(missing_debug_implementations, reason = "users can neither name nor hold these types")]
mod ops;
mod primitives;
mod toolkit;

pub use base::{Error, ErrorKind, Interrupted, Refusal, StopReason, TimeoutKind};
pub use budget::RetryBudget;
pub use chain::{
    Chain, PersevereExt, PersevereFnExt, defer, defer_connect, defer_mut, defer_stream, defer_with,
    resume_stream, reuse_stream, with_attempt,
};
pub use failover::{Endpoint, Endpoints};
pub use guard::{Bulkhead, Bulkheads, Cost, Guard, RateLimiter, RateLimiters};
pub use ops::{
    CallSummary, ConnectionEvent, Verdict,
    source::{AlwaysOk, Attempt, Lent, PlainValue, Resubscribe},
};
pub use policy::Policy;
pub use primitives::{breaker, budget, deadline, delivery, guard, observe, schedule};
use primitives::{failover, registry};
pub use toolkit::*;

/// The extension traits, the `defer` family and [`Schedule`](schedule::Schedule).
pub mod prelude {
    #[doc(no_inline)]
    pub use crate::{
        PersevereExt, PersevereFnExt, defer, defer_connect, defer_mut, defer_stream, defer_with,
        resume_stream, reuse_stream, schedule::Schedule, with_attempt,
    };
}

/// Names for the operators of a chain, to write functions that take or return one, and
/// [`Transform`](op::Transform), to write an operator.
///
/// The other traits are sealed: they can be used as bounds, but not implemented.
///
/// ```
/// use persevere::{Chain, op::*, prelude::*, schedule::exponential};
/// use std::time::Duration;
///
/// fn shared_policy<T, E>(
///     call: Chain<impl FutureOp<T, E> + Restart + NoTotal + SingleAttempt, T, E>,
/// ) -> Chain<impl FutureOp<T, E>, T, E> {
///     call.timeout_each(Duration::from_secs(1))
///         .retry_when(|error| error.is_timeout(), exponential(Duration::from_millis(100)))
///         .timeout_total(Duration::from_secs(10))
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// assert_eq!(shared_policy(defer(|| async { "ok" })).await, Ok("ok"));
/// # }
/// ```
pub mod op {
    pub use crate::{
        engine::{Fork, FutureOp, Many, NoTotal, One, Restart, SingleAttempt, StreamOp},
        ops::{
            Action, Alarm, Transform,
            source::{Connects, IntoResult},
        },
    };
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
