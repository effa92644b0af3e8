//! The little that the two databases must have in common: statements with `$n` arguments, rows
//! of integers, flags and text, and the few phrases in which their SQL differs.

use futures_util::future::BoxFuture;
use sqlx::{AssertSqlSafe, ColumnIndex, Database, Decode, Encode, Executor, IntoArguments, Type};

use super::call::ServerLimits;
use super::insert::InsertLimit;
use crate::error::{Error, ErrorKind, Result};
use crate::time::Time;

/// What differs between the databases.
#[derive(Debug)]
pub struct Dialect {
    pub(crate) name: &'static str,
    /// Whether the database runs in this process, with its clock and one writer at a time.
    pub(crate) embedded: bool,
    /// The time in milliseconds: `$1` if a manual clock set it, or else the database's own.
    pub(crate) now: &'static str,
    /// Begins a transaction, with limits that end with it.
    pub(crate) begin: fn(ServerLimits) -> String,
    /// A server's time in milliseconds at this instant, whatever clock the store follows.
    pub(crate) server_now: &'static str,
    /// Inserts a job with `values` outside a transaction of ours. The limit is in `$8`.
    pub(crate) limited_insert: Option<fn(values: &str, InsertLimit) -> String>,
    /// Ends a `SELECT` that picks rows to change, so that other instances pick other rows.
    pub(crate) skip_locked: &'static str,
    /// Matches the `picked_seq` values of a CTE named `picked`, by primary key.
    pub(crate) is_picked: &'static str,
    /// The same, as the condition of a join with `picked`.
    pub(crate) joins_picked: &'static str,
    /// The elements of the JSON array in `$2`, in a column named `value`.
    pub(crate) json_rows: &'static str,
    /// Gives a row if the table of migrations exists.
    pub(crate) find_migrations: &'static str,
    /// Keeps other instances out of this transaction, if `begin` does not.
    pub(crate) lock_migration: Option<&'static str>,
    /// The script for format `n` is at index `n - 1`. A released script never changes.
    pub(crate) migrations: &'static [&'static str],
    pub(crate) is_transient: fn(code: &str) -> bool,
}

impl Dialect {
    pub(crate) fn error(&self, error: sqlx::Error) -> Error {
        use sqlx::Error::{Database, Io, PoolTimedOut, Protocol, Tls, WorkerCrashed};
        let transient = match &error {
            Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | WorkerCrashed => true,
            Database(error) => error.code().is_some_and(|code| (self.is_transient)(&code)),
            _ => false,
        };
        if transient {
            Error::caused_by(
                ErrorKind::Unavailable,
                &format!("{} is unavailable", self.name),
                error,
            )
        } else {
            Error::caused_by(ErrorKind::Database, &format!("{} refused", self.name), error)
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Arg<'a> {
    Int(Option<i64>),
    Text(Option<&'a str>),
    Flag(bool),
}

impl Arg<'_> {
    pub(crate) fn time(time: impl Into<Option<Time>>) -> Self {
        Self::Int(time.into().map(Time::millis))
    }

    pub(crate) fn int(int: impl Into<i64>) -> Self {
        Self::Int(Some(int.into()))
    }
}

impl<'a> Arg<'a> {
    pub(crate) fn text(text: &'a str) -> Self {
        Self::Text(Some(text))
    }
}

/// A connection to either database.
pub trait Driver: Send {
    fn dialect(&self) -> &'static Dialect;

    fn fetch<'a>(
        &'a mut self,
        sql: String,
        args: &'a [Arg<'a>],
    ) -> BoxFuture<'a, sqlx::Result<Vec<Row>>>;

    /// Runs statements that take no arguments, in one round trip. They never hold users' text.
    fn script(&mut self, sql: String) -> BoxFuture<'_, sqlx::Result<()>>;
}

