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

/// Runs `test` on the paused clock. If a deadline that it relies on never fires, it fails.
#[tokio::main(flavor = "current_thread", start_paused = true)]
pub async fn within_a_month(test: impl Future<Output = ()>) {
    tokio::time::timeout(secs(30 * 86_400), test).await.expect("the test would wait for ever");
}
