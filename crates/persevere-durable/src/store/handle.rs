use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::backend::Backend;
use super::wakeups::Wakeups;
use crate::ManualClock;
use crate::time::Time;

const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

/// A database that holds queues. Clones are cheap and share their connections.
///
#[cfg_attr(feature = "sqlite", doc = "```")]
#[cfg_attr(not(feature = "sqlite"), doc = "```ignore")]
/// # #[tokio::main] async fn main() -> Result<(), persevere_durable::Error> {
/// use persevere_durable::Store;
///
/// let store = Store::open(":memory:").await?; // or "jobs.db", or "postgres://localhost/app"
/// let greetings = store.queue::<String>("greetings")?;
/// greetings.enqueue(&"hello".to_owned()).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Store {
    pub(super) backend: Arc<Backend>,
    pub(crate) clock: Option<ManualClock>,
}

impl Store {
    pub(super) fn new(backend: Backend) -> Self {
        Self { backend: Arc::new(backend), clock: None }
    }

    /// The same store, with all its times taken from `clock` rather than from the database.
    #[must_use]
    pub fn with_clock(&self, clock: &ManualClock) -> Self {
        Self { clock: Some(clock.clone()), ..self.clone() }
    }

    pub(crate) fn manual_now(&self) -> Option<Time> {
        self.clock.as_ref().map(ManualClock::time)
    }

    /// The wakeups that all handles to the queue `name` share.
    pub(crate) fn wakeups(&self, name: &str) -> Arc<Wakeups> {
        self.backend.wakeups.get(name)
    }

    /// Closes the connections, also those of a pool that you passed in, once they are idle.
    ///
    /// Stop the schedulers first. This waits for at most 10 seconds, and a connection that is still
    /// in use by then is closed when it is returned. Dropping a store without closing it loses
    /// nothing.
    pub async fn close(&self) {
        self.backend.keep_alive.lock().await.take();
        let close = async {
            self.backend.readers.close().await;
            self.backend.writers.close().await;
        };
        if tokio::time::timeout(CLOSE_TIMEOUT, close).await.is_err() {
            tracing::warn!("the store is closed, but some of its connections are still in use");
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("database", &self.backend.dialect.name)
            .field("clock", &self.clock)
            .finish_non_exhaustive()
    }
}
