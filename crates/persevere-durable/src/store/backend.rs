//! What the clones of a store share: its connections, and what it has learnt about them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::sync::Mutex;

use super::dialect::{Dialect, Fault};
use super::driver::Driver;
use super::pool::{ConnectionPool, PooledConnection};
use super::server_clock::ServerClock;
use super::wakeups::WakeupsByQueue;
use crate::error::{Error, Result};

pub(super) struct Backend {
    pub dialect: &'static Dialect,
    pub readers: Arc<dyn ConnectionPool>,
    pub writers: Arc<dyn ConnectionPool>,
    /// SQLite waits for its write lock by sleeping, which is unfair, so writers take this lock
    /// first.
    pub write_lock: Mutex<()>,
    /// Whether the writers are known to wait only a few seconds for a lock, unasked.
    pub short_lock_waits: bool,
    /// Whether each transaction may reach another session of the server, as behind pgbouncer.
    pub behind_pooler: AtomicBool,
    /// Until then, a refusal to connect most likely means a wrong address or password.
    pub has_opened: AtomicBool,
    pub server_clock: ServerClock,
    pub keep_alive: Mutex<Option<Box<dyn Driver>>>,
    pub wakeups: WakeupsByQueue,
}

impl Backend {
    pub fn new(dialect: &'static Dialect, pool: Arc<dyn ConnectionPool>) -> Self {
        Self {
            dialect,
            readers: pool.clone(),
            writers: pool,
            write_lock: Mutex::default(),
            short_lock_waits: false,
            behind_pooler: AtomicBool::new(!dialect.embedded),
            has_opened: AtomicBool::new(false),
            server_clock: ServerClock::default(),
            keep_alive: Mutex::default(),
            wakeups: WakeupsByQueue::default(),
        }
    }

    pub async fn acquire(&self, pool: &dyn ConnectionPool) -> Result<Box<dyn PooledConnection>> {
        pool.acquire().await.map_err(|error| match error {
            sqlx::Error::PoolClosed => self.dialect.refused(error),
            _ if self.has_opened.load(Relaxed) => self.dialect.unavailable(error),
            _ => self.dialect.error_on_opening(error),
        })
    }

    /// Says whether a statement that failed is worth another try.
    pub fn error(&self, error: sqlx::Error) -> Error {
        match self.dialect.fault(&error) {
            Fault::WrongSession => {
                self.behind_pooler.store(true, Relaxed);
                self.dialect.unavailable(error)
            }
            Fault::NoAccess if self.has_opened.load(Relaxed) => self.dialect.unavailable(error),
            _ => self.dialect.error_on_opening(error),
        }
    }
}
