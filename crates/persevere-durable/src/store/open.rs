//! Choosing the database from a location.

use std::path::Path;

use super::handle::Store;
#[cfg(feature = "postgres")]
use super::postgres;
#[cfg(feature = "sqlite")]
use super::sqlite;
use crate::error::{Error, Result};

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
    /// Connecting may take 10 seconds, and each check 30. A SQLite file is opened with WAL and
    /// `synchronous=FULL`. SQLite must be 3.51.3 or later, because two writers can corrupt a file
    /// in earlier versions. If another crate of yours links a different SQLite, use
    /// `default-features = false`.
    ///
    /// # Errors
    /// [`NewerFormat`](crate::ErrorKind::NewerFormat) if a newer version has migrated the
    /// database, [`Invalid`](crate::ErrorKind::Invalid) if the location is empty, needs a feature
    /// that is off or needs a newer SQLite than the program was built with, and the database's own
    /// error if it cannot be reached or refuses.
    ///
    /// # Upgrading
    ///
    /// A database whose [format](persevere::manual::durable_format) is current is not written to,
    /// so the role needs no right to create tables. If your program's role may not migrate, open
    /// the database once as its owner first. With 10 million finished jobs, on 2 busy cores, the
    /// migration to format 2 took 34 s on SQLite and 16 s on PostgreSQL.
    ///
    /// The format is checked only on opening, so running workers of 0.1.0 go on beside new ones,
    /// with these limits:
    ///
    /// - Once stopped, they cannot start again.
    /// - They can cost a job an attempt if a migration keeps them waiting for more than 15 seconds.
    /// - Their `get` fails for a cancelled job, and for one with a timed-out attempt.
    /// - They cannot overwrite a cancellation. They log an error in place of calling the hook for
    ///   it, and that call stays stored until a new worker makes it.
    ///
    /// Workers of 0.1.1 can run beside later ones, and can start again. If one of them cancels or
    /// replays a running job, the new run can overlap the old handler. If one of them was the first
    /// to claim a job for later, its deadlines count from when it was enqueued. They reject a deferred
    /// job at its deadline, however briefly it has been deferred.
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
}
