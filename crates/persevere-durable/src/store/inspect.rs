//! Queries on a queue, and purging its finished jobs.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::jobs::{STATE, read_state};
use super::session::Session;
use super::sql::{Arg, Row};
use crate::error::Result;
use crate::lifecycle::{Lease, Phase};
use crate::time::{self, Time};
use crate::{AttemptOutcome, AttemptRecord, JobRecord, JobSummary, Status, text};

fn read_summary(row: &Row) -> Result<JobSummary> {
    let job = read_state(row)?;
    let (due_at, finished_at) = match job.phase {
        Phase::Waiting { due }
        | Phase::Deferred { due }
        | Phase::Running(Lease { until: due, .. })
        | Phase::AwaitingConfirmation { until: due } => (Some(due.into()), None),
        Phase::Final { at, .. } => (None, Some(at.into())),
    };
    Ok(JobSummary {
        status: job.phase.status(),
        id: job.id,
        attempts: job.attempts,
        run: job.run.number,
        received_at: job.received_at.into(),
        due_at,
        finished_at,
        message: job.message,
        seq: job.seq,
    })
}

fn read_attempt(row: &Row) -> Result<AttemptRecord> {
    Ok(AttemptRecord {
        id: row.text("id")?,
        number: row.count("number")?,
        run: row.count("run")?,
        started_at: row.time("started_at")?.into(),
        finished_at: row.time("finished_at")?.into(),
        outcome: row.parse("outcome", AttemptOutcome::from_name)?,
        error: row.maybe_text("error")?,
    })
}

/// A list of statuses for `IN`. Naming them lets a query use the index that begins with `status`.
fn statuses(wanted: fn(&Status) -> bool) -> String {
    let quoted: Vec<_> = Status::ALL.into_iter().filter(wanted).map(|s| format!("'{s}'")).collect();
    quoted.join(", ")
}

impl Session<'_> {
    pub async fn record<T: DeserializeOwned>(
        &mut self,
        queue: &str,
        id: &str,
    ) -> Result<Option<JobRecord<T>>> {
        let sql =
            format!("SELECT {STATE}, payload FROM persevere_jobs WHERE queue = $2 AND id = $3");
        let Some(row) = self.fetch(sql, &[Arg::text(queue), Arg::text(id)]).await?.pop() else {
            return Ok(None);
        };
        let summary = read_summary(&row)?;
        // The bound keeps out attempts that ended after the job was read.
        let sql = "SELECT id, number, run, started_at, finished_at, outcome, error
                   FROM persevere_attempts WHERE job = $2 AND number <= $3 ORDER BY number";
        let attempts =
            self.fetch(sql, &[Arg::int(summary.seq), Arg::int(summary.attempts)]).await?;
        Ok(Some(JobRecord {
            summary,
            payload: text::from_json("payload", row.bytes("payload")?).ok(),
            history: attempts.iter().map(read_attempt).collect::<Result<_>>()?,
        }))
    }

    pub async fn list(
        &mut self,
        queue: &str,
        status: Status,
        after: i64,
        limit: u32,
    ) -> Result<Vec<JobSummary>> {
        let sql = format!(
            "SELECT {STATE} FROM persevere_jobs WHERE status = $2 AND queue = $3 AND seq > $4
             ORDER BY seq LIMIT $5"
        );
        let args = [Arg::text(status.name()), Arg::text(queue), Arg::int(after), Arg::int(limit)];
        self.fetch(sql, &args).await?.iter().map(read_summary).collect()
    }

    pub async fn counts(&mut self, queue: &str) -> Result<BTreeMap<Status, u32>> {
        let sql = format!(
            "SELECT status, count(*) AS jobs FROM persevere_jobs
             WHERE status IN ({}) AND queue = $2 GROUP BY status",
            statuses(|_| true)
        );
        let mut counts = BTreeMap::from(Status::ALL.map(|status| (status, 0)));
        for row in self.fetch(sql, &[Arg::text(queue)]).await? {
            counts.insert(row.parse("status", Status::from_name)?, row.count("jobs")?);
        }
        Ok(counts)
    }

    /// Deletes up to `limit` jobs, and says how many.
    pub async fn purge(&mut self, queue: &str, age: Duration, limit: u32) -> Result<u32> {
        let dialect = self.dialect;
        let (now, skip_locked, is_picked) = (dialect.now, dialect.skip_locked, dialect.is_picked);
        let sql = format!(
            "WITH picked AS MATERIALIZED (
                 SELECT seq AS picked_seq FROM persevere_jobs j
                 WHERE status IN ({}) AND queue = $2 AND finished_at <= {now} - $3
                     AND NOT EXISTS (SELECT 1 FROM persevere_notices WHERE job = j.seq)
                 LIMIT $4 {skip_locked}
             )
             DELETE FROM persevere_jobs WHERE {is_picked} RETURNING seq",
            statuses(|status| status.is_final())
        );
        let args = [Arg::text(queue), Arg::int(time::millis(age)), Arg::int(limit)];
        self.begin().await?;
        let purged = self.fetch(sql, &args).await?;
        // SQLite cascades only while `foreign_keys` is on, and a user's own pool may have it off.
        if dialect.embedded {
            let jobs = purged.iter().map(|row| Ok([("picked_seq", Arg::int(row.int("seq")?))]));
            let sql = "DELETE FROM persevere_attempts WHERE job IN (SELECT picked_seq FROM picked)";
            self.fetch_for_each(jobs.collect::<Result<_>>()?, sql, &[]).await?;
        }
        self.commit().await?;
        Ok(purged.len() as u32)
    }

    /// The first time after now at which the queue has something to do.
    pub async fn next_due(&mut self, queue: &str) -> Result<Option<Time>> {
        let now = self.dialect.now;
        let sources = [("jobs", "due_at"), ("jobs", "confirm_by"), ("notices", "due_at")];
        let firsts = sources.map(|(table, at)| {
            format!(
                "SELECT min({at}) AS at FROM persevere_{table} WHERE queue = $2 AND {at} > {now}"
            )
        });
        let sql = format!("SELECT min(at) AS at FROM ({}) firsts", firsts.join(" UNION ALL "));
        self.fetch(sql, &[Arg::text(queue)]).await?[0].maybe_time("at")
    }
}
