//! Prove what a chain does, on tokio's paused clock. Needs the feature `test-util`.
//!
//! | To | Use |
//! |---|---|
//! | Stand in for the operation, and see when it was started and dropped | [`Script`] |
//! | Check the results and times of one run | [`Verifier`] |
//! | Check a bound against every order of answers | [`Explorer`] |
//! | Draw a run | [`Timeline`] |
//! | Use real sockets on the paused clock | [`hold_clock`] |
//!
//! Run tests with `#[tokio::test(start_paused = true)]`. Times are then exact in whole
//! milliseconds, and waiting takes no real time.

mod clock;
mod explore;
mod hold;
mod script;
mod timeline;
mod verifier;
mod watchdog;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use explore::{Counterexample, ExploreError, Explorer, Report, Run, around};
pub use hold::{HoldClock, hold_clock};
pub use script::{AttemptRecord, Fate, Script, ScriptCall, ScriptStream};
pub use timeline::Timeline;
pub use verifier::Verifier;

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
struct Manual;

/// Tests panic by design, and what was recorded until then is still true.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `1 attempt`, `2 attempts`.
fn counted(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// At most `most` characters, the last of which is `…` if any are left out.
fn shortened(text: &str, most: usize) -> String {
    match text.chars().nth(most) {
        Some(_) => text.chars().take(most - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}
