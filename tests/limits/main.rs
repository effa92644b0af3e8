//! Bulkheads, rate limiters and guards of a user's own, alone and in chains.

mod adaptive;
mod adaptive_healthy;
mod adaptive_steps;
mod both;
mod bulkhead;
mod chains;
mod costs;
mod deadlines;
mod keyed;
mod late_starts;
mod new_settings;
mod own_guard;
mod pauses;
mod quota;
mod rate;
mod support;
mod threads;
mod together;
mod two_quotas;
#[path = "../../examples/overload/workload.rs"]
mod workload;
