//! All the SQL. The statements are written once, over a [`Dialect`].

mod batch;
mod call;
mod changes;
mod insert;
mod inspect;
mod jobs;
mod leases;
mod migrate;
mod notices;
mod pool;
#[cfg(feature = "postgres")]
mod postgres;
mod purge;
mod replay;
mod session;
#[cfg(feature = "postgres")]
mod spare;
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::{Mutex, watch};

pub(crate) use self::call::{CallTimeout, Try};
use self::insert::ServerClock;
pub(crate) use self::insert::{Due, NewRow};
pub(crate) use self::inspect::Survey;
pub(crate) use self::jobs::read_state;
pub(crate) use self::leases::{Claim, LeaseKey, Order, Table};
pub(crate) use self::notices::read_notice;
use self::pool::ConnectionPool;
pub(crate) use self::replay::ReplayCursor;
pub(crate) use self::session::Session;
use self::sql::Dialect;
pub(crate) use self::sql::Driver;
use crate::ManualClock;
use crate::error::{Error, Result};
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
    backend: Arc<Backend>,
    pub(crate) clock: Option<ManualClock>,
}

struct Backend {
    dialect: &'static Dialect,
    readers: Box<dyn ConnectionPool>,
    writers: Box<dyn ConnectionPool>,
    /// SQLite waits for its write lock by sleeping, which is unfair, so writers take this lock
    /// first.
    write_lock: Mutex<()>,
    /// Whether the writers are known to wait only a few seconds for a lock, unasked.
    short_lock_waits: bool,
    server_clock: ServerClock,
    keep_alive: Mutex<Option<Box<dyn Driver>>>,
    wakeups: std::sync::Mutex<HashMap<String, Weak<Wakeups>>>,
}

/// Wakes this process's schedulers of one queue before their next poll when there is new work.
#[derive(Default)]
pub(crate) struct Wakeups {
    pub jobs: watch::Sender<()>,
    pub notices: watch::Sender<()>,
    /// A job has been cancelled, perhaps one that is running.
    pub cancellations: watch::Sender<()>,
}

impl Backend {
    fn new(
        dialect: &'static Dialect,
        readers: impl ConnectionPool + 'static,
        writers: impl ConnectionPool + 'static,
    ) -> Self {
        Self {
            dialect,
            readers: Box::new(readers),
            writers: Box::new(writers),
            write_lock: Mutex::default(),
            short_lock_waits: false,
            server_clock: ServerClock::default(),
            keep_alive: Mutex::default(),
            wakeups: Default::default(),
        }
    }
}

impl Store {
    /// Opens a database and brings its tables up to date. Many instances may do so at once.
    /// A migration from an older format may take up to 10 minutes.
    ///
    /// | `location` | Database | Feature |
    /// |---|---|---|
    /// | `jobs.db`, `sqlite://jobs.db` | a SQLite file, created if it is missing | `sqlite` |
    /// | `:memory:` | SQLite in memory, for tests | `sqlite` |
    /// | `postgres://..`, `postgresql://..` | a PostgreSQL server | `postgres` |
    ///
    /// # Errors
    /// [`NewerFormat`](crate::ErrorKind::NewerFormat) if a newer version has migrated the
    /// database, [`Invalid`](crate::ErrorKind::Invalid) if the location is empty or needs a feature
    /// that is off, and the database's own error if it cannot be reached or refuses.
    pub async fn open(location: impl AsRef<Path>) -> Result<Self> {
        let path = location.as_ref();
        let path = path.to_str().map_or(path, |text| Path::new(text.trim()));
        let text = path.to_str().unwrap_or("?");
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        #[cfg(not(all(feature = "sqlite", feature = "postgres")))]
        let needs = |feature| {
            Err(Error::invalid(format!("this database needs the crate's feature `{feature}`")))
        };
        match &*scheme.to_ascii_lowercase() {
            _ if text.is_empty() => Err(Error::invalid("the database's location is empty")),
            // This would otherwise become the name of a SQLite file.
            _ if text
                .split(' ')
                .any(|word| word.starts_with("host=") || word.starts_with("dbname=")) =>
            {
                Err(Error::invalid("write PostgreSQL's settings as a URL: postgres://user@host/db"))
            }
            #[cfg(feature = "postgres")]
            "postgres" | "postgresql" => postgres::open_url(rest).await,
            #[cfg(not(feature = "postgres"))]
            "postgres" | "postgresql" => needs("postgres"),
            #[cfg(feature = "sqlite")]
            "sqlite" => sqlite::open_url(rest).await,
            // Say only the scheme, because the rest may hold a password.
            scheme if scheme != "sqlite" && rest.contains("//") => {
                Err(Error::invalid(format!("{scheme:?} is neither \"sqlite\" nor \"postgres\"")))
            }
            #[cfg(feature = "sqlite")]
            _ if text == ":memory:" => sqlite::open_url(text).await,
            #[cfg(feature = "sqlite")]
            _ => sqlite::open_path(path).await,
            #[cfg(not(feature = "sqlite"))]
            _ => needs("sqlite"),
        }
    }

    fn new(backend: Backend) -> Self {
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
        let mut all = self.backend.wakeups.lock().unwrap_or_else(PoisonError::into_inner);
        all.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            if all.len() == all.capacity() {
                all.retain(|_, wakeups| wakeups.strong_count() > 0);
            }
            let wakeups = Arc::default();
            all.insert(name.to_owned(), Arc::downgrade(&wakeups));
            wakeups
        })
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
