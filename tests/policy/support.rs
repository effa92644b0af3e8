use std::time::Duration;

use persevere::{
    breaker::{CircuitBreaker, Trip},
    testing::Script,
};

pub type Calls = Script<&'static str, u16>;

pub const ZERO: Duration = Duration::ZERO;

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

/// A callee that answers 503 at once, every time.
pub fn down() -> Calls {
    Script::new().fail_after(ZERO, 503)
}

pub fn breaker(failures: u32, open_for: Duration) -> CircuitBreaker {
    CircuitBreaker::builder(Trip::consecutive(failures)).name("db").open_for(open_for).build()
}
