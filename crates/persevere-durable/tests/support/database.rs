//! An empty database of either kind, for the tests, the example's tests and the benchmark.

use std::io::Write;
use std::sync::Once;

use sqlx::any::AnyPoolOptions;
use sqlx::{AnyPool, AssertSqlSafe, Executor};
use tempfile::TempDir;

/// Says that part of the suite did not run, or fails if it had to.
pub fn skip(what: &str, why: &str) {
    let required = std::env::var_os("PERSEVERE_POSTGRES_REQUIRED").is_some();
    assert!(!(required && cfg!(feature = "postgres")), "{what} must run here, but {why}");
    static SAID: Once = Once::new();
    // The harness captures `eprintln!`, but not this.
    SAID.call_once(|| {
        let note = format!("\nNOTE: {what} DID NOT RUN, because {why}. `.ci/postgres` runs it.\n");
        std::io::stderr().write_all(note.as_bytes()).unwrap();
    });
}

pub struct Database {
    pub url: String,
    /// For looking behind the library's back.
    pub raw: AnyPool,
    home: Home,
}

enum Home {
    Folder(TempDir),
    Schema(String),
}

impl Database {
    pub async fn sqlite() -> Option<Self> {
        let folder = cfg!(feature = "sqlite").then(|| TempDir::new().unwrap())?;
        let url = format!("sqlite://{}?mode=rwc", folder.path().join("jobs.db").display());
        Some(Self::at(url, Home::Folder(folder)))
    }

    /// A schema of its own on the server at `PERSEVERE_POSTGRES_URL`.
    pub async fn postgres() -> Option<Self> {
        let server = match std::env::var("PERSEVERE_POSTGRES_URL") {
            _ if !cfg!(feature = "postgres") => Err("the feature `postgres` is off"),
            Ok(url) if !url.trim().is_empty() => Ok(url.trim().to_owned()),
            _ => Err("PERSEVERE_POSTGRES_URL is not set"),
        };
        let server = server.map_err(|why| skip("the PostgreSQL part", why)).ok()?;
        let schema = format!("test_{:016x}", fastrand::u64(..) ^ u64::from(std::process::id()));
        let joint = if server.contains('?') { '&' } else { '?' };
        let url = format!("{server}{joint}options[search_path]={schema}");
        let database = Self::at(url, Home::Schema(schema.clone()));
        database.execute(&format!("CREATE SCHEMA {schema}")).await;
        Some(database)
    }

    fn at(url: String, home: Home) -> Self {
        sqlx::any::install_default_drivers();
        Self {
            raw: AnyPoolOptions::new().max_connections(2).connect_lazy(&url).unwrap(),
            url,
            home,
        }
    }

    pub async fn execute(&self, sql: &str) {
        self.raw.execute(AssertSqlSafe(sql)).await.unwrap();
    }

    pub async fn remove(self) {
        if let Home::Schema(schema) = &self.home {
            self.execute(&format!("DROP SCHEMA {schema} CASCADE")).await;
        }
        self.raw.close().await;
        if let Home::Folder(folder) = self.home {
            drop(folder);
        }
    }
}
