use std::panic::{AssertUnwindSafe, catch_unwind};
pub use std::{cell::Cell, cell::RefCell, time::Duration};

pub use persevere::testing::simulation::*;
pub use persevere::{Policy, prelude::*, schedule::*};
pub use tokio::time::sleep;

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// A run in which each call is one request.
pub fn plain(load: Load, length: Duration, server: &Server) -> Report {
    Simulation::new(load, length).run(async |_| server.call().await)
}

/// When each call began, in milliseconds.
pub fn starts(report: &Report) -> Vec<u128> {
    report.calls().iter().map(|call| call.start.as_millis()).collect()
}

/// When each call ended, in milliseconds.
pub fn ends(report: &Report) -> Vec<u128> {
    report.calls().iter().map(|call| (call.start + call.elapsed).as_millis()).collect()
}

#[track_caller]
pub fn panic_message<T>(action: impl FnOnce() -> T) -> String {
    let panic = catch_unwind(AssertUnwindSafe(action)).err().expect("it should have panicked");
    let text = panic.downcast_ref::<&str>().map(|text| text.to_string());
    text.unwrap_or_else(|| *panic.downcast().unwrap())
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64, share: f64) {
    assert!((found / expected - 1.0).abs() <= share, "{found} is not within {share} of {expected}");
}
