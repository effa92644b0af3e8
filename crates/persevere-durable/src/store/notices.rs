//! Calls that the hook is owed. A notice is written with its final outcome and deleted after the
//! hook has succeeded, so no crash can come between the two.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::Held;
use super::session::Session;
use super::sql::{Arg, Row};
use crate::error::Result;
use crate::lifecycle::State;
use crate::time::{self, Time};
use crate::{Finished, Status, text};

pub(super) async fn insert(
    session: &mut Session<'_>,
    queue: &str,
    ended: &State,
    at: Time,
) -> Result<()> {
    let sql = format!(
        "INSERT INTO persevere_notices (job, queue, run, status, attempts, finished_at, message, due_at)
         VALUES ($2, $3, $4, $5, $6, $7, $8, {})",
        session.dialect.now
    );
    let args = [
        Arg::int(ended.seq),
        Arg::text(queue),
        Arg::int(ended.run.number),
        Arg::text(ended.phase.status().name()),
        Arg::int(ended.attempts),
        Arg::time(at),
        Arg::Text(ended.message.as_deref()),
    ];
    session.fetch(sql, &args).await.map(drop)
}

pub(crate) fn read_notice<T: DeserializeOwned>(row: &Row) -> Result<Finished<T>> {
    Ok(Finished {
        id: row.text("id")?,
        run: row.count("run")?,
        status: row.parse("status", Status::from_name)?,
        attempts: row.count("attempts")?,
        finished_at: row.time("finished_at")?.into(),
        message: row.maybe_text("message")?,
        payload: text::from_json("payload", row.bytes("payload")?).ok(),
    })
}

impl Session<'_> {
    pub async fn delete_notice(&mut self, held: &Held) -> Result<()> {
        let sql = "DELETE FROM persevere_notices WHERE seq = $2 AND lease = $3";
        self.fetch(sql, &[Arg::int(held.seq), Arg::text(&held.token)]).await.map(drop)
    }

    pub async fn postpone_notice(&mut self, held: &Held, by: Duration) -> Result<()> {
        let sql = format!(
            "UPDATE persevere_notices SET lease = NULL, due_at = {} + $4
             WHERE seq = $2 AND lease = $3",
            self.dialect.now
        );
        let args = [Arg::int(held.seq), Arg::text(&held.token), Arg::int(time::millis(by))];
        self.fetch(sql, &args).await.map(drop)
    }
}
