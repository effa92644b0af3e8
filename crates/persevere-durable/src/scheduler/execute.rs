//! What a scheduler does with a claimed job, a claimed notice and an overdue confirmation.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use tracing::Instrument;

use super::Scheduler;
use crate::error::{Error, ErrorKind, Result};
use crate::lifecycle::{Change, ClaimOutcome, Lease, Phase, State};
use crate::setback::Kind;
use crate::store::{
    CallTimeout, Claim, LeaseKey, Session, Table, read_notice, read_state, reconnecting,
};
use crate::time::Time;
use crate::{Job, Setback, text};

/// How a claim ended. The worker keeps it until a batch has stored it.
pub(super) enum Completion {
    Job { claimed: Box<State>, token: String, outcome: ClaimOutcome, at: Time },
    HookSucceeded(LeaseKey),
    HookFailed(LeaseKey),
}

impl Completion {
    pub fn seq(&self) -> i64 {
        match self {
            Self::Job { claimed, .. } => claimed.seq,
            Self::HookSucceeded(key) | Self::HookFailed(key) => key.seq,
        }
    }
}

/// A lease's token, how its claim ended, and when.
type EndedClaim<'a> = (&'a str, &'a ClaimOutcome, Time);

/// Runs the user's code, and turns a panic into a message.
async fn catch_panic<A>(who: &str, call: impl Future<Output = A>) -> Result<A, String> {
    AssertUnwindSafe(call).catch_unwind().await.map_err(|panic| text::panic_message(who, &*panic))
}

impl<T: DeserializeOwned + Send + 'static> Scheduler<T> {
    pub(super) async fn attempt(&self, claim: Claim) -> Result<Completion> {
        let job = read_state(&claim.row)?;
        let Phase::Running(lease) = &job.phase else {
            return Err(Error::new(ErrorKind::Database, "a claimed job is not running"));
        };
        let span = tracing::info_span!("job", queue = self.queue.name(), id = job.id);
        let outcome = match job.outcome_without_handler(lease, &self.settings) {
            Some(outcome) => outcome,
            None => self.call_handler(&claim, &job, lease).instrument(span).await?,
        };
        let (claimed, token, at) = (Box::new(job), claim.key.token, claim.clock.now());
        Ok(Completion::Job { claimed, token, outcome, at })
    }

    async fn call_handler(
        &self,
        claim: &Claim,
        state: &State,
        lease: &Lease,
    ) -> Result<ClaimOutcome> {
        let json = claim.row.bytes("payload")?;
        let progress = claim.row.maybe_bytes("progress")?.map(<[u8]>::to_vec);
        let call = async {
            let payload = match text::from_json("payload", json) {
                Ok(payload) => payload,
                Err(error) => return ClaimOutcome::Unreadable(error.to_string()),
            };
            let (queue, state, lease) = (self.queue.clone(), state.clone(), lease.clone());
            let job = Job { payload, queue, state, lease, progress };
            ClaimOutcome::Returned((self.handler)(job).await)
        };
        let panicked = |panic| ClaimOutcome::Returned(Err(Setback::new(Kind::Panic, panic)));
        Ok(catch_panic("handler", call).await.unwrap_or_else(panicked))
    }

    pub(super) async fn notify(&self, claim: Claim) -> Result<Completion> {
        let Some(hook) = &self.hook else { return Ok(Completion::HookFailed(claim.key)) };
        let call = async { hook(read_notice(&claim.row)?).await };
        let result = catch_panic("hook", call).await.unwrap_or_else(|panic| Err(panic.into()));
        let Err(error) = result else { return Ok(Completion::HookSucceeded(claim.key)) };
        let (id, error) = (claim.row.text("id")?, text::message(error));
        tracing::warn!(queue = self.queue.name(), id, error, "the hook will be called again");
        Ok(Completion::HookFailed(claim.key))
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
                Completion::HookFailed(key) => failed.push(key),
            }
        }
        session.delete_notices(&succeeded).await?;
        // A notice is claimed again when its lease ends.
        session.renew(Table::Notices, &failed, self.settings.interval).await?;
        while !jobs.is_empty() {
            jobs = self.end_claims(session, jobs).await?;
        }
        Ok(())
    }

    /// Returns the current state of the jobs that could not be written, because a confirmation, a
    /// replay or a takeover changed them while they ran.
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

    /// Marks one batch of overdue jobs as unconfirmed, and returns how many there were.
    pub(super) async fn time_out_batch(&self, timeout: CallTimeout<'_>) -> Result<usize> {
        let queue = &self.queue;
        let overdue = reconnecting(timeout, |_| async {
            queue.store.reader().await?.overdue(&queue.name).await
        })
        .await?;
        let changes: Vec<_> =
            overdue.into_iter().filter_map(|(job, clock)| job.time_out(clock.now())).collect();
        if !changes.is_empty() {
            // A write has no effect if the confirmation or another instance came first.
            reconnecting(timeout, |_| async {
                queue.store.writer().await?.write_in_transaction(&queue.name, &changes).await
            })
            .await?;
            queue.wakeups.notices.send_replace(());
        }
        Ok(changes.len())
    }
}
