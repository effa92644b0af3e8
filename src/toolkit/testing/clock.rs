//! Tokio's clock, and how long the kit waits on it.

use std::time::Duration;

use tokio::{
    runtime::Handle,
    task::coop::{Unconstrained, unconstrained},
    time::{Instant, Sleep, sleep_until},
};

/// The resolution of tokio's timer.
pub(super) const TICK: Duration = crate::base::Span::TIMER_TICK.duration();
/// The longest virtual time that the kit waits, well within what an `Instant` can hold.
const MAX_VIRTUAL_LIMIT: Duration = Duration::from_secs(29 * 365 * 86_400);
const DEFAULT_VIRTUAL_LIMIT: Duration = Duration::from_secs(86_400);
pub(super) const DEFAULT_REAL_LIMIT: Duration = Duration::from_secs(10);

/// The limit that was set, or else a default with room for the times that the test `named`.
pub(super) fn virtual_limit(set: Option<Duration>, named: Duration) -> Duration {
    set.unwrap_or(DEFAULT_VIRTUAL_LIMIT.saturating_add(named)).min(MAX_VIRTUAL_LIMIT)
}

/// Completes at `time`, also if the subject uses up the cooperative budget in every poll.
pub(super) fn timer(time: Instant) -> Unconstrained<Sleep> {
    unconstrained(sleep_until(time))
}

/// What is wrong with the clock, if anything.
pub(super) fn misuse(wanted_paused: bool) -> Option<&'static str> {
    Some(if Handle::try_current().is_err() {
        "it is not inside a tokio runtime; use `#[tokio::test(start_paused = true)]`"
    } else if is_paused() == wanted_paused {
        return None;
    } else if wanted_paused {
        "the clock is not paused; use `#[tokio::test(start_paused = true)]`"
    } else {
        "`real_time()` needs a running clock, but the clock is paused"
    })
}

/// Whether tokio's clock stands still while the system's moves.
///
/// Waiting for the system's clock to tick makes the answer certain, however coarse that clock is.
fn is_paused() -> bool {
    let before = Instant::now();
    let real = std::time::Instant::now();
    while std::time::Instant::now() == real {
        std::hint::spin_loop();
    }
    Instant::now() == before
}
