//! One batch of a worker's database work. It stores completions, renews leases and claims more rows
//! in one transaction, so that a busy queue needs one commit for many jobs.

use std::collections::HashSet;
use std::time::Duration;

use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::builder::Scheduler;
use super::completion::Completion;
use crate::clock::ClockReading;
use crate::error::Result;
use crate::store::{CallTimeout, Claim, LeaseKey, Order, Session, Table, Try};

pub(super) struct BatchRequest<'a> {
    pub table: Table,
    pub completions: &'a [Completion],
    /// The leases of the calls that are still running.
    pub leases: Vec<&'a LeaseKey>,
    /// No lease in `leases` was taken or renewed before this.
    pub leased_at: ClockReading,
    /// Renew the leases even if that is not due, to learn which have been ended.
    pub check_leases: bool,
    /// How many rows to claim.
    pub claim_limit: u32,
    pub order: Order,
}

pub(super) struct BatchResult {
    pub leased_at: ClockReading,
    /// Leases that a takeover or a cancellation has ended.
    pub lost: HashSet<LeaseKey>,
    pub claims: Vec<Claim>,
    /// No lease in `claims` began before this.
    pub claimed_at: ClockReading,
    /// Whether it asked for rows and found that no more are due.
    pub exhausted: bool,
}

impl<T: DeserializeOwned + Send + 'static> Scheduler<T> {
    pub(super) async fn run_batch(
        &self,
        request: &BatchRequest<'_>,
        timeout: CallTimeout<'_>,
    ) -> Result<BatchResult> {
        let token = Uuid::new_v4().simple().to_string();
        let timeout = timeout.within_lease(self.settings.lease);
        self.queue.store.call_within(timeout, |this| self.try_batch(this, request, &token)).await
    }

    /// Claims come last, so that after an outage a worker does not take over its own jobs, and no
    /// transaction waits for a row while it holds claimed ones.
    async fn try_batch(
        &self,
        this_try: Try<'_>,
        request: &BatchRequest<'_>,
        token: &str,
    ) -> Result<BatchResult> {
        let BatchRequest { table, ref leases, leased_at, claim_limit, order, .. } = *request;
        let (queue, lease) = (self.queue.name(), self.settings.lease);
        let _turn = match table {
            Table::Jobs => None,
            Table::Notices => Some(self.second_statement.lock().await),
        };
        let mut session = this_try.writer().await?;
        session.begin().await?;
        let now = ClockReading::now(session.manual_now);
        let renew = request.check_leases || now.since(leased_at) >= self.renew_every();
        let mut batch = BatchResult {
            leased_at: if renew || leases.is_empty() { now } else { leased_at },
            lost: HashSet::new(),
            claims: Vec::new(),
            claimed_at: now,
            exhausted: false,
        };

        self.store_completions(&mut session, request.completions).await?;
        if renew {
            batch.lost = session.renew(table, leases, lease).await?;
        }
        // An earlier try may have leased rows before its reply was lost. Unless they are
        // recovered, each loses an attempt.
        if this_try.is_retry && claim_limit > 0 {
            batch.claims = session.recover(table, queue, token, lease).await?;
            batch.claims.truncate(claim_limit as usize);
        }
        if batch.claims.is_empty() && claim_limit > 0 {
            batch.claims = session.claim(table, queue, token, lease, claim_limit, order).await?;
            batch.exhausted = batch.claims.len() < claim_limit as usize;
        }

        // The new calls must not start on a lease that a wait for a lock has spent. After the
        // commit, renewing could meet the next lock and outlast the lease, so only a slow reply
        // to the commit itself is worth that risk.
        batch.renew_claims_after(self.renew_every(), &mut session, table, lease).await?;
        session.commit().await?;
        batch.renew_claims_after(lease - self.renew_every(), &mut session, table, lease).await?;
        Ok(batch)
    }
}

impl BatchResult {
    async fn renew_claims_after(
        &mut self,
        age: Duration,
        session: &mut Session<'_>,
        table: Table,
        lease: Duration,
    ) -> Result<()> {
        let now = ClockReading::now(session.manual_now);
        if now.since(self.claimed_at) >= age {
            let keys = Vec::from_iter(self.claims.iter().map(|claim| &claim.key));
            let lost = session.renew(table, &keys, lease).await?;
            self.claims.retain(|claim| !lost.contains(&claim.key));
            self.claimed_at = now;
        }
        Ok(())
    }
}
