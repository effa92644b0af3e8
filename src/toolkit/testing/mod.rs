//! Prove what a chain does, on tokio's paused clock. Needs the feature `test-util`.
//!
//! | To | Use |
//! |---|---|
//! | Stand in for the operation, and see when it was started and dropped | [`Script`] |
//! | Check the results and times of one run | [`Verifier`] |
//! | Check a bound against every order of answers | [`Explorer`] |
//! | Test a filter without a chain | [`ErrorBuilder`] |
//! | Draw a run | [`Timeline`] |
//! | Use real sockets on the paused clock | [`hold_clock`] |
//!
//! Run tests with `#[tokio::test(start_paused = true)]`. Times are then exact in whole
//! milliseconds, and waiting takes no real time.
//!
//! ```
//! # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
//! # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! use persevere::testing::{Script, Verifier};
//!
//! let script = Script::new().fail_after(secs(1), 503).succeed_after(secs(1), "ok");
//! let chain = defer(|| script.call()).retry_when(|_| true, fixed(secs(60)));
//!
//! Verifier::future(chain).expect_ok("ok").expect_elapsed(secs(62)).verify().await;
//! # }
//! ```

mod clock;
mod error;
mod explore;
mod hold;
mod script;
mod timeline;
mod verifier;
mod watchdog;

pub use error::ErrorBuilder;
pub use explore::{Counterexample, ExploreError, Explorer, Report, Run, around};
pub use hold::{HoldClock, hold_clock};
pub use script::{AttemptRecord, Fate, Script, ScriptCall, ScriptConnect, ScriptStream};
pub use timeline::Timeline;
pub use verifier::Verifier;

/// `1 attempt`, `2 attempts`.
fn counted(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
