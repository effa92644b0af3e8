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
    /// # Errors
    /// [`NewerFormat`](crate::ErrorKind::NewerFormat) if a newer version has migrated the
    /// database, [`Invalid`](crate::ErrorKind::Invalid) if the location is empty, needs a feature
    /// that is off or needs a newer SQLite than the program was built with, and the database's own
    /// error if it cannot be reached or refuses.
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
