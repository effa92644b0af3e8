//! Deleting finished jobs. They are found by a read, so that writers wait only for the deleting.

use std::time::Duration;

use super::leases::REVOKED_LEASE_END;
use super::row::Arg;
use super::session::Session;
use crate::Status;
use crate::error::Result;
use crate::time;

impl Session<'_> {
    /// Whether the job `j` may go, given the age in `$3`. While its handler may still run, its id
    /// must stay taken.
    fn is_purgeable(&self) -> String {
        let now = self.dialect.now;
        format!(
            "finished_at <= {now} - $3 AND COALESCE({REVOKED_LEASE_END}, 0) <= {now}
             AND NOT EXISTS (SELECT 1 FROM persevere_notices WHERE job = j.seq)"
        )
    }

    /// The `seq` of up to `limit` jobs that have had the final `status` for at least `age`.
    pub async fn purgeable(
        &mut self,
        queue: &str,
        status: Status,
        age: Duration,
        limit: u32,
    ) -> Result<Vec<i64>> {
        // The order keeps PostgreSQL from scanning the table in the hope of early matches.
        let sql = format!(
            "SELECT seq FROM persevere_jobs j WHERE status = $4 AND queue = $2 AND {}
             ORDER BY finished_at LIMIT {limit}",
            self.is_purgeable()
        );
        let args = [Arg::text(queue), Arg::int(time::millis(age)), Arg::text(status.name())];
        self.fetch(sql, &args).await?.iter().map(|row| row.int("seq")).collect()
    }

    /// Deletes those of `jobs` that may still go, and says how many.
    pub async fn purge(&mut self, jobs: &[i64], age: Duration) -> Result<u32> {
        let picked = |seq| [("picked_seq", Arg::int(seq))];
        let dialect = self.dialect;
        let sql = format!(
            "DELETE FROM persevere_jobs WHERE seq IN (
                 SELECT seq FROM persevere_jobs j WHERE {} AND {} {}
             ) RETURNING seq",
            dialect.is_picked,
            self.is_purgeable(),
            dialect.skip_locked,
        );
        self.begin().await?;
        let jobs = Vec::from_iter(jobs.iter().copied().map(picked));
        let purged = self.fetch_for_each(jobs, &sql, &[Arg::int(time::millis(age))]).await?;
        // SQLite cascades only while `foreign_keys` is on, and a user's own pool may have it off.
        if dialect.embedded {
            let jobs = purged.iter().map(|row| row.int("seq").map(picked));
            let sql = "DELETE FROM persevere_attempts WHERE job IN (SELECT picked_seq FROM picked)";
            self.fetch_for_each(jobs.collect::<Result<_>>()?, sql, &[]).await?;
        }
        self.commit().await?;
        Ok(purged.len() as u32)
    }
}
