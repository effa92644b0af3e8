//! Calling the handler for a claimed job.

use serde::de::DeserializeOwned;
use tracing::Instrument;

use super::builder::Scheduler;
use super::completion::Completion;
use super::supervise::{Interruption, LeaseStart};
use crate::error::{Error, ErrorKind, Result};
use crate::lifecycle::{ClaimOutcome, Lease, Phase, State};
use crate::setback::Kind;
use crate::store::{Claim, read_state};
use crate::time::{self, Time};
use crate::{Job, Setback, text};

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
        if let ClaimOutcome::Returned(Err(setback)) = &mut outcome {
            match setback.kind {
                Kind::CircuitOpen => {
                    setback.pacing = self.shared.pacer.after_rejection(at, setback.wait_from(at));
                }
                Kind::Defer | Kind::Unreadable => self.log_deferral(id, setback.kind, at),
                _ => {}
            }
        }
        Ok(Completion::Job { claimed: Box::new(job), key: claim.key, outcome, at })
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
                Err(error) => {
                    return ClaimOutcome::Returned(Err(Setback::new(Kind::Unreadable, error)));
                }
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

    /// The reason may quote the payload, so it goes only into the job's message.
    fn log_deferral(&self, id: &str, kind: Kind, at: Time) {
        let (reminder, what) = match kind {
            Kind::Unreadable => (
                &self.shared.unreadable_payloads,
                "the payload cannot be read, so jobs are deferred",
            ),
            _ => (&self.shared.deferrals, "the handler defers jobs"),
        };
        let period = self.settings.defer_every.max(self.settings.interval);
        if let Some(lasted) = reminder.admits(time::duration(at.millis()), period) {
            tracing::warn!(queue = self.queue.name(), id, ?lasted, "{what}");
        }
    }
}
