//! Chains on the paused clock, one module for each operator or topic.

mod allocations;
mod as_attempt;
mod blocking;
mod cancel_on;
mod cooperation;
mod defer;
mod defer_mut;
mod errors;
mod failures;
mod fallback;
mod hedge;
mod large_futures;
mod observe;
mod reactor_traces;
mod repeat;
mod reset;
mod resubscribe;
mod resume_stream;
mod retry_when;
mod spinning;
mod support;
mod ties;
mod timeout_each;
mod timeout_total;
mod verdict;
mod wakers;
