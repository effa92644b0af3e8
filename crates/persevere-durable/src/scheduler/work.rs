//! What a scheduler does with a claimed job, a claimed notice and an overdue confirmation.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use tracing::Instrument;

use super::Scheduler;
use crate::error::{Error, ErrorKind, Result};
use crate::lifecycle::{Ending, Lease, Phase, State};
use crate::setback::Kind;
use crate::store::{Claim, Patience, read_notice, read_state, reconnecting};
use crate::{Job, Setback, text};

/// An answer is worth waiting for the database until its task is dropped.
const UNTIL_DROPPED: Patience<'static> = Patience::While(&|| true);

/// Runs users' code, and describes its panic.
async fn guarded<A>(who: &str, call: impl Future<Output = A>) -> Result<A, String> {
    AssertUnwindSafe(call).catch_unwind().await.map_err(|panic| text::panic_message(who, &*panic))
}

impl<T: DeserializeOwned + Send + 'static> Scheduler<T> {
    pub(super) async fn attempt(&self, claim: Claim) -> Result<()> {
        let job = read_state(&claim.row)?;
        let Phase::Running(lease) = &job.phase else {
            return Err(Error::new(ErrorKind::Database, "a claimed job is not running"));
        };
        let span = tracing::info_span!("job", queue = self.queue.name(), id = job.id);
        let ending = match job.obstacle(lease, &self.settings) {
            Some(ending) => ending,
            None => self.call_handler(&claim, &job, lease).instrument(span.clone()).await?,
        };
        self.end_claim(&claim, &job, &ending).instrument(span).await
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

    async fn end_claim(&self, claim: &Claim, claimed: &State, ending: &Ending) -> Result<()> {
        let (queue, hooked, now) = (&self.queue, self.hook.is_some(), claim.clock.now());
        let written = reconnecting(UNTIL_DROPPED, |_| async {
            let mut session = queue.store.writer().await?;
            let mut current = Some(claimed.clone());
            // A confirmation or a replay may have come meanwhile, and then the job is read again.
            while let Some(change) = current.and_then(|job| {
                job.end_claim(&claim.held.token, ending, &self.settings, hooked, now)
            }) {
                if session.write(&queue.name, &change).await? {
                    return Ok(Some(change));
                }
                current = session.find(&queue.name, &claimed.id).await?.map(|(job, _)| job);
            }
            Ok(None)
        })
        .await?;
        match written {
            Some(change) => {
                let (status, reason) = (change.job.phase.status(), change.job.message);
                tracing::debug!(%status, attempts = change.job.attempts, reason, "answer stored");
            }
            None => tracing::warn!("the lease had ended, so the answer changes nothing"),
        }
        Ok(())
    }

    pub(super) async fn notify(&self, claim: Claim) -> Result<()> {
        let Some(hook) = &self.hook else { return Ok(()) };
        let call = async { hook(read_notice(&claim.row)?).await };
        let result = guarded("hook", call).await.unwrap_or_else(|panic| Err(panic.into()));
        if let Err(error) = &result {
            let (id, error) = (claim.row.text("id")?, text::message(error));
            tracing::warn!(queue = self.queue.name(), id, error, "the hook will be called again");
        }
        reconnecting(UNTIL_DROPPED, |_| async {
            let mut session = self.queue.store.writer().await?;
            match result {
                Ok(()) => session.delete_notice(&claim.held).await,
                Err(_) => session.postpone_notice(&claim.held, self.settings.interval).await,
            }
        })
        .await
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
        for change in &changes {
            // If the write does not hold, the confirmation or another instance came first.
            reconnecting(patience, |_| async {
                queue.store.writer().await?.write(&queue.name, change).await
            })
            .await?;
            queue.bells.notices.send_replace(());
        }
        Ok(changes.len())
    }
}
