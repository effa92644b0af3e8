//! The three ways to run a scheduler.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use persevere::prelude::*;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::builder::Scheduler;
use super::wait::{changed, sleep};
use super::worker::{Mode, Worker};
use crate::ManualClock;
use crate::error::{Error, Result};
use crate::store::{CallTimeout, Table};

/// How long a scheduler tries to release its leases at shutdown.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

impl<T: DeserializeOwned + Send + 'static> Scheduler<T> {
    /// Runs jobs, hooks and the watchdog until `shutdown` completes, and then stops gracefully.
    ///
    /// From then on it claims no job. Running calls get the [grace](Self::shutdown_grace) to end,
    /// and the hook receives their outcomes. Calls that outlast it are dropped: such an attempt
    /// counts as [lost](crate::AttemptOutcome::Lost), and its job is free for another worker at
    /// once. Dropping this future is like a crash, which is safe too.
    ///
    /// # Errors
    /// [`Invalid`](crate::ErrorKind::Invalid) names a setting that must not be zero, and
    /// [`Database`](crate::ErrorKind::Database) is a refusal that waiting will not cure, such as a
    /// missing table. A database that is only unavailable, or takes no connection for whatever
    /// reason, is waited for with backoff and without limit.
    pub async fn run_until(self, shutdown: impl Future) -> Result<()> {
        self.settings.check()?;
        let scheduler = Arc::new(self);
        let mut jobs = Worker::new(&scheduler, Table::Jobs);
        let mut notices = Worker::new(&scheduler, Table::Notices);
        let [job_mode, notice_mode] = [(); 2].map(|()| watch::Sender::new(Mode::Serve));

        let work = async {
            let run_jobs = async {
                tokio::try_join!(
                    jobs.run(job_mode.subscribe()),
                    scheduler.watchdog(job_mode.subscribe())
                )?;
                notice_mode.send_replace(Mode::Flush);
                Ok(())
            };
            tokio::try_join!(run_jobs, notices.run(notice_mode.subscribe())).map(drop)
        };
        let grace_over = shutdown.map(drop).then(|()| {
            job_mode.send_replace(Mode::Drain);
            sleep(scheduler.settings.shutdown_grace)
        });
        let result = tokio::select! {
            biased;
            () = grace_over => Ok(()),
            result = work => result,
        };

        let release = async { tokio::try_join!(jobs.release_leases(), notices.release_leases()) };
        if let Err(error) = release.timeout_total(RELEASE_TIMEOUT).await {
            tracing::warn!(queue = scheduler.queue.name(), %error, "leases are left to run out");
        }
        result
    }

    async fn watchdog(&self, mut modes: watch::Receiver<Mode>) -> Result<()> {
        let mut clock = self.queue.store.clock.as_ref().map(ManualClock::changes);
        let watch = async {
            loop {
                self.watch_once(CallTimeout::retry_while(&|| true)).await?;
                tokio::select! {
                    () = sleep(self.settings.interval) => {}
                    () = changed(clock.as_mut()) => {}
                }
            }
        };
        tokio::select! {
            biased;
            _ = modes.wait_for(|mode| *mode != Mode::Serve).map(drop) => Ok(()),
            result = watch => result,
        }
    }

    /// Runs the jobs, hooks and fallbacks that are due, until none is, and then returns.
    ///
    /// This suits tests, and programs that are started at intervals.
    ///
    /// # Errors
    /// As for [`run_until`](Self::run_until), but it gives up on claiming from an unavailable
    /// database after 30 seconds, and it reports an answer that the database refused to store.
    pub async fn run_due(&self) -> Result<()> {
        self.settings.check()?;
        let scheduler = Arc::new(self.clone());
        let (_, mode) = watch::channel(Mode::RunDue);
        let mut jobs = Worker::new(&scheduler, Table::Jobs);
        let mut notices = Worker::new(&scheduler, Table::Notices);
        loop {
            let before = notices.claimed;
            jobs.run(mode.clone()).await?;
            scheduler.watch_once(CallTimeout::STANDARD).await?;
            notices.run(mode.clone()).await?;
            // A hook may have enqueued or replayed a job.
            if notices.claimed == before {
                return jobs.first_error.or(notices.first_error).map_or(Ok(()), Err);
            }
        }
    }

    /// Moves the store's [`ManualClock`] on by `duration`, stopping to [run](Self::run_due)
    /// whatever falls due at its exact time.
    ///
    #[cfg_attr(feature = "sqlite", doc = "```")]
    #[cfg_attr(not(feature = "sqlite"), doc = "```ignore")]
    /// # #[tokio::main] async fn main() -> Result<(), persevere_durable::Error> {
    /// use persevere_durable::{ManualClock, Scheduler, Setback, Status, Store};
    /// use std::time::{Duration, UNIX_EPOCH};
    ///
    /// let clock = ManualClock::new(UNIX_EPOCH);
    /// let inbox = Store::open(":memory:").await?.with_clock(&clock).queue::<u32>("inbox")?;
    /// let id = inbox.enqueue(&1).await?;
    ///
    /// let scheduler = Scheduler::new(&inbox, |_| async { Err(Setback::defer("no verifier")) });
    /// scheduler.fast_forward(Duration::from_secs(12 * 3600)).await?;
    ///
    /// assert_eq!(inbox.get(&id).await?.unwrap().summary.status, Status::Rejected);
    /// # Ok(()) }
    /// ```
    ///
    /// Breakers and timeouts inside a handler follow tokio's clock, which this does not move.
    ///
    /// # Errors
    /// [`Invalid`](crate::ErrorKind::Invalid) if the store has no manual clock, and otherwise as
    /// for [`run_due`](Self::run_due).
    #[doc(alias = "advance")]
    pub async fn fast_forward(&self, duration: Duration) -> Result<()> {
        let queue = &self.queue;
        let Some(clock) = &queue.store.clock else {
            return Err(Error::invalid("`fast_forward` needs a store from `Store::with_clock`"));
        };
        let end = clock.time() + duration;
        loop {
            self.run_due().await?;
            if clock.time() >= end {
                return Ok(());
            }
            let next = queue.store.call(|this_try| async move {
                this_try.reader().await?.next_due(&queue.name).await
            });
            clock.set(next.await?.map_or(end, |next| next.min(end)).into());
        }
    }
}
