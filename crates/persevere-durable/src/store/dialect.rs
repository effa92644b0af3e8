//! The few phrases in which the SQL of the two databases differs, and what their errors mean.

use sqlx::error::DatabaseError;

use super::limits::{InsertLimit, ServerLimits};
use crate::error::{Error, ErrorKind};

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
    pub(crate) classify: fn(&dyn DatabaseError) -> Fault,
}

/// Whether waiting can mend a failure.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    Transient,
    /// The file or the server did not let us in. That passes if it has let us in before.
    NoAccess,
    /// The server's session has other prepared statements than the connection believes.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    WrongSession,
    /// Waiting does not help, but another connection may.
    BadConnection,
    Permanent,
}

impl Dialect {
    pub(super) fn fault(&self, error: &sqlx::Error) -> Fault {
        use sqlx::Error::{Database, Io, PoolTimedOut, Protocol, Tls, WorkerCrashed};
        match error {
            Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | WorkerCrashed => Fault::Transient,
            Database(error) => (self.classify)(&**error),
            _ => Fault::Permanent,
        }
    }

    pub(super) fn error_on_opening(&self, error: sqlx::Error) -> Error {
        match self.fault(&error) {
            Fault::Transient | Fault::WrongSession => self.unavailable(error),
            Fault::BadConnection => self.refused(error).of_bad_connection(),
            Fault::NoAccess | Fault::Permanent => self.refused(error),
        }
    }

    pub(super) fn unavailable(&self, error: sqlx::Error) -> Error {
        Error::caused_by(ErrorKind::Unavailable, &format!("{} is unavailable", self.name), error)
    }

    pub(super) fn refused(&self, error: sqlx::Error) -> Error {
        Error::caused_by(ErrorKind::Database, &format!("{} refused", self.name), error)
    }
}
