//! Claiming rows and renewing their leases. While a row is leased, its `due_at` is the end of the
//! lease, so one index finds both new work and the work of dead workers.

use std::collections::HashSet;
use std::time::Duration;

use super::jobs::STATE;
use super::row::{Arg, Row};
use super::session::Session;
use crate::clock::Clock;
use crate::error::Result;
use crate::time;

/// Cancelling a running job revokes its lease, by adding `@` and the lease's end to the token of 32
/// characters. No worker's token matches that, but the handler may run until then.
pub(super) const REVOKED_LEASE_END: &str = "CAST(NULLIF(substr(lease, 34), '') AS BIGINT)";

/// The tables whose rows are leased.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Table {
    Jobs,
    Notices,
}

/// Which of the due rows a claim takes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Order {
    Oldest,
    Newest,
}

/// Identifies a lease on one row.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct LeaseKey {
    pub seq: i64,
    pub token: String,
}

impl LeaseKey {
    pub(super) fn columns(&self) -> [(&'static str, Arg<'_>); 2] {
        [("picked_seq", Arg::int(self.seq)), ("token", Arg::text(&self.token))]
    }
}

pub(crate) struct Claim {
    pub key: LeaseKey,
    pub row: Row,
    pub clock: Clock,
}

impl Table {
    fn name(self) -> &'static str {
        match self {
            Self::Jobs => "persevere_jobs",
            Self::Notices => "persevere_notices",
        }
    }

    /// What a claim sets besides the lease.
    fn on_claim(self, now: &str) -> String {
        match self {
            // An attempt left open keeps its id, by which the new holder knows it was lost. A job
            // with no receipt of its own, no attempt and no message is being claimed for the first
            // time, and if it was for later, its deadlines count from when it fell due.
            Self::Jobs => format!(
                ", status = 'running', revision = revision + 1,
                 attempt_id = COALESCE(attempt_id, $3 || '-' || seq),
                 attempt_started_at = COALESCE(attempt_started_at, {now}),
                 replayed_at = COALESCE(replayed_at, CASE WHEN due_at > received_at
                     AND enqueued_at IS NULL AND status = 'waiting' AND attempts = 0
                     AND message IS NULL THEN due_at END)"
            ),
            Self::Notices => String::new(),
        }
    }

    fn columns(self, now: &str) -> String {
        match self {
            Self::Jobs => format!("{STATE}, payload, progress, {now} AS now"),
            Self::Notices => format!(
                "seq, run, status, attempts, finished_at, message, failures, {now} AS now,
                 (SELECT id FROM persevere_jobs j WHERE j.seq = job) AS id,
                 (SELECT payload FROM persevere_jobs j WHERE j.seq = job) AS payload"
            ),
        }
    }
}

impl Session<'_> {
    /// Leases up to `limit` of the rows that are due.
    pub async fn claim(
        &mut self,
        table: Table,
        queue: &str,
        token: &str,
        lease: Duration,
        limit: u32,
        order: Order,
    ) -> Result<Vec<Claim>> {
        let order = if order == Order::Newest { "due_at DESC, seq DESC" } else { "due_at, seq" };
        let (name, dialect) = (table.name(), self.dialect);
        let (now, skip_locked, is_picked) = (dialect.now, dialect.skip_locked, dialect.is_picked);
        // Unless it is materialized, PostgreSQL may run the pick once a row and pass the limit.
        // With the limit as an argument, it would plan each claim on a large table anew.
        let sql = format!(
            "WITH picked AS MATERIALIZED (
                 SELECT seq AS picked_seq FROM {name} WHERE queue = $2 AND due_at <= {now}
                 ORDER BY {order} LIMIT {limit} {skip_locked}
             )
             UPDATE {name} SET lease = $3, due_at = {now} + $4 {} WHERE {is_picked} RETURNING {}",
            table.on_claim(now),
            table.columns(now),
        );
        let args = [Arg::text(queue), Arg::text(token), Arg::int(time::millis(lease))];
        let rows = self.fetch(sql, &args).await?;
        self.claims(rows, token)
    }

    /// Finds and renews the rows that a claim leased, when its reply was lost with the connection.
    pub async fn recover(
        &mut self,
        table: Table,
        queue: &str,
        token: &str,
        lease: Duration,
    ) -> Result<Vec<Claim>> {
        let now = self.dialect.now;
        let sql = format!(
            "UPDATE {} SET due_at = {now} + $4
             WHERE queue = $2 AND due_at <= {now} + $4 AND lease = $3 RETURNING {}",
            table.name(),
            table.columns(now),
        );
        let args = [Arg::text(queue), Arg::text(token), Arg::int(time::millis(lease))];
        let rows = self.fetch(sql, &args).await?;
        self.claims(rows, token)
    }

    fn claims(&self, rows: Vec<Row>, token: &str) -> Result<Vec<Claim>> {
        let claim = |row: Row| {
            let key = LeaseKey { seq: row.int("seq")?, token: token.to_owned() };
            Ok(Claim { key, clock: self.clock(&row)?, row })
        };
        let mut claims = rows.into_iter().map(claim).collect::<Result<Vec<_>>>()?;
        claims.sort_by_key(|claim| claim.key.seq);
        Ok(claims)
    }

    /// Gives up those of these jobs' leases that were revoked, now that their handlers have ended.
    /// A job that has been replayed meanwhile is then due at once.
    pub async fn give_up_revoked(&mut self, keys: &[&LeaseKey]) -> Result<()> {
        let (now, joins_picked) = (self.dialect.now, self.dialect.joins_picked);
        let sql = format!(
            "UPDATE persevere_jobs
             SET lease = NULL, due_at = CASE WHEN due_at > {now} THEN {now} ELSE due_at END
             FROM picked WHERE {joins_picked} AND lease LIKE token || '@%'"
        );
        let leases = Vec::from_iter(keys.iter().map(|key| key.columns()));
        self.fetch_for_each(leases, &sql, &[]).await.map(drop)
    }

    /// Makes each lease end `lease` from now, and gives those that are no longer held.
    pub async fn renew(
        &mut self,
        table: Table,
        keys: &[&LeaseKey],
        lease: Duration,
    ) -> Result<HashSet<LeaseKey>> {
        let sql = format!(
            "UPDATE {} SET due_at = {} + $3 FROM picked
             WHERE {} AND lease = token RETURNING seq, lease",
            table.name(),
            self.dialect.now,
            self.dialect.joins_picked,
        );
        let leases = Vec::from_iter(keys.iter().map(|key| key.columns()));
        let mut lost: HashSet<_> = keys.iter().copied().cloned().collect();
        for row in self.fetch_for_each(leases, &sql, &[Arg::int(time::millis(lease))]).await? {
            lost.remove(&LeaseKey { seq: row.int("seq")?, token: row.text("lease")? });
        }
        Ok(lost)
    }
}
