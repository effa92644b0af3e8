//! What is simulated: how many clients, for how long, and with which defences.

use std::time::Duration;

pub const CLIENTS: u64 = 1000;
pub const RUN: Duration = Duration::from_secs(60);

/// Each keeps the defences of the one before it.
#[derive(Clone, Copy, Debug)]
pub enum Defence {
    Plain,
    Jitter,
    Budget,
    Breaker,
}
