//! A lane's visit to the database. It stores the answers that have gathered, renews leases and
//! claims more, all in one transaction, so that a busy queue pays one commit for many jobs.

use std::collections::HashSet;
use std::time::Duration;

use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::Scheduler;
use super::work::Answer;
use crate::clock::Moment;
use crate::error::Result;
use crate::store::{Claim, Held, Patience, Table, reconnecting};

pub(super) struct Errand<'a> {
    pub table: Table,
    pub answers: &'a [Answer],
    /// The leases of the calls that are still running.
    pub held: Vec<&'a Held>,
    /// None of those is older than this.
    pub leased_at: Moment,
    /// How many rows to claim.
    pub room: u32,
}

pub(super) struct Turn {
    pub leased_at: Moment,
    /// Leases that turned out to be someone else's.
    pub lost: HashSet<Held>,
    pub claims: Vec<Claim>,
    /// Whether it asked for rows and found that no more are due.
    pub exhausted: bool,
}

impl<T: DeserializeOwned + Send + 'static> Scheduler<T> {
    pub(super) fn renew_every(&self) -> Duration {
        self.settings.lease / 3
    }

    /// Claiming comes last. So a lane that is back from an outage does not take over its own jobs,
    /// and no transaction waits for a row while it holds claimed ones.
    pub(super) async fn turn(&self, errand: &Errand<'_>, patience: Patience<'_>) -> Result<Turn> {
        let Errand { table, answers, ref held, leased_at, room } = *errand;
        let (queue, lease) = (&self.queue, self.settings.lease);
        let token = &Uuid::new_v4().simple().to_string();
        reconnecting(patience, |again| async move {
            let mut session = queue.store.writer().await?;
            let now = Moment::now(session.manual_now);
            let renew = !held.is_empty() && now.since(leased_at) >= self.renew_every();
            let leased_at = if renew || held.is_empty() { now } else { leased_at };
            let mut turn =
                Turn { leased_at, lost: HashSet::new(), claims: vec![], exhausted: false };

            // An idle poll is a single statement.
            let together = renew || !answers.is_empty();
            if together {
                session.begin().await?;
            }
            self.store_answers(&mut session, answers).await?;
            if renew {
                turn.lost = session.renew(table, held, lease).await?;
            }
            // Rows leased by a try whose reply was lost would otherwise each lose an attempt.
            if again && room > 0 {
                turn.claims = session.recover(table, &queue.name, token, lease).await?;
                turn.claims.truncate(room as usize);
            }
            if turn.claims.is_empty() && room > 0 {
                turn.claims = session.claim(table, &queue.name, token, lease, room).await?;
                turn.exhausted = turn.claims.len() < room as usize;
            }
            if together {
                session.commit().await?;
            }
            Ok(turn)
        })
        .await
    }
}
