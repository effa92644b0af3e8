//! One batch of a worker's database work. It stores completions, renews leases and claims more rows
//! in one transaction, so that a busy queue needs one commit for many jobs.

use std::collections::HashSet;
use std::time::Duration;

use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::Scheduler;
use super::execute::Completion;
use crate::clock::ClockReading;
use crate::error::Result;
use crate::store::{CallTimeout, Claim, LeaseKey, Table, reconnecting};

pub(super) struct BatchRequest<'a> {
    pub table: Table,
    pub completions: &'a [Completion],
    /// The leases of the calls that are still running.
    pub leases: Vec<&'a LeaseKey>,
    /// No lease in `leases` was taken or renewed before this.
    pub leased_at: ClockReading,
    /// How many rows to claim.
    pub claim_limit: u32,
}

pub(super) struct BatchResult {
    pub leased_at: ClockReading,
    /// Leases that another scheduler has taken over.
    pub lost: HashSet<LeaseKey>,
    pub claims: Vec<Claim>,
    /// Whether it asked for rows and found that no more are due.
    pub exhausted: bool,
}

impl<T: DeserializeOwned + Send + 'static> Scheduler<T> {
    pub(super) fn renew_every(&self) -> Duration {
        self.settings.lease / 3
    }

    /// Claims come last, so that after an outage a worker does not take over its own jobs, and no
    /// transaction waits for a row while it holds claimed ones.
    pub(super) async fn run_batch(
        &self,
        request: &BatchRequest<'_>,
        timeout: CallTimeout<'_>,
    ) -> Result<BatchResult> {
        let BatchRequest { table, completions, ref leases, leased_at, claim_limit } = *request;
        let (queue, lease) = (&self.queue, self.settings.lease);
        let token = &Uuid::new_v4().simple().to_string();
        reconnecting(timeout, |is_retry| async move {
            let mut session = queue.store.writer().await?;
            let now = ClockReading::now(session.manual_now);
            let renew = !leases.is_empty() && now.since(leased_at) >= self.renew_every();
            let leased_at = if renew || leases.is_empty() { now } else { leased_at };
            let mut batch =
                BatchResult { leased_at, lost: HashSet::new(), claims: vec![], exhausted: false };

            // An idle poll is a single statement.
            let in_transaction = renew || !completions.is_empty();
            if in_transaction {
                session.begin().await?;
            }
            self.store_completions(&mut session, completions).await?;
            if renew {
                batch.lost = session.renew(table, leases, lease).await?;
            }
            // An earlier try may have leased rows before its reply was lost. Unless they are
            // recovered, each loses an attempt.
            if is_retry && claim_limit > 0 {
                batch.claims = session.recover(table, &queue.name, token, lease).await?;
                batch.claims.truncate(claim_limit as usize);
            }
            if batch.claims.is_empty() && claim_limit > 0 {
                batch.claims = session.claim(table, &queue.name, token, lease, claim_limit).await?;
                batch.exhausted = batch.claims.len() < claim_limit as usize;
            }
            if in_transaction {
                session.commit().await?;
            }
            Ok(batch)
        })
        .await
    }
}
