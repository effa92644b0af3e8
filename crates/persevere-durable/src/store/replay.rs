//! Finding the jobs of a bulk replay, one batch after another.

use std::ops::RangeInclusive;

use super::session::Session;
use super::sql::Arg;
use crate::Status;
use crate::clock::Clock;
use crate::error::Result;
use crate::lifecycle::{Phase, State};

/// The jobs that a bulk replay has yet to read. Times are in milliseconds.
pub(crate) struct ReplayCursor {
    status: Status,
    first_time: i64,
    last_time: i64,
    after_seq: i64,
    last_seq: i64,
}

impl ReplayCursor {
    pub fn move_past(&mut self, job: &State) {
        self.after_seq = job.seq;
        if let Phase::Final { at, .. } = job.phase {
            self.first_time = at.millis();
        }
    }
}

impl Session<'_> {
    /// It leaves out what is enqueued or finishes from now on, so that a job which fails again is
    /// not replayed again, and the replay ends.
    pub async fn replay_cursor(
        &mut self,
        status: Status,
        times: RangeInclusive<i64>,
    ) -> Result<ReplayCursor> {
        let now = self.dialect.now;
        let sql = format!("SELECT {now} AS now, COALESCE(max(seq), 0) AS seq FROM persevere_jobs");
        let row = &self.fetch(sql, &[]).await?[0];
        let (first_time, end) = times.into_inner();
        let last_time = if status.is_final() { end.min(row.int("now")?) } else { end };
        let last_seq = row.int("seq")?;
        Ok(ReplayCursor { status, first_time, last_time, after_seq: i64::MIN, last_seq })
    }

    pub async fn replayable(
        &mut self,
        queue: &str,
        cursor: &ReplayCursor,
        limit: u32,
    ) -> Result<Vec<(State, Clock)>> {
        let picked = if cursor.status.is_final() {
            "(finished_at, seq) > ($4, $6) AND finished_at <= $5 ORDER BY finished_at, seq".into()
        } else {
            format!(
                "received_at BETWEEN $4 AND $5 AND seq > $6 AND NOT replay_asked
                 AND (status NOT IN ('waiting', 'deferred') OR due_at > {}) ORDER BY seq",
                self.dialect.now
            )
        };
        let filter = format!("status = $2 AND queue = $3 AND seq + 0 <= $7 AND {picked} LIMIT $8");
        let args = [
            Arg::text(cursor.status.name()),
            Arg::text(queue),
            Arg::int(cursor.first_time),
            Arg::int(cursor.last_time),
            Arg::int(cursor.after_seq),
            Arg::int(cursor.last_seq),
            Arg::int(limit),
        ];
        self.states(&filter, &args).await
    }
}
