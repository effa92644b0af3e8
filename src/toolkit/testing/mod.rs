//! Prove what a chain does, on tokio's paused clock. Needs the feature `test-util`.
//!
//! | To | Use |
//! |---|---|
//! | Stand in for the operation or add faults to it, and see when it was started and dropped | [`Script`] |
//! | Check the results and times of one run | [`Verifier`] |
//! | Check a bound against every order of answers and all jitter | [`Explorer`] |
//! | See whether a service recovers under a crowd of calls | [`simulation`] |
//! | Make jitter repeat | [`seed`], [`replay`] |
//! | Test a filter without a chain | [`ErrorBuilder`] |
//! | Draw a run | [`Timeline`] |
//! | Use real sockets on the paused clock | [`hold_clock`] |
//!
//! Except for a simulation, run tests with `#[tokio::test(start_paused = true)]`. Times are then
//! exact in whole milliseconds, and waiting takes no real time.

mod clock;
mod drawing;
mod error;
mod explore;
mod hold;
mod jitter;
mod script;
pub mod simulation;
mod timeline;
mod verifier;
mod wake_flag;
mod watchdog;

pub use error::ErrorBuilder;
pub use explore::{Counterexample, ExploreError, Explorer, Report, Run, around};
pub use hold::{HoldClock, hold_clock};
pub use jitter::{Replay, replay, seed};
pub use script::{AttemptRecord, Fate, Script, ScriptCall, ScriptConnect, ScriptStream};
pub use timeline::Timeline;
pub use verifier::Verifier;

/// `1 attempt`, `2 attempts`.
fn counted(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
