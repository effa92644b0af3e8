//! An empty database of either kind, for the tests, the example's tests and the benchmark.

use sqlx::any::AnyPoolOptions;
use sqlx::{AnyPool, AssertSqlSafe, Connection, Executor, PgConnection};
use tempfile::TempDir;

pub struct Database {
    pub url: String,
    /// For looking behind the library's back.
    pub raw: AnyPool,
    home: Home,
}

enum Home {
    Folder(TempDir),
    Schema(String),
    Database(String),
}

impl Database {
    #[cfg_attr(not(feature = "sqlite"), allow(dead_code))]
    pub async fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        let url = format!("sqlite://{}?mode=rwc", folder.path().join("jobs.db").display());
        Self::at(url, Home::Folder(folder))
    }

    /// The PostgreSQL server's URL, or why none can be used.
    pub fn server() -> Result<String, &'static str> {
        match std::env::var("PERSEVERE_POSTGRES_URL") {
            _ if !cfg!(feature = "postgres") => Err("the feature `postgres` is off"),
            Ok(url) if !url.trim().is_empty() => Ok(url.trim().to_owned()),
            _ => Err("PERSEVERE_POSTGRES_URL is not set"),
        }
    }

    /// A schema of its own on the server. It panics without one, so mark the test `#[ignore]`.
    pub async fn postgres() -> Self {
        let server = Self::server().expect("this test needs PostgreSQL");
        let schema = unique_name();
        let joint = if server.contains('?') { '&' } else { '?' };
        let url = format!("{server}{joint}options[search_path]={schema}");
        let database = Self::at(url, Home::Schema(schema.clone()));
        database.execute(&format!("CREATE SCHEMA {schema}")).await;
        database
    }

    /// A whole database on the server, for what a schema cannot do.
    #[allow(dead_code)]
    pub async fn postgres_database() -> Self {
        let server = Self::server().expect("this test needs PostgreSQL");
        let name = unique_name();
        on_server(&format!("CREATE DATABASE {name}")).await;
        Self::at(with_database(&server, &name), Home::Database(name))
    }

    /// The same through pgbouncer, which takes no `search_path`. `raw` still connects directly.
    #[allow(dead_code)]
    pub async fn pgbouncer() -> Self {
        let pooler = std::env::var("PERSEVERE_PGBOUNCER_URL").expect("this test needs pgbouncer");
        let database = Self::postgres_database().await;
        Self { url: with_database(&pooler, database.name().unwrap()), ..database }
    }

    /// The name of a whole database.
    pub fn name(&self) -> Option<&str> {
        if let Home::Database(name) = &self.home { Some(name) } else { None }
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
        if let Some(name) = self.name() {
            on_server(&format!("DROP DATABASE {name} WITH (FORCE)")).await;
        }
        if let Home::Folder(folder) = self.home {
            drop(folder);
        }
    }
}

fn unique_name() -> String {
    format!("test_{:016x}", fastrand::u64(..) ^ u64::from(std::process::id()))
}

fn with_database(url: &str, name: &str) -> String {
    let mut url: reqwest::Url = url.parse().unwrap();
    url.set_path(name);
    url.into()
}

/// Runs a statement from outside the test's own database.
pub async fn on_server(sql: &str) {
    let mut server = PgConnection::connect(&Database::server().unwrap()).await.unwrap();
    server.execute(AssertSqlSafe(sql)).await.unwrap();
    server.close().await.unwrap();
}
