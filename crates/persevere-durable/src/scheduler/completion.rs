//! How calls ended, and storing that.

use std::time::Duration;

use super::builder::Scheduler;
use crate::error::Result;
use crate::lifecycle::{Change, ClaimOutcome, State};
use crate::setback::Kind;
use crate::store::{LeaseKey, Session};
use crate::time::Time;

/// How a claim ended. The worker keeps it until a batch has stored it.
pub(super) enum Completion {
    Job {
        claimed: Box<State>,
        key: LeaseKey,
        outcome: ClaimOutcome,
        at: Time,
    },
    /// The worker has dropped the handler, and has no answer to store.
    Dropped(LeaseKey),
    HookSucceeded(LeaseKey),
    HookFailed {
        key: LeaseKey,
        wait: Duration,
    },
}

impl Completion {
    pub fn seq(&self) -> i64 {
        let (Self::Job { key, .. }
        | Self::Dropped(key)
        | Self::HookSucceeded(key)
        | Self::HookFailed { key, .. }) = self;
        key.seq
    }

    /// Whether the handler did nothing but put the job off.
    pub fn is_put_off(&self) -> bool {
        matches!(self, Self::Job { outcome: ClaimOutcome::Returned(Err(setback)), .. }
            if matches!(setback.kind, Kind::CircuitOpen | Kind::Defer | Kind::Unreadable))
    }
}

/// A lease, how its claim ended, and when.
type EndedClaim<'a> = (&'a LeaseKey, &'a ClaimOutcome, Time);

impl<T> Scheduler<T> {
    /// Storing a completion twice does no harm, because the first write ends its lease.
    pub(super) async fn store_completions(
        &self,
        session: &mut Session<'_>,
        completions: &[Completion],
    ) -> Result<()> {
        let (mut jobs, mut succeeded, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        let mut no_longer_held = Vec::new();
        for completion in completions {
            match completion {
                Completion::Job { claimed, key, outcome, at } => {
                    jobs.push((State::clone(claimed), (key, outcome, *at)));
                }
                Completion::Dropped(key) => no_longer_held.push(key),
                Completion::HookSucceeded(key) => succeeded.push(key),
                Completion::HookFailed { key, wait } => failed.push((key, *wait)),
            }
        }
        session.delete_notices(&succeeded).await?;
        session.postpone_notices(&failed).await?;
        while !jobs.is_empty() {
            jobs = self.end_claims(session, jobs, &mut no_longer_held).await?;
        }
        session.give_up_revoked(&no_longer_held).await
    }

    /// Returns the current state of the jobs that could not be written, because a confirmation, a
    /// replay, a cancellation or a takeover changed them while they ran.
    async fn end_claims<'a>(
        &self,
        session: &mut Session<'_>,
        jobs: Vec<(State, EndedClaim<'a>)>,
        no_longer_held: &mut Vec<&'a LeaseKey>,
    ) -> Result<Vec<(State, EndedClaim<'a>)>> {
        let (queue, hooked) = (self.queue.name(), self.hook.is_some());
        let (mut changes, mut ended_claims) = (Vec::new(), Vec::new());
        for (job, ended @ (key, outcome, at)) in jobs {
            let id = job.id.clone();
            match job.end_claim(&key.token, outcome, &self.settings, hooked, at) {
                Some(change) => {
                    changes.push(change);
                    ended_claims.push(ended);
                }
                None => {
                    tracing::warn!(queue, id, "the lease has ended, so the answer is dropped");
                    no_longer_held.push(key);
                }
            }
        }
        let written = session.write(queue, &changes).await?;
        let mut changed = Vec::new();
        for ((Change { job, .. }, ended), written) in
            changes.into_iter().zip(ended_claims).zip(written)
        {
            if written {
                let (status, attempts) = (job.phase.status(), job.attempts);
                tracing::debug!(queue, id = job.id, %status, attempts, reason = job.message, "answered");
            } else if let Some((current, _)) = session.find(queue, &job.id).await? {
                changed.push((current, ended));
            }
        }
        Ok(changed)
    }
}
