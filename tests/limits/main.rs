//! Bulkheads, rate limiters and guards of a user's own, alone and in chains.

mod adaptive;
mod adaptive_steps;
mod bulkhead;
mod chains;
mod own_guard;
mod rate;
mod support;
mod threads;
mod together;
