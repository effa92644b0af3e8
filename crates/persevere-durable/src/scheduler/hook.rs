//! Calling the hook for a claimed notice, and backing off when it fails.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::builder::Scheduler;
use super::completion::Completion;
use super::supervise::{Interruption, LeaseStart};
use crate::error::Result;
use crate::store::{Claim, read_notice};
use crate::time::Time;
use crate::{Finished, Status, text};

/// The failures after which the wait is only the scheduler's interval.
const QUICK_RETRIES: u32 = 3;

const MAX_BACKOFF: Duration = Duration::from_mins(5);

impl<T: DeserializeOwned + Send + 'static> Scheduler<T> {
    pub(super) async fn notify(&self, claim: Claim, lease_start: LeaseStart) -> Result<Completion> {
        let hook = self.hook.as_ref().expect("only a scheduler with a hook claims notices");
        let (queue, id) = (self.queue.name(), claim.row.text("id")?);
        let call = async {
            let finished = read_notice(&claim.row)?;
            if self.is_for_a_newer_worker(&finished, claim.clock.now()) {
                return Err(
                    "the payload cannot be read, so the call is left to a newer worker".into()
                );
            }
            hook(finished).await
        };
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
        if failures.is_power_of_two() && self.shared.hook_warnings.admits() {
            tracing::warn!(queue, id, error, failures, ?wait, "the hook will be called again");
        } else {
            tracing::debug!(queue, id, error, failures, ?wait, "the hook will be called again");
        }
        Ok(Completion::HookFailed { key: claim.key, wait })
    }

    /// Some worker has read the payload of a job that has made an attempt. A job that was rejected
    /// has waited for such a worker already.
    fn is_for_a_newer_worker(&self, job: &Finished<T>, now: Time) -> bool {
        job.payload.is_none()
            && job.attempts > 0
            && job.status != Status::Rejected
            && now < Time::floor(job.finished_at) + self.settings.defer_within
    }

    fn hook_backoff(&self, failures: u32) -> Duration {
        let interval = self.settings.interval;
        let factor = 2_u32.saturating_pow(failures.saturating_sub(QUICK_RETRIES));
        interval.saturating_mul(factor).min(MAX_BACKOFF).max(interval)
    }
}
