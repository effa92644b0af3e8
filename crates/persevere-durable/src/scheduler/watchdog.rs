//! What a scheduler checks at each interval, besides claiming: overdue confirmations, the clock,
//! and cancellations that no hook will hear of.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::Scheduler;
use crate::error::Result;
use crate::store::{CallTimeout, Survey};
use crate::time::Time;

/// A clock that is behind by less than this holds up no job for long.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(2);

/// The store's clock at the latest check, and whether it was found to be behind.
#[derive(Default)]
pub(super) struct ClockCheck(Mutex<Option<(Time, bool)>>);

impl ClockCheck {
    /// How far the clock has stepped back, the first time that this shows. The stored times show a
    /// step from before this process started.
    fn stepped_back(&self, survey: &Survey) -> Option<Duration> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (before, was_behind) = last.unwrap_or((survey.now, false));
        let step = before - survey.now;
        let behind = step.max(survey.latest_stored.unwrap_or(survey.now) - survey.now);
        let is_behind = behind > CLOCK_TOLERANCE;
        *last = Some((survey.now, is_behind));
        (step > CLOCK_TOLERANCE || (is_behind && !was_behind)).then_some(behind)
    }
}

impl<T> Scheduler<T> {
    pub(super) async fn watch_once(&self, timeout: CallTimeout<'_>) -> Result<()> {
        let (store, queue) = (&self.queue.store, &*self.queue.name);
        let timeout = timeout.within_lease(self.settings.lease);
        let survey = store.call_within(timeout, |this_try| async move {
            let _turn = self.second_statement.lock().await;
            this_try.reader().await?.survey(queue).await
        });
        let survey = survey.await?;
        if let Some(by) = self.shared.clock_check.stepped_back(&survey) {
            tracing::warn!(
                queue,
                ?by,
                "the clock has stepped back, so stored jobs start that late"
            );
        }
        if survey.has_notices && self.hook.is_none() {
            let forget = store.call_within(timeout, |this_try| async move {
                let _turn = self.second_statement.lock().await;
                this_try.writer().await?.forget_cancellations(queue).await
            });
            forget.await?;
        }
        while survey.has_overdue_confirmations && self.time_out_batch(timeout).await? > 0 {}
        Ok(())
    }

    /// Marks one batch of overdue jobs as unconfirmed, and returns how many there were.
    async fn time_out_batch(&self, timeout: CallTimeout<'_>) -> Result<usize> {
        let queue = &self.queue;
        let timed_out = queue.store.call_within(timeout, |this_try| async move {
            let _turn = self.second_statement.lock().await;
            let mut session = this_try.writer().await?;
            session.begin().await?;
            let overdue = session.overdue(&queue.name).await?.into_iter();
            let changes = Vec::from_iter(overdue.filter_map(|(job, at)| job.time_out(at.now())));
            // A write has no effect if the confirmation or another instance came first.
            session.write(&queue.name, &changes).await?;
            session.commit().await?;
            Ok(changes.len())
        });
        let timed_out = timed_out.await?;
        queue.wakeups.notices.send_replace(());
        Ok(timed_out)
    }
}
