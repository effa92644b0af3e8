//! Questions about tokio's clock.

use std::time::Duration;

use tokio::time::Instant;

/// The longest virtual time that the kit waits: tokio turns a longer sleep into about this one.
pub(super) const LONGEST: Duration = Duration::from_secs(29 * 365 * 86_400);
/// The resolution of tokio's timer.
pub(super) const TICK: Duration = crate::time::Span::TIMER_TICK.duration();

/// Whether tokio's clock stands still while the system's moves.
///
/// Waiting for the system's clock to tick makes the answer certain, however coarse that clock is.
pub(super) fn is_paused() -> bool {
    let before = Instant::now();
    let real = std::time::Instant::now();
    while std::time::Instant::now() == real {
        std::hint::spin_loop();
    }
    Instant::now() == before
}
