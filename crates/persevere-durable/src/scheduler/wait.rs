//! Waits that may last for ever.

use std::future::pending;
use std::time::Duration;

use tokio::sync::watch;

/// Waits for a new value. It never completes if there is no sender or no channel.
pub(super) async fn changed<V>(receiver: Option<&mut watch::Receiver<V>>) {
    if let Some(receiver) = receiver
        && receiver.changed().await.is_ok()
    {
        return;
    }
    pending().await
}

/// Sleeps, but for ever if it is for more than a year. Before tokio 1.54, a timer that far away can
/// hold up the others.
pub(super) async fn sleep(duration: Duration) {
    if duration > Duration::from_hours(365 * 24) {
        return pending().await;
    }
    tokio::time::sleep(duration).await
}
