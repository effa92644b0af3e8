//! Writing [`Change`]s.

use std::collections::HashSet;

use super::leases::REVOKED_LEASE_END;
use super::message;
use super::row::Arg;
use super::session::Session;
use crate::error::Result;
use crate::lifecycle::{Change, Lease, Phase, State};
use crate::time;

type Columns<'a, const N: usize> = [(&'static str, Arg<'a>); N];

impl Session<'_> {
    /// Writes each change whose job is still at the revision that it was made from, and says which
    /// those were. The caller's transaction makes each all or nothing.
    pub async fn write(&mut self, queue: &str, changes: &[Change]) -> Result<Vec<bool>> {
        let updated = self.update_jobs(changes).await?;
        let was_updated =
            |change: &Change| updated.contains(&(change.job.seq, change.job.revision));

        let attempts =
            changes.iter().filter(|change| was_updated(change)).filter_map(attempt_columns);
        let sql = "INSERT INTO persevere_attempts
                   (job, number, id, run, started_at, finished_at, outcome, error)
                   SELECT * FROM picked";
        self.fetch_for_each(Vec::from_iter(attempts), sql, &[]).await?;

        let notices =
            changes.iter().filter(|change| was_updated(change)).filter_map(notice_columns);
        let sql = format!(
            "INSERT INTO persevere_notices
             (job, run, status, attempts, finished_at, message, queue, due_at)
             SELECT *, $3, {} FROM picked",
            self.dialect.now
        );
        self.fetch_for_each(Vec::from_iter(notices), &sql, &[Arg::text(queue)]).await?;
        Ok(changes.iter().map(was_updated).collect())
    }

    /// Gives the `seq` and former revision of each job that it changed.
    async fn update_jobs(&mut self, changes: &[Change]) -> Result<HashSet<(i64, i64)>> {
        // Renewals, progress and giving up a revoked lease do not count as revisions, so their
        // columns are worked out from the row.
        let sql = format!(
            "UPDATE persevere_jobs SET
                 revision = revision + 1, status = new_status,
                 due_at = CASE WHEN running THEN due_at
                     WHEN new_due_at < {REVOKED_LEASE_END} THEN {REVOKED_LEASE_END}
                     ELSE new_due_at END,
                 lease = CASE WHEN running OR {REVOKED_LEASE_END} IS NOT NULL THEN lease
                     WHEN new_status = 'cancelled' THEN lease || '@' || due_at END,
                 attempt_id = CASE WHEN running THEN attempt_id END,
                 attempt_started_at = CASE WHEN running THEN attempt_started_at END,
                 progress = CASE WHEN run = new_run THEN progress END, run = new_run,
                 confirm_by = new_confirm_by, finished_at = new_finished_at,
                 replay_asked = new_replay_asked, attempts = new_attempts,
                 deferrals = new_deferrals, replayed_at = new_replayed_at,
                 earlier_attempts = new_earlier_attempts, first_attempt_at = new_first_attempt_at,
                 last_wait = new_last_wait, confirmation = new_confirmation, hooked = new_hooked,
                 message = new_message
             FROM picked WHERE {} AND revision = read_revision RETURNING seq, revision",
            self.dialect.joins_picked
        );
        let messages = Vec::from_iter(changes.iter().map(|change| message::stored(&change.job)));
        let jobs = changes.iter().zip(&messages);
        let jobs =
            Vec::from_iter(jobs.map(|(it, message)| job_columns(&it.job, message.as_deref())));
        let rows = self.fetch_for_each(jobs, &sql, &[]).await?;
        rows.iter().map(|row| Ok((row.int("seq")?, row.int("revision")? - 1))).collect()
    }
}

fn job_columns<'a>(job: &'a State, message: Option<&'a str>) -> Columns<'a, 18> {
    let (due_at, confirm_by, finished_at) = match job.phase {
        Phase::Waiting { due } | Phase::Deferred { due } => (Some(due), None, None),
        Phase::Running(_) => (None, None, None),
        Phase::AwaitingConfirmation { until } => (None, Some(until), None),
        Phase::Final { at, .. } => (None, None, Some(at)),
    };
    let replay_asked = matches!(job.phase, Phase::Running(Lease { replay_asked: true, .. }));
    [
        ("picked_seq", Arg::int(job.seq)),
        ("read_revision", Arg::int(job.revision)),
        ("running", Arg::Flag(matches!(job.phase, Phase::Running(_)))),
        ("new_status", Arg::text(job.phase.status().name())),
        ("new_due_at", Arg::time(due_at)),
        ("new_confirm_by", Arg::time(confirm_by)),
        ("new_finished_at", Arg::time(finished_at)),
        ("new_replay_asked", Arg::Flag(replay_asked)),
        ("new_attempts", Arg::int(job.attempts)),
        ("new_deferrals", Arg::int(job.deferrals)),
        ("new_run", Arg::int(job.run.number)),
        ("new_replayed_at", Arg::time(job.run.began_at)),
        ("new_earlier_attempts", Arg::int(job.run.earlier_attempts)),
        ("new_first_attempt_at", Arg::time(job.run.first_attempt_at)),
        ("new_last_wait", Arg::int(time::millis(job.run.last_wait))),
        ("new_confirmation", Arg::Text(job.run.confirmation.as_deref())),
        ("new_hooked", Arg::Flag(job.hooked)),
        ("new_message", Arg::Text(message)),
    ]
}

fn attempt_columns(change: &Change) -> Option<Columns<'_, 8>> {
    let attempt = change.attempt.as_ref()?;
    Some([
        ("job", Arg::int(change.job.seq)),
        ("number", Arg::int(change.job.attempts)),
        ("id", Arg::text(&attempt.lease.attempt_id)),
        ("run", Arg::int(attempt.run)),
        ("started_at", Arg::time(attempt.lease.started_at)),
        ("finished_at", Arg::time(change.now)),
        ("outcome", Arg::text(attempt.outcome.name())),
        ("error", Arg::Text(attempt.error.as_deref())),
    ])
}

fn notice_columns(change: &Change) -> Option<Columns<'_, 6>> {
    let ended = change.notice.as_ref()?;
    Some([
        ("job", Arg::int(ended.seq)),
        ("run", Arg::int(ended.run.number)),
        ("status", Arg::text(ended.phase.status().name())),
        ("attempts", Arg::int(ended.attempts)),
        ("finished_at", Arg::time(change.now)),
        ("message", Arg::Text(ended.message.as_deref())),
    ])
}
