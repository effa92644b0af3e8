//! A notice is a pending call of the hook. It is written with the final outcome and deleted after
//! the hook has succeeded, so a crash cannot lose the call.

use serde::de::DeserializeOwned;

use super::LeaseKey;
use super::session::Session;
use super::sql::Row;
use crate::error::Result;
use crate::{Finished, Status, text};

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
}
