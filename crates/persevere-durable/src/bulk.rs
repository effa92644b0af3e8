//! Calls on many of a queue's jobs, which work in small transactions.

use std::ops::{Bound, RangeBounds};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use crate::error::Result;
use crate::lifecycle::Change;
use crate::store::ReplayCursor;
use crate::time::Time;
use crate::{Queue, Status};

impl<T> Queue<T> {
    /// [Replays](Self::replay) up to `limit` of the jobs that have `status`, oldest first, and says
    /// how many.
    ///
    /// A final job is picked if it finished `during` that time, and any other if it was received
    /// then. Write `..` for any time. A job that is already due or about to be replayed is left
    /// out, and so is one that changes while this call reads it.
    ///
    #[cfg_attr(feature = "sqlite", doc = "```")]
    #[cfg_attr(not(feature = "sqlite"), doc = "```ignore")]
    /// # #[tokio::main] async fn main() -> Result<(), persevere_durable::Error> {
    /// # use persevere_durable::{Scheduler, Setback, Status, Store};
    /// # use std::time::{Duration, SystemTime};
    /// # let mails = Store::open(":memory:").await?.queue::<u32>("mails")?;
    /// # mails.enqueue(&1).await?;
    /// # Scheduler::new(&mails, |_| async { Err(Setback::fail("no")) }).run_due().await?;
    /// let an_hour_ago = SystemTime::now() - Duration::from_secs(3600);
    /// let replayed = mails.replay_many(Status::Failed, an_hour_ago.., 10_000).await?;
    /// # assert_eq!(replayed, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// The database's. It works in transactions of 256 jobs, so some may have been replayed by then.
    #[doc(alias("replay_all", "redrive"))]
    pub async fn replay_many(
        &self,
        status: Status,
        during: impl RangeBounds<SystemTime>,
        limit: u32,
    ) -> Result<u32> {
        const BATCH: u32 = 256;
        let first = match during.start_bound() {
            Bound::Included(time) => Time::floor(*time).millis(),
            Bound::Excluded(time) => Time::floor(*time).millis() + 1,
            Bound::Unbounded => i64::MIN,
        };
        let last = match during.end_bound() {
            Bound::Included(time) => Time::floor(*time).millis(),
            Bound::Excluded(time) => Time::ceil(*time).millis() - 1,
            Bound::Unbounded => i64::MAX,
        };
        let (store, queue) = (&self.store, &*self.name);
        let start = store.call(|this_try| async move {
            this_try.reader().await?.replay_cursor(queue, status, first..=last).await
        });
        let (mut cursor, mut replayed): (ReplayCursor, u32) = (start.await?, 0);
        while replayed < limit {
            let (from, size) = (&cursor, BATCH.min(limit - replayed));
            let read = store.call(|this_try| async move {
                this_try.reader().await?.replayable(queue, from, size).await
            });
            let jobs = read.await?;
            if jobs.is_empty() {
                break;
            }
            let changes = jobs.into_iter().filter_map(|(job, at)| cursor.replay(job, at.now()));
            replayed += self.write_counting(&Vec::from_iter(changes)).await?;
            self.wakeups.jobs.send_replace(());
        }
        Ok(replayed)
    }

    /// Says how many of `changes` were written.
    async fn write_counting(&self, changes: &[Change]) -> Result<u32> {
        // If the reply to a commit is lost, the next try finds nothing left to write.
        let most = &AtomicU32::new(0);
        let write = self.store.call(|this_try| async move {
            let mut session = this_try.writer().await?;
            session.begin().await?;
            let written = session.write(&self.name, changes).await?;
            most.fetch_max(written.into_iter().map(u32::from).sum(), Relaxed);
            session.commit().await
        });
        write.await.map(|()| most.load(Relaxed))
    }

    /// Deletes the jobs that have been final for at least `age`, with their history, and says how
    /// many. Their ids can then be enqueued anew. A job stays while the hook is owed a call for it,
    /// or while the handler that a cancellation cut short may still be running.
    ///
    /// # Errors
    /// The database's. It works in transactions of 1,000 jobs, so some may be gone by then.
    pub async fn purge(&self, age: Duration) -> Result<u32> {
        const BATCH: u32 = 1_000;
        let (store, queue) = (&self.store, &*self.name);
        let mut total = 0_u32;
        for status in Status::ALL.into_iter().filter(|status| status.is_final()) {
            loop {
                let read = store.call(|this_try| async move {
                    this_try.reader().await?.purgeable(queue, status, age, BATCH).await
                });
                let jobs = &read.await?;
                if jobs.is_empty() {
                    break;
                }
                let purge = store.call(|this_try| async move {
                    this_try.writer().await?.purge(jobs, age).await
                });
                let purged = purge.await?;
                total = total.saturating_add(purged);
                // Reading on would chase a busy queue for ever, or spin on rows that are locked.
                if jobs.len() < BATCH as usize || purged == 0 {
                    break;
                }
            }
        }
        Ok(total)
    }
}