/// [`Driver::fetch`] for any database. Users' text reaches it only through `args`.
pub(crate) async fn fetch<DB>(
    connection: &mut DB::Connection,
    sql: String,
    args: &[Arg<'_>],
) -> sqlx::Result<Vec<Row>>
where
    DB: Database<Arguments: IntoArguments<DB>, Row: Columns>,
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
    for<'q> Option<i64>: Encode<'q, DB> + Type<DB>,
    for<'q> Option<&'q str>: Encode<'q, DB> + Type<DB>,
    for<'q> bool: Encode<'q, DB> + Type<DB>,
{
    let query = args.iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, arg| match *arg {
        Arg::Int(int) => query.bind(int),
        Arg::Text(text) => query.bind(text),
        Arg::Flag(flag) => query.bind(flag),
    });
    let rows = query.fetch_all(connection).await?;
    Ok(rows.into_iter().map(|row| Row(Box::new(row))).collect())
}

pub(crate) trait Columns: Send + Sync {
    fn int(&self, name: &str) -> sqlx::Result<Option<i64>>;
    fn flag(&self, name: &str) -> sqlx::Result<bool>;
    fn bytes(&self, name: &str) -> sqlx::Result<Option<&[u8]>>;
}

impl<R: sqlx::Row> Columns for R
where
    for<'r> &'r str: ColumnIndex<R>,
    for<'r> i64: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> bool: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> &'r [u8]: Decode<'r, R::Database>,
{
    fn int(&self, name: &str) -> sqlx::Result<Option<i64>> {
        self.try_get(name)
    }

    fn flag(&self, name: &str) -> sqlx::Result<bool> {
        self.try_get(name)
    }

    // Text is read as bytes, because SQLite does not check that it is UTF-8.
    fn bytes(&self, name: &str) -> sqlx::Result<Option<&[u8]>> {
        self.try_get_unchecked(name)
    }
}

/// A row from either database. Numbers out of range saturate, so that no row is unreadable for it.
pub struct Row(Box<dyn Columns>);

impl std::fmt::Debug for Row {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Row").finish_non_exhaustive()
    }
}

fn unreadable(error: sqlx::Error) -> Error {
    Error::caused_by(ErrorKind::Database, "a stored row cannot be read", error)
}

fn required<T>(name: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| {
        Error::new(ErrorKind::Database, format!("a stored row has no valid `{name}`"))
    })
}

impl Row {
    pub(crate) fn int(&self, name: &str) -> Result<i64> {
        required(name, self.0.int(name).map_err(unreadable)?)
    }

    pub(crate) fn count(&self, name: &str) -> Result<u32> {
        Ok(self.int(name)?.max(0).try_into().unwrap_or(u32::MAX))
    }

    pub(crate) fn flag(&self, name: &str) -> Result<bool> {
        self.0.flag(name).map_err(unreadable)
    }

    pub(crate) fn maybe_time(&self, name: &str) -> Result<Option<Time>> {
        Ok(self.0.int(name).map_err(unreadable)?.map(Time::from_millis))
    }

    pub(crate) fn time(&self, name: &str) -> Result<Time> {
        self.int(name).map(Time::from_millis)
    }

    pub(crate) fn maybe_bytes(&self, name: &str) -> Result<Option<&[u8]>> {
        self.0.bytes(name).map_err(unreadable)
    }

    pub(crate) fn bytes(&self, name: &str) -> Result<&[u8]> {
        required(name, self.maybe_bytes(name)?)
    }

    pub(crate) fn maybe_text(&self, name: &str) -> Result<Option<String>> {
        Ok(self.maybe_bytes(name)?.map(|bytes| String::from_utf8_lossy(bytes).into_owned()))
    }

    pub(crate) fn text(&self, name: &str) -> Result<String> {
        required(name, self.maybe_text(name)?)
    }

    pub(crate) fn parse<T>(&self, name: &str, parse: fn(&str) -> Option<T>) -> Result<T> {
        required(name, parse(&self.text(name)?))
    }
}
