//! Reading a job's row.

use super::message;
use super::row::{Arg, Row};
use super::session::Session;
use crate::clock::Clock;
use crate::error::Result;
use crate::lifecycle::{Lease, Phase, Run, State};
use crate::{Status, time};

/// The columns behind a [`State`].
pub(super) const STATE: &str = "seq, id, status, revision, received_at, due_at, finished_at, \
    attempts, deferrals, run, replayed_at, replay_asked, earlier_attempts, first_attempt_at, \
    last_wait, lease, attempt_id, attempt_started_at, needs_confirmation, confirm_by, \
    confirmation, hooked, message, enqueued_at";

pub(crate) fn read_state(row: &Row) -> Result<State> {
    let phase = match row.parse("status", Status::from_name)? {
        Status::Waiting => Phase::Waiting { due: row.time("due_at")? },
        Status::Deferred => Phase::Deferred { due: row.time("due_at")? },
        Status::Running => Phase::Running(Lease {
            token: row.text("lease")?,
            until: row.time("due_at")?,
            attempt_id: row.text("attempt_id")?,
            started_at: row.time("attempt_started_at")?,
            replay_asked: row.flag("replay_asked")?,
        }),
        Status::AwaitingConfirmation => {
            Phase::AwaitingConfirmation { until: row.time("confirm_by")? }
        }
        status => Phase::Final { status, at: row.time("finished_at")? },
    };
    Ok(message::take_note(State {
        seq: row.int("seq")?,
        id: row.text("id")?,
        revision: row.int("revision")?,
        phase,
        received_at: row.time("received_at")?,
        was_given_receipt: row.maybe_time("enqueued_at")?.is_some(),
        attempts: row.count("attempts")?,
        deferrals: row.count("deferrals")?,
        deferred_since: None,
        run: Run {
            number: row.count("run")?,
            began_at: row.maybe_time("replayed_at")?,
            earlier_attempts: row.count("earlier_attempts")?,
            first_attempt_at: row.maybe_time("first_attempt_at")?,
            last_wait: time::duration(row.int("last_wait")?),
            confirmation: row.maybe_text("confirmation")?,
        },
        needs_confirmation: row.flag("needs_confirmation")?,
        hooked: row.flag("hooked")?,
        message: row.maybe_text("message")?,
    }))
}

impl Session<'_> {
    /// The jobs that `filter` picks, each with the store's clock.
    pub(super) async fn states(
        &mut self,
        filter: &str,
        args: &[Arg<'_>],
    ) -> Result<Vec<(State, Clock)>> {
        let now = self.dialect.now;
        let sql = format!("SELECT {STATE}, {now} AS now FROM persevere_jobs WHERE {filter}");
        let rows = self.fetch(sql, args).await?;
        rows.iter().map(|row| Ok((read_state(row)?, self.clock(row)?))).collect()
    }

    pub async fn find(&mut self, queue: &str, id: &str) -> Result<Option<(State, Clock)>> {
        Ok(self.states("queue = $2 AND id = $3", &[Arg::text(queue), Arg::text(id)]).await?.pop())
    }

    /// Some of the jobs whose confirmation is overdue.
    pub async fn overdue(&mut self, queue: &str) -> Result<Vec<(State, Clock)>> {
        let filter = format!(
            "queue = $2 AND confirm_by <= {}
             ORDER BY confirm_by LIMIT 256",
            self.dialect.now
        );
        self.states(&filter, &[Arg::text(queue)]).await
    }

    /// Whether the lease was still held.
    pub async fn save_progress(&mut self, seq: i64, token: &str, json: &str) -> Result<bool> {
        let sql =
            "UPDATE persevere_jobs SET progress = $4 WHERE seq = $2 AND lease = $3 RETURNING seq";
        Ok(!self.fetch(sql, &[Arg::int(seq), Arg::text(token), Arg::text(json)]).await?.is_empty())
    }
}
