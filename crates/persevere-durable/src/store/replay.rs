//! Finding the jobs of a bulk replay, one batch after another.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::row::Arg;
use super::session::Session;
use crate::Status;
use crate::clock::Clock;
use crate::error::Result;
use crate::lifecycle::{Change, Phase, State};
use crate::time::Time;

/// The jobs that a bulk replay has yet to read. Times are in milliseconds.
pub(crate) struct ReplayCursor {
    status: Status,
    first_time: i64,
    last_time: i64,
    after_seq: i64,
    last_seq: i64,
    /// Replayed jobs that could finish again by `last_time`, on a clock that stands or is behind.
    may_return: HashSet<i64>,
}

impl ReplayCursor {
    /// Moves past `job`, and replays it unless that has been done.
    pub fn replay(&mut self, job: State, now: Time) -> Option<Change> {
        self.after_seq = job.seq;
        if let Phase::Final { at, .. } = job.phase {
            self.first_time = at.millis();
            if self.may_return.contains(&job.seq) {
                return None;
            }
            if now.millis() <= self.last_time {
                self.may_return.insert(job.seq);
            }
        }
        Some(job.replay(now))
    }
}

impl Session<'_> {
    /// It ends at the jobs that were the last to be enqueued and to finish, so that the replay ends.
    pub async fn replay_cursor(
        &mut self,
        queue: &str,
        status: Status,
        times: RangeInclusive<i64>,
    ) -> Result<ReplayCursor> {
        let sql = "SELECT COALESCE((SELECT max(seq) FROM persevere_jobs), 0) AS seq,
                       COALESCE(max(finished_at), 0) AS finished_at
                   FROM persevere_jobs WHERE status = $2 AND queue = $3 AND finished_at IS NOT NULL";
        let row = &self.fetch(sql, &[Arg::text(status.name()), Arg::text(queue)]).await?[0];
        let (first_time, end) = times.into_inner();
        Ok(ReplayCursor {
            status,
            first_time,
            last_time: if status.is_final() { end.min(row.int("finished_at")?) } else { end },
            after_seq: i64::MIN,
            last_seq: row.int("seq")?,
            may_return: HashSet::new(),
        })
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
