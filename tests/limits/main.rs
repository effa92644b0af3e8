//! Bulkheads, rate limiters and guards of a user's own, alone and in chains.

mod adaptive;
mod adaptive_healthy;
mod adaptive_steps;
mod both;
mod bulkhead;
mod chains;
mod deadlines;
mod own_guard;
mod rate;
mod support;
mod threads;
mod together;
#[path = "../../examples/overload/workload.rs"]
mod workload;
