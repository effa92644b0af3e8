use std::path::Path;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, Executor, Sqlite, SqliteConnection, SqlitePool,
};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::pool::{ConnectionPool, PooledConnection};
use super::sql::{self, Arg, Dialect, Driver, Row};
use super::{Backend, Store};
use crate::error::{Error, ErrorKind, Result};

static DIALECT: Dialect = Dialect {
    name: "SQLite",
    embedded: true,
    now: "COALESCE($1, CAST(round(unixepoch('subsec') * 1000) AS INTEGER))",
    // A plain BEGIN that goes on to write fails at once if another connection has written since.
    begin: |_| "BEGIN IMMEDIATE".to_owned(),
    server_now: "NULL",
    limited_insert: None,
    skip_locked: "",
    is_picked: "seq IN (SELECT picked_seq FROM picked)",
    joins_picked: "seq = picked_seq",
    // The offset keeps SQLite from writing `value` out again for each column that reads it.
    json_rows: "(SELECT value FROM json_each($2) LIMIT -1 OFFSET 0)",
    find_migrations: "SELECT 1 FROM sqlite_schema WHERE name = 'persevere_migrations'",
    lock_migration: None,
    migrations: &[
        include_str!("../../migrations/sqlite/0001.sql"),
        include_str!("../../migrations/sqlite/0002.sql"),
    ],
    is_transient,
};

fn is_transient(code: &str) -> bool {
    const BUSY: u8 = 5;
    const LOCKED: u8 = 6;
    const IO_ERROR: u8 = 10;
    const FULL: u8 = 13;
    const LOCKING_PROTOCOL: u8 = 15;
    // The low byte of an extended code is its primary code.
    code.parse::<u32>()
        .is_ok_and(|code| matches!(code as u8, BUSY | LOCKED | IO_ERROR | FULL | LOCKING_PROTOCOL))
}

impl Driver for SqliteConnection {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn fetch<'a>(
        &'a mut self,
        sql: String,
        args: &'a [Arg<'a>],
    ) -> BoxFuture<'a, sqlx::Result<Vec<Row>>> {
        // SQLite compiles a statement anew on every call if its planner has peeked at an argument.
        // A unary plus hides the argument and changes no value.
        sql::fetch::<Sqlite>(self, sql.replace('$', "+$"), args).boxed()
    }

    fn script(&mut self, sql: String) -> BoxFuture<'_, sqlx::Result<()>> {
        self.execute(AssertSqlSafe(sql)).map_ok(drop).boxed()
    }
}

/// One connection for all writes. It keeps its page cache, which a write through any other would
/// empty, and avoids the round trip to its thread that a pool makes on each release.
struct Writer {
    options: SqliteConnectOptions,
    /// Says whether the store has been closed.
    readers: SqlitePool,
    connection: Arc<Mutex<Option<SqliteConnection>>>,
}

impl ConnectionPool for Writer {
    fn acquire(&self) -> BoxFuture<'_, sqlx::Result<Box<dyn PooledConnection>>> {
        Box::pin(async {
            let mut slot = self.connection.clone().lock_owned().await;
            if self.readers.is_closed() {
                return Err(sqlx::Error::PoolClosed);
            }
            let connection = match slot.take() {
                Some(connection) => connection,
                None => self.options.connect().await?,
            };
            *slot = Some(connection);
            Ok(Box::new(slot) as _)
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Some(connection) = self.connection.lock().await.take() {
                // All is committed, so a failure to close loses nothing.
                connection.close().await.ok();
            }
        })
    }
}

impl PooledConnection for OwnedMutexGuard<Option<SqliteConnection>> {
    fn driver(&mut self) -> &mut dyn Driver {
        self.as_mut().expect("a connection is discarded only as its session ends")
    }

    fn discard(&mut self) {
        self.take();
    }
}

impl Store {
    /// Keeps jobs in the SQLite database behind your own pool, and migrates it.
    ///
    /// The pool's settings stay as they are. Turn on WAL, and keep `synchronous=FULL`. Keep the
    /// busy timeout under 15 seconds, because a connection that is given up waits all of it.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub async fn from_sqlite_pool(pool: SqlitePool) -> Result<Self> {
        let store = Self::new(Backend::new(&DIALECT, pool.clone(), pool));
        store.migrate().await?;
        Ok(store)
    }
}

pub(super) async fn open_path(path: &Path) -> Result<Store> {
    let context = format!("cannot open {}", path.display());
    open(SqliteConnectOptions::new().filename(path)).await.map_err(|error| error.context(context))
}

pub(super) async fn open_url(rest: &str) -> Result<Store> {
    let url = format!("sqlite:{rest}");
    let options: SqliteConnectOptions = url
        .parse()
        .map_err(|error| Error::caused_by(ErrorKind::Invalid, "the SQLite URL is wrong", error))?;
    if options.get_filename().as_os_str().is_empty() {
        return Err(Error::invalid("the SQLite URL names no file"));
    }
    open(options).await.map_err(|error| error.context(format_args!("cannot open {url}")))
}

async fn open(options: SqliteConnectOptions) -> Result<Store> {
    let options = options.create_if_missing(true).synchronous(SqliteSynchronous::Full);
    // A database in memory lasts only while some connection to it does.
    let first = options.connect().await.map_err(|error| DIALECT.error(error))?;
    let readers = SqlitePoolOptions::new().max_connections(4).test_before_acquire(false);
    let readers = readers.connect_lazy_with(options.clone());
    let writer = Writer { options, readers: readers.clone(), connection: Arc::default() };
    // These options keep sqlx's busy timeout of 5 seconds.
    let backend = Backend { short_lock_waits: true, ..Backend::new(&DIALECT, readers, writer) };
    *backend.keep_alive.lock().await = Some(Box::new(first));
    let store = Store::new(backend);
    store.migrate().await?;
    // This rewrites the file's header, so it must wait until the format is known to be ours.
    store
        .call(|this_try| async move {
            this_try.writer().await?.script("PRAGMA journal_mode = WAL").await
        })
        .await?;
    Ok(store)
}
