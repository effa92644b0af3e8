//! A notice is a pending call of the hook. It is written with the final outcome and deleted after
//! the hook has succeeded, so a crash cannot lose the call.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::leases::LeaseKey;
use super::row::{Arg, Row};
use super::session::Session;
use crate::error::Result;
use crate::{Finished, Status, text, time};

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
    pub async fn delete_notices(&mut self, keys: &[&LeaseKey]) -> Result<()> {
        let sql = format!(
            "DELETE FROM persevere_notices
             WHERE {} AND (seq, lease) IN (SELECT picked_seq, token FROM picked)",
            self.dialect.is_picked
        );
        let notices = Vec::from_iter(keys.iter().map(|key| key.columns()));
        self.fetch_for_each(notices, &sql, &[]).await.map(drop)
    }

    /// Counts a failure of each call, and makes it due after its wait.
    pub async fn postpone_notices(&mut self, failed: &[(&LeaseKey, Duration)]) -> Result<()> {
        let sql = format!(
            "UPDATE persevere_notices SET due_at = {} + wait, failures = failures + 1, lease = NULL
             FROM picked WHERE {} AND lease = token",
            self.dialect.now, self.dialect.joins_picked
        );
        let notices = failed.iter().map(|(key, wait)| {
            let [seq, token] = key.columns();
            [seq, token, ("wait", Arg::int(time::millis(*wait)))]
        });
        self.fetch_for_each(Vec::from_iter(notices), &sql, &[]).await.map(drop)
    }

    /// Whoever cancels a job cannot know whether the queue has a hook, and so always writes a
    /// notice. This deletes some of those, for a scheduler that has none.
    pub async fn forget_cancellations(&mut self, queue: &str) -> Result<()> {
        let sql = format!(
            "DELETE FROM persevere_notices WHERE seq IN (
                 SELECT seq FROM persevere_notices WHERE queue = $2 AND status = 'cancelled'
                     AND NOT (SELECT hooked FROM persevere_jobs j WHERE j.seq = job)
                 LIMIT 10000 {}
             )",
            self.dialect.skip_locked
        );
        self.fetch(sql, &[Arg::text(queue)]).await.map(drop)
    }
}
