//! Calling the hook for a claimed notice, and backing off when it fails.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::Scheduler;
use super::execute::Completion;
use super::supervise::{Interruption, LeaseStart};
use crate::error::Result;
use crate::store::{Claim, read_notice};
use crate::text;

/// The failures after which the wait is only the scheduler's interval.
const QUICK_RETRIES: u32 = 3;

const MAX_BACKOFF: Duration = Duration::from_mins(5);

/// Lets ten warnings through in each second.
#[derive(Default)]
pub(super) struct WarningLimit(Mutex<Option<(Instant, u32)>>);

impl WarningLimit {
    fn admits(&self) -> bool {
        let mut window = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        window.take_if(|(began, _)| began.elapsed() >= Duration::from_secs(1));
        let (_, warnings) = window.get_or_insert_with(|| (Instant::now(), 0));
        *warnings += 1;
        *warnings <= 10
    }
}

impl<T: DeserializeOwned + Send + 'static> Scheduler<T> {
    pub(super) async fn notify(&self, claim: Claim, lease_start: LeaseStart) -> Result<Completion> {
        let hook = self.hook.as_ref().expect("only a scheduler with a hook claims notices");
        let (queue, id) = (self.queue.name(), claim.row.text("id")?);
        let call = async { hook(read_notice(&claim.row)?).await };
        let limit = self.settings.hook_timeout;
        let error = match self.supervise(("hook", &id), limit, &lease_start, call).await {
            Ok(Ok(())) => return Ok(Completion::HookSucceeded(claim.key)),
            Ok(Err(error)) => text::message(error),
            Err(Interruption::Panicked(message) | Interruption::TimedOut(message)) => message,
            Err(Interruption::LeaseEnded) => "the lease has ended".to_owned(),
        };
        let failures = claim.row.count("failures")?.saturating_add(1);
        let paced = self.shared.pacer.after_hook_failure(claim.clock.now());
        let wait = self.hook_backoff(failures).saturating_add(paced);
        if self.shared.hook_warnings.admits() {
            tracing::warn!(queue, id, error, failures, ?wait, "the hook will be called again");
        } else {
            tracing::debug!(queue, id, error, failures, ?wait, "the hook will be called again");
        }
        Ok(Completion::HookFailed { key: claim.key, wait })
    }

    fn hook_backoff(&self, failures: u32) -> Duration {
        let interval = self.settings.interval;
        let factor = 2_u32.saturating_pow(failures.saturating_sub(QUICK_RETRIES));
        interval.saturating_mul(factor).min(MAX_BACKOFF).max(interval)
    }
}
