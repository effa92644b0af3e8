//! Prove what a chain does, on tokio's paused clock. Needs the feature `test-util`.

mod clock;
mod script;
mod verifier;
mod watchdog;

pub use script::{AttemptRecord, Fate, Script, ScriptCall, ScriptStream};
pub use verifier::Verifier;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Tests panic by design, and what was recorded until then is still true.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
