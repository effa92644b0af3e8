//! Timeouts and retries for any future or stream.
#![forbid(unsafe_code)]

pub mod schedule;
mod time;
