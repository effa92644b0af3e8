use std::path::Path;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use sqlx::error::DatabaseError;
use sqlx::sqlite::{SqliteConnectOptions, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, Sqlite, SqliteConnection, SqlitePool};

use super::backend::Backend;
use super::dialect::{Dialect, Fault};
use super::driver::{self, Driver, Prepare};
use super::handle::Store;
use super::own_pool::OwnPool;
use super::row::{Arg, Row};
use super::users_pool::UsersPool;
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
    classify,
};

fn classify(error: &dyn DatabaseError) -> Fault {
    // A user's pool can lend a connection that was left in a transaction. This has no code of its own.
    if error.message().contains("transaction within a transaction") {
        return Fault::BadConnection;
    }
    error.code().and_then(|code| code.parse().ok()).map_or(Fault::Permanent, classify_code)
}

/// The codes are those of "Result and Error Codes" in SQLite's documentation.
fn classify_code(code: u32) -> Fault {
    const ABORT: u8 = 4;
    const BUSY: u8 = 5;
    const LOCKED: u8 = 6;
    const NO_MEMORY: u8 = 7;
    const INTERRUPT: u8 = 9;
    const IO_ERROR: u8 = 10;
    const FULL: u8 = 13;
    const CANNOT_OPEN: u8 = 14;
    const LOCKING_PROTOCOL: u8 = 15;
    const SCHEMA_CHANGED: u8 = 17;
    // SQLite opens a file read-only if opening it to write fails, as for want of a descriptor.
    const READ_ONLY: u32 = 8;
    // A reader that may not write has to wait for a writer to repair or set up the file.
    const NEEDS_RECOVERY: u32 = 264;
    const CANNOT_LOCK: u32 = 520;
    const NEEDS_ROLLBACK: u32 = 776;
    const CANNOT_INIT: u32 = 1288;
    // These are I/O errors that mean damage.
    const WRONG_CHECKSUM: u32 = 8202;
    const CORRUPT_FILE_SYSTEM: u32 = 8458;

    // The low byte of an extended code is its primary code.
    match (code as u8, code) {
        (_, WRONG_CHECKSUM | CORRUPT_FILE_SYSTEM) => Fault::Permanent,
        (ABORT | BUSY | LOCKED | NO_MEMORY | INTERRUPT | IO_ERROR | FULL, _)
        | (LOCKING_PROTOCOL | SCHEMA_CHANGED, _) => Fault::Transient,
        (CANNOT_OPEN, _) | (_, NEEDS_RECOVERY | CANNOT_LOCK | NEEDS_ROLLBACK | CANNOT_INIT) => {
            Fault::NoAccess
        }
        (_, READ_ONLY) => Fault::BadConnection,
        _ => Fault::Permanent,
    }
}

impl Driver for SqliteConnection {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn fetch<'a>(
        &'a mut self,
        sql: String,
        args: &'a [Arg<'a>],
        prepare: Prepare,
    ) -> BoxFuture<'a, sqlx::Result<Vec<Row>>> {
        // SQLite compiles a statement anew on every call if its planner has peeked at an argument.
        // A unary plus hides the argument and changes no value.
        driver::fetch::<Sqlite>(self, sql.replace('$', "+$"), args, prepare).boxed()
    }

    fn script(&mut self, sql: String) -> BoxFuture<'_, sqlx::Result<()>> {
        self.execute(AssertSqlSafe(sql)).map_ok(drop).boxed()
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
        Self::on_sqlite(Backend::new(&DIALECT, Arc::new(UsersPool::new(pool)))).await
    }

    async fn on_sqlite(backend: Backend) -> Result<Self> {
        let store = Self::new(backend);
        let version = store.call(|this_try| async move {
            let sql = "SELECT sqlite_version() AS version";
            this_try.reader().await?.fetch(sql, &[]).await?[0].text("version")
        });
        check_version(&version.await?)?;
        store.migrated().await
    }
}

/// sqlx accepts older versions, so another crate's requirement can select one.
fn check_version(version: &str) -> Result<()> {
    let numbers = version.split('.').map(|number| number.parse().unwrap_or(0_u32));
    if numbers.ge([3, 51, 3]) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "this program has SQLite {version}, in which two writers can corrupt a database (the \
         WAL-reset bug), and needs 3.51.3 or later: run `cargo update libsqlite3-sys`, and if that \
         changes nothing, `cargo tree -i libsqlite3-sys` shows which crate holds it back"
    )))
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
    // Without `fullfsync`, macOS leaves a commit in the drive's cache.
    let options = options.synchronous(SqliteSynchronous::Full).pragma("fullfsync", "ON");
    // A database in memory lasts only while some connection to it does.
    let first = options.clone().create_if_missing(true).connect().await;
    let first = first.map_err(|error| DIALECT.error_on_opening(error))?;
    // A file that goes missing later is waited for, and not replaced by an empty one.
    let options = options.create_if_missing(false);
    let backend = Backend {
        // One connection keeps its page cache, which a write through any other would empty.
        writers: OwnPool::<SqliteConnection>::new(options.clone(), 1),
        // These options keep sqlx's busy timeout of 5 seconds.
        short_lock_waits: true,
        ..Backend::new(&DIALECT, OwnPool::<SqliteConnection>::new(options, 4))
    };
    *backend.keep_alive.lock().await = Some(Box::new(first));
    let store = Store::on_sqlite(backend).await?;
    // This rewrites the file's header, so it must wait until the format is known to be ours.
    store
        .call(|this_try| async move {
            this_try.writer().await?.script("PRAGMA journal_mode = WAL").await
        })
        .await?;
    // These remember a database with no tables. If one then cannot open the log to look again,
    // SQLite reports a missing table, which would pass for permanent.
    store.backend.readers.check_idle();
    Ok(store)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_with_the_wal_reset_bug_is_refused() {
        for old in ["3.51.2", "3.51.0", "3.46.0", "3.9.9", "3.6.23.1", ""] {
            let error = check_version(old).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Invalid);
            assert!(error.to_string().contains(&format!("SQLite {old}, in which two writers")));
        }
        for new in ["3.51.3", "3.51.10", "3.52.0", "3.100.0", "4.0.0"] {
            check_version(new).unwrap();
        }
    }

    #[test]
    fn an_extended_code_is_judged_by_its_primary_code_unless_it_says_more() {
        let faults = [
            // BUSY_SNAPSHOT, IOERR_WRITE, ABORT_ROLLBACK, NOMEM and SCHEMA
            (Fault::Transient, [517, 778, 516, 7, 17].as_slice()),
            // CANTOPEN, CANTOPEN_NOTEMPDIR and READONLY_RECOVERY
            (Fault::NoAccess, &[14, 270, 264]),
            // READONLY
            (Fault::BadConnection, &[8]),
            // ERROR, READONLY_DBMOVED, CORRUPT, IOERR_CORRUPTFS and NOTADB
            (Fault::Permanent, &[1, 1032, 11, 8458, 26]),
        ];
        for (fault, codes) in faults {
            assert!(codes.iter().all(|&code| classify_code(code) == fault), "{fault:?}");
        }
    }
}
