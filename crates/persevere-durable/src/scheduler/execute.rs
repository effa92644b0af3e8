//! Calling the handler for a claimed job, and storing how calls ended.

use std::time::Duration;

use serde::de::DeserializeOwned;
use tracing::Instrument;

use super::Scheduler;
use super::supervise::{Interruption, LeaseStart};
use crate::error::{Error, ErrorKind, Result};
use crate::lifecycle::{Change, ClaimOutcome, Lease, Phase, State};
use crate::setback::Kind;
use crate::store::{Claim, LeaseKey, Session, read_state};
use crate::time::Time;
use crate::{Job, Setback, text};

/// How a claim ended. The worker keeps it until a batch has stored it.
pub(super) enum Completion {
    Job { claimed: Box<State>, token: String, outcome: ClaimOutcome, at: Time },
    HookSucceeded(LeaseKey),
    HookFailed { key: LeaseKey, wait: Duration },
}

impl Completion {
    pub fn seq(&self) -> i64 {
        match self {
            Self::Job { claimed, .. } => claimed.seq,
            Self::HookSucceeded(key) | Self::HookFailed { key, .. } => key.seq,
        }
    }

    /// Whether the handler did nothing but put the job off.
    pub fn is_put_off(&self) -> bool {
        matches!(self, Self::Job { outcome: ClaimOutcome::Returned(Err(setback)), .. }
            if matches!(setback.kind, Kind::CircuitOpen | Kind::Defer))
    }
}

/// A lease's token, how its claim ended, and when.
type EndedClaim<'a> = (&'a str, &'a ClaimOutcome, Time);

impl<T: DeserializeOwned + Send + 'static> Scheduler<T> {
    pub(super) async fn attempt(
        &self,
        claim: Claim,
        lease_start: LeaseStart,
    ) -> Result<Completion> {
        let job = read_state(&claim.row)?;
        let Phase::Running(lease) = &job.phase else {
            return Err(Error::new(ErrorKind::Database, "a claimed job is not running"));
        };
        let (queue, id) = (self.queue.name(), &job.id);
        let mut outcome = match job.outcome_without_handler(lease, &self.settings) {
            Some(ClaimOutcome::Lost) => {
                tracing::warn!(
                    queue,
                    id,
                    "an attempt is lost because its lease ended: its worker stopped, could not \
                     reach the database, or was blocked by a handler"
                );
                ClaimOutcome::Lost
            }
            Some(outcome) => outcome,
            None => {
                let span = tracing::info_span!("job", queue, id);
                self.call_handler(&claim, &job, lease, &lease_start).instrument(span).await?
            }
        };
        let at = claim.clock.now();
        if let ClaimOutcome::Returned(Err(setback)) = &mut outcome
            && setback.kind == Kind::CircuitOpen
        {
            setback.pacing = self.shared.pacer.after_rejection(at, setback.wait_from(at));
        }
        Ok(Completion::Job { claimed: Box::new(job), token: claim.key.token, outcome, at })
    }

    async fn call_handler(
        &self,
        claim: &Claim,
        state: &State,
        lease: &Lease,
        lease_start: &LeaseStart,
    ) -> Result<ClaimOutcome> {
        let json = claim.row.bytes("payload")?;
        let progress = claim.row.maybe_bytes("progress")?.map(<[u8]>::to_vec);
        let call = async {
            let payload = match text::from_json("payload", json) {
                Ok(payload) => payload,
                Err(error) => return self.unreadable(&state.id, error),
            };
            let (queue, state, lease) = (self.queue.clone(), state.clone(), lease.clone());
            let second_statement = self.second_statement.clone();
            let job = Job { payload, queue, state, lease, progress, second_statement };
            ClaimOutcome::Returned((self.handler)(job).await)
        };
        let (queue, id, limit) = (self.queue.name(), &*state.id, self.settings.handler_timeout);
        let setback = match self.supervise(("handler", id), limit, lease_start, call).await {
            Ok(outcome) => return Ok(outcome),
            Err(Interruption::LeaseEnded) => return Ok(ClaimOutcome::Lost),
            Err(Interruption::Panicked(message)) => Setback::new(Kind::Panic, message),
            Err(Interruption::TimedOut(message)) => {
                tracing::warn!(queue, id, "{message}");
                Setback::new(Kind::Timeout, message)
            }
        };
        Ok(ClaimOutcome::Returned(Err(setback)))
    }

    fn unreadable(&self, id: &str, error: Error) -> ClaimOutcome {
        // The error may quote the payload, so it goes only into the job's message.
        let (queue, deferred) = (self.queue.name(), self.settings.defer_unreadable);
        tracing::warn!(queue, id, deferred, "the payload cannot be read");
        if deferred {
            ClaimOutcome::Returned(Err(Setback::defer(error)))
        } else {
            ClaimOutcome::Unreadable(error.to_string())
        }
    }

    /// Storing a completion twice does no harm, because the first write ends its lease.
    pub(super) async fn store_completions(
        &self,
        session: &mut Session<'_>,
        completions: &[Completion],
    ) -> Result<()> {
        let (mut jobs, mut succeeded, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        for completion in completions {
            match completion {
                Completion::Job { claimed, token, outcome, at } => {
                    jobs.push((State::clone(claimed), (token.as_str(), outcome, *at)));
                }
                Completion::HookSucceeded(key) => succeeded.push(key),
                Completion::HookFailed { key, wait } => failed.push((key, *wait)),
            }
        }
        session.delete_notices(&succeeded).await?;
        session.postpone_notices(&failed).await?;
        while !jobs.is_empty() {
            jobs = self.end_claims(session, jobs).await?;
        }
        Ok(())
    }

    /// Returns the current state of the jobs that could not be written, because a confirmation, a
    /// replay, a cancellation or a takeover changed them while they ran.
    async fn end_claims<'a>(
        &self,
        session: &mut Session<'_>,
        jobs: Vec<(State, EndedClaim<'a>)>,
    ) -> Result<Vec<(State, EndedClaim<'a>)>> {
        let (queue, hooked) = (self.queue.name(), self.hook.is_some());
        let (mut changes, mut ended_claims) = (Vec::new(), Vec::new());
        for (job, ended @ (token, outcome, at)) in jobs {
            let id = job.id.clone();
            match job.end_claim(token, outcome, &self.settings, hooked, at) {
                Some(change) => {
                    changes.push(change);
                    ended_claims.push(ended);
                }
                None => tracing::warn!(queue, id, "the lease has ended, so the answer is dropped"),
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
