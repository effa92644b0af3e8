//! The operators. Their docs and examples are on the methods of [`Chain`](crate::Chain).

mod as_attempt;
mod budget_account;
mod cancel_on;
mod circuit_breaker;
mod claimed;
mod classified_bulkhead;
mod concurrent;
mod connection_events;
mod failover;
mod fallback;
mod flatten_errors;
mod guard;
mod hedge;
mod hook;
mod map_failure;
mod maybe_shared;
mod observe;
mod propagate_deadline;
mod repair_cursor;
mod repeat;
mod reset;
mod retry;
mod retry_until;
mod schedule_state;
pub(crate) mod source;
mod stop_on;
mod timeout;
mod timeout_connect;
mod timeout_each;
mod timeout_each_from;
mod timeout_first;
mod timeout_total;
mod transform;
mod with_summary;

pub use connection_events::ConnectionEvent;
pub use retry::Verdict;
pub use transform::{Action, Alarm, Transform};
pub use with_summary::CallSummary;
pub(crate) use {
    as_attempt::*,
    budget_account::*,
    cancel_on::*,
    circuit_breaker::*,
    claimed::*,
    classified_bulkhead::*,
    concurrent::*,
    connection_events::{AsText, ConnectionEvents},
    failover::*,
    fallback::*,
    flatten_errors::*,
    guard::*,
    hedge::*,
    hook::*,
    map_failure::*,
    observe::*,
    propagate_deadline::*,
    repair_cursor::*,
    repeat::*,
    reset::*,
    retry::*,
    retry_until::*,
    stop_on::*,
    timeout::expire,
    timeout_connect::*,
    timeout_each::*,
    timeout_each_from::*,
    timeout_first::*,
    timeout_total::*,
    transform::*,
    with_summary::WithSummary,
};
