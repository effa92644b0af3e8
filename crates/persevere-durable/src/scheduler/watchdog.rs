//! What a scheduler checks at each interval, besides claiming: overdue confirmations, the clock,
//! and cancellations that no hook will hear of.

use super::builder::Scheduler;
use crate::error::Result;
use crate::store::CallTimeout;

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
