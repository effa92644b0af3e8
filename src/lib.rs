//! Timeouts and retries for any future or stream.
#![forbid(unsafe_code)]

pub mod breaker;
pub mod budget;
mod error;
pub mod schedule;
mod sync;
mod time;
mod window;

pub use budget::RetryBudget;
