//! What a scheduler does with a claimed job, a claimed notice and an overdue confirmation.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use tracing::Instrument;

use super::Scheduler;
use crate::error::{Error, ErrorKind, Result};
use crate::lifecycle::{Change, Ending, Lease, Phase, State};
use crate::setback::Kind;
use crate::store::{Claim, Held, Patience, Session, Table, read_notice, read_state, reconnecting};
use crate::time::Time;
use crate::{Job, Setback, text};

/// How a claim ended. It waits in its lane until a turn has stored it.
pub(super) enum Answer {
    Job { claimed: Box<State>, token: String, ending: Ending, at: Time },
    HookSucceeded(Held),
    HookFailed(Held),
}

impl Answer {
    pub fn seq(&self) -> i64 {
        match self {
            Self::Job { claimed, .. } => claimed.seq,
            Self::HookSucceeded(held) | Self::HookFailed(held) => held.seq,
        }
    }
}

/// A lease's token, how its claim ended, and when.
type Verdict<'a> = (&'a str, &'a Ending, Time);

/// Runs users' code, and describes its panic.
async fn guarded<A>(who: &str, call: impl Future<Output = A>) -> Result<A, String> {
    AssertUnwindSafe(call).catch_unwind().await.map_err(|panic| text::panic_message(who, &*panic))
}

impl<T: DeserializeOwned + Send + 'static> Scheduler<T> {
    pub(super) async fn attempt(&self, claim: Claim) -> Result<Answer> {
        let job = read_state(&claim.row)?;
        let Phase::Running(lease) = &job.phase else {
            return Err(Error::new(ErrorKind::Database, "a claimed job is not running"));
        };
        let span = tracing::info_span!("job", queue = self.queue.name(), id = job.id);
        let ending = match job.obstacle(lease, &self.settings) {
            Some(ending) => ending,
            None => self.call_handler(&claim, &job, lease).instrument(span).await?,
        };
        let (claimed, token, at) = (Box::new(job), claim.held.token, claim.clock.now());
        Ok(Answer::Job { claimed, token, ending, at })
    }

    async fn call_handler(&self, claim: &Claim, state: &State, lease: &Lease) -> Result<Ending> {
        let json = claim.row.bytes("payload")?;
        let progress = claim.row.maybe_bytes("progress")?.map(<[u8]>::to_vec);
        let call = async {
            let payload = match text::from_json("payload", json) {
                Ok(payload) => payload,
                Err(error) => return Ending::Unreadable(error.to_string()),
            };
            let (queue, state, lease) = (self.queue.clone(), state.clone(), lease.clone());
            Ending::Answered((self.handler)(Job { payload, queue, state, lease, progress }).await)
        };
        let panicked = |panic| Ending::Answered(Err(Setback::new(Kind::Panic, panic)));
        Ok(guarded("handler", call).await.unwrap_or_else(panicked))
    }

    pub(super) async fn notify(&self, claim: Claim) -> Result<Answer> {
        let Some(hook) = &self.hook else { return Ok(Answer::HookFailed(claim.held)) };
        let call = async { hook(read_notice(&claim.row)?).await };
        let result = guarded("hook", call).await.unwrap_or_else(|panic| Err(panic.into()));
        let Err(error) = result else { return Ok(Answer::HookSucceeded(claim.held)) };
        let (id, error) = (claim.row.text("id")?, text::message(error));
        tracing::warn!(queue = self.queue.name(), id, error, "the hook will be called again");
        Ok(Answer::HookFailed(claim.held))
    }

    /// Storing an answer twice does no harm, because the first time ends its lease.
    pub(super) async fn store_answers(
        &self,
        session: &mut Session<'_>,
        answers: &[Answer],
    ) -> Result<()> {
        let (mut jobs, mut told, mut untold) = (Vec::new(), Vec::new(), Vec::new());
        for answer in answers {
            match answer {
                Answer::Job { claimed, token, ending, at } => {
                    jobs.push((State::clone(claimed), (token.as_str(), ending, *at)));
                }
                Answer::HookSucceeded(held) => told.push(held),
                Answer::HookFailed(held) => untold.push(held),
            }
        }
        session.delete_notices(&told).await?;
        // A notice is claimed again when its lease ends.
        session.renew(Table::Notices, &untold, self.settings.interval).await?;
        while !jobs.is_empty() {
            jobs = self.end_claims(session, jobs).await?;
        }
        Ok(())
    }

    /// Gives back, freshly read, the jobs that changed while they ran: a confirmation, a replay or
    /// a takeover has come.
    async fn end_claims<'a>(
        &self,
        session: &mut Session<'_>,
        jobs: Vec<(State, Verdict<'a>)>,
    ) -> Result<Vec<(State, Verdict<'a>)>> {
        let (queue, hooked) = (self.queue.name(), self.hook.is_some());
        let (mut changes, mut verdicts) = (Vec::new(), Vec::new());
        for (job, verdict @ (token, ending, at)) in jobs {
            let id = job.id.clone();
            match job.end_claim(token, ending, &self.settings, hooked, at) {
                Some(change) => {
                    changes.push(change);
                    verdicts.push(verdict);
                }
                None => tracing::warn!(queue, id, "the lease has ended, so the answer is dropped"),
            }
        }
        let written = session.write(queue, &changes).await?;
        let mut changed = Vec::new();
        for ((Change { job, .. }, verdict), written) in
            changes.into_iter().zip(verdicts).zip(written)
        {
            if written {
                let (status, attempts) = (job.phase.status(), job.attempts);
                tracing::debug!(queue, id = job.id, %status, attempts, reason = job.message, "answered");
            } else if let Some((current, _)) = session.find(queue, &job.id).await? {
                changed.push((current, verdict));
            }
        }
        Ok(changed)
    }

    /// Hands one batch of overdue confirmations to the fallback, and says how many there were.
    pub(super) async fn time_out_some(&self, patience: Patience<'_>) -> Result<usize> {
        let queue = &self.queue;
        let overdue = reconnecting(patience, |_| async {
            queue.store.reader().await?.overdue(&queue.name).await
        })
        .await?;
        let changes: Vec<_> =
            overdue.into_iter().filter_map(|(job, clock)| job.time_out(clock.now())).collect();
        if !changes.is_empty() {
            // Where a write does not hold, the confirmation or another instance came first.
            reconnecting(patience, |_| async {
                queue.store.writer().await?.write_alone(&queue.name, &changes).await
            })
            .await?;
            queue.bells.notices.send_replace(());
        }
        Ok(changes.len())
    }
}
