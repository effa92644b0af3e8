//! Queries on a queue.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use super::jobs::{STATE, read_state};
use super::row::{Arg, Row};
use super::session::Session;
use crate::error::Result;
use crate::lifecycle::{Lease, Phase};
use crate::time::Time;
use crate::{AttemptOutcome, AttemptRecord, Health, JobRecord, JobSummary, Status, text};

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

/// What the watchdog needs to know at each interval.
pub(crate) struct Survey {
    pub now: Time,
    /// The latest time at which something happened to one of the jobs that are due next.
    pub latest_stored: Option<Time>,
    pub has_overdue_confirmations: bool,
    pub has_notices: bool,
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
        // Naming the statuses lets the query use the index that begins with `status`.
        let sql = format!(
            "SELECT status, count(*) AS jobs FROM persevere_jobs
             WHERE status IN ({}) AND queue = $2 GROUP BY status",
            Status::ALL.map(|status| format!("'{status}'")).join(", ")
        );
        let mut counts = BTreeMap::from(Status::ALL.map(|status| (status, 0)));
        for row in self.fetch(sql, &[Arg::text(queue)]).await? {
            counts.insert(row.parse("status", Status::from_name)?, row.count("jobs")?);
        }
        Ok(counts)
    }

    /// Each part reads only an index of rows that are not finished.
    pub async fn health(&mut self, queue: &str) -> Result<Health> {
        let now = self.dialect.now;
        let sql = format!(
            "SELECT {now} AS now, work.jobs + watchdog.jobs AS overdue, work.since AS due_at,
                 watchdog.since AS confirm_by,
                 (SELECT count(*) FROM persevere_jobs
                  WHERE status = 'running' AND queue = $2 AND due_at + 0 > {now}) AS running,
                 (SELECT count(*) FROM persevere_notices WHERE queue = $2) AS owed
             FROM (SELECT count(*) AS jobs, min(due_at) AS since FROM persevere_jobs
                   WHERE queue = $2 AND due_at <= {now}) work,
                  (SELECT count(*) AS jobs, min(confirm_by) AS since FROM persevere_jobs
                   WHERE queue = $2 AND confirm_by <= {now}) watchdog"
        );
        let row = &self.fetch(sql, &[Arg::text(queue)]).await?[0];
        let since = row.maybe_time("due_at")?.into_iter().chain(row.maybe_time("confirm_by")?);
        let now = row.time("now")?;
        Ok(Health {
            oldest_due_age: since.min().map(|since| now - since),
            overdue: row.count("overdue")?,
            running: row.count("running")?,
            owed_to_hook: row.count("owed")?,
        })
    }

    pub async fn survey(&mut self, queue: &str) -> Result<Survey> {
        let now = self.dialect.now;
        // `min` makes each look-up one step in an index, whatever the planner expects to find.
        let sql = format!(
            "SELECT {now} AS now,
                 (SELECT max(at) FROM (
                     SELECT COALESCE(attempt_started_at, first_attempt_at, replayed_at, enqueued_at,
                                     received_at) AS at
                     FROM persevere_jobs WHERE queue = $2 AND due_at > {now}
                     ORDER BY due_at LIMIT 32
                 ) next_jobs) AS latest_stored,
                 (SELECT min(confirm_by) FROM persevere_jobs
                  WHERE queue = $2 AND confirm_by <= {now}) AS confirm_by,
                 (SELECT min(due_at) FROM persevere_notices WHERE queue = $2) AS notice_due_at"
        );
        let row = &self.fetch(sql, &[Arg::text(queue)]).await?[0];
        Ok(Survey {
            now: row.time("now")?,
            latest_stored: row.maybe_time("latest_stored")?,
            has_overdue_confirmations: row.maybe_time("confirm_by")?.is_some(),
            has_notices: row.maybe_time("notice_due_at")?.is_some(),
        })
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
