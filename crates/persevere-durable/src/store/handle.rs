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
///
/// # Time limits
///
/// A call on a [`Queue`](crate::Queue) has 30 seconds, with all its tries, and one statement has at
/// most 15, so [`counts`](crate::Queue::counts) can fail on a very large table. A connection that
/// has not answered for 15 seconds is closed, and the call goes on over another. A worker waits
/// only a sixth of its lease at first, but at least a second, so that it can still renew the lease.
///
/// PostgreSQL ends a statement before the client gives up on it, because each transaction sets
/// `lock_timeout`, `statement_timeout` and `idle_in_transaction_session_timeout` for itself. The
/// other queries of your own pool are not affected.
///
/// However long a table stays locked, a scheduler has at most two statements waiting for it, and no
/// waiting job loses an attempt. A running job's lease cannot be renewed meanwhile, so a lock that
/// outlasts the lease costs that job its attempt.
///
/// # Connections
///
/// A store finds out by itself whether a connection pooler, such as pgbouncer in transaction mode,
/// stands before the server. It then prepares each statement anew inside a transaction, which takes
/// more round trips.
///
/// If a connection of your own pool was left in a transaction, or SQLite opened one read-only, a
/// call closes it and goes on over another, up to four times.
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
