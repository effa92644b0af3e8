//! The operators. Their docs and examples are on the methods of [`Chain`](crate::Chain).

mod as_attempt;
mod cancel_on;
mod check;
mod circuit_breaker;
mod fallback;
mod flatten_errors;
mod hedge;
mod map_failure;
mod maybe_shared;
mod observe;
mod repeat;
mod retry;
mod schedule_state;
pub(crate) mod source;
mod timeout;
mod timeout_each;
mod timeout_total;

pub(crate) use as_attempt::AsAttempt;
pub(crate) use cancel_on::CancelOn;
pub(crate) use check::Check;
pub(crate) use circuit_breaker::{AllFailures, Breaker};
pub(crate) use fallback::Fallback;
pub(crate) use flatten_errors::FlattenErrors;
pub(crate) use hedge::Hedge;
pub(crate) use map_failure::MapFailure;
pub(crate) use observe::Observe;
pub(crate) use repeat::Repeat;
pub use retry::Verdict;
pub(crate) use retry::{
    GiveUpEarly, OnRetry, ResetAfter, ResetOnItem, Retry, Rule, Rules, Settings,
};
pub(crate) use timeout_each::TimeoutEach;
pub(crate) use timeout_total::TimeoutTotal;
