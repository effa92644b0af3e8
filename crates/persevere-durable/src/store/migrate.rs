use std::sync::atomic::Ordering::Relaxed;

use super::handle::Store;
use super::limits::CallTimeout;
use super::row::Arg;
use super::session::Session;
use crate::error::{Error, ErrorKind, Result};

const CREATE_MIGRATIONS: &str = "CREATE TABLE IF NOT EXISTS persevere_migrations \
                                 (format BIGINT PRIMARY KEY, applied_at BIGINT NOT NULL)";

impl Store {
    /// The last step of opening any store.
    pub(super) async fn migrated(self) -> Result<Self> {
        self.migrate().await?;
        self.backend.has_opened.store(true, Relaxed);
        Ok(self)
    }

    /// Brings the database to the latest format, all the way or not at all.
    async fn migrate(&self) -> Result<()> {
        // Only read at first: a role that may not create tables can open a current database.
        let found = self.call(|this_try| async move {
            let mut session = this_try.reader().await?;
            if session.fetch(session.dialect.find_migrations, &[]).await?.is_empty() {
                return Ok(None);
            }
            stored_format(&mut session).await.map(Some)
        });
        let (found, dialect) = (found.await?, self.backend.dialect);
        if found == Some(dialect.migrations.len()) {
            return Ok(());
        }
        self.call_within(CallTimeout::MIGRATION, |this_try| async move {
            let mut session = this_try.writer().await?;
            session.begin().await?;
            if let Some(lock) = dialect.lock_migration {
                session.script(lock).await?;
            }
            // `IF NOT EXISTS` sees only the first schema of the path, and a second table there
            // would hide the real ones.
            if found.is_none() {
                session.script(CREATE_MIGRATIONS).await?;
            }
            let applied = stored_format(&mut session).await?;
            for (format, script) in (1_u32..).zip(dialect.migrations).skip(applied) {
                session.script(script).await?;
                let record =
                    format!("INSERT INTO persevere_migrations VALUES ($2, {})", dialect.now);
                session.fetch(record, &[Arg::int(format)]).await?;
            }
            session.commit().await
        })
        .await
    }
}

async fn stored_format(session: &mut Session<'_>) -> Result<usize> {
    let sql = "SELECT COALESCE(max(format), 0) AS format FROM persevere_migrations";
    let stored = session.fetch(sql, &[]).await?[0].count("format")? as usize;
    let known = session.dialect.migrations.len();
    if stored > known {
        let message = format!(
            "the database has format {stored}, and this program knows only formats up to {known}: \
             upgrade persevere-durable"
        );
        return Err(Error::new(ErrorKind::NewerFormat, message));
    }
    Ok(stored)
}
