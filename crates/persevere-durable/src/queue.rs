use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::slice;
use std::sync::{Arc, Mutex, PoisonError};

use serde::de::DeserializeOwned;

use crate::error::{Error, ErrorKind, Result};
use crate::lifecycle::{Change, State};
use crate::store::Wakeups;
use crate::time::Time;
use crate::{Cancellation, Confirmation, Health, JobRecord, JobSummary, Status, Store, text};

/// A named queue of jobs whose payloads are `T`s, from [`Store::queue`]. Clones are cheap.
///
/// A call that finds the database [unavailable](ErrorKind::Unavailable) is tried again, and
/// fails after at most 30 seconds. [`purge`](Self::purge) and [`replay_many`](Self::replay_many)
/// have that long for each step.
///
#[cfg_attr(feature = "sqlite", doc = "```")]
#[cfg_attr(not(feature = "sqlite"), doc = "```ignore")]
/// # #[tokio::main] async fn main() -> Result<(), persevere_durable::Error> {
/// use persevere_durable::{Status, Store};
///
/// let invoices = Store::open(":memory:").await?.queue::<u32>("invoices")?;
/// invoices.job(&1042).id("invoice-1042").enqueue().await?;
/// let again = invoices.job(&1042).id("invoice-1042").enqueue().await?;
///
/// assert!(!again.is_new);
/// assert_eq!(invoices.counts().await?[&Status::Waiting], 1);
/// # Ok(()) }
/// ```
pub struct Queue<T> {
    pub(crate) store: Store,
    pub(crate) name: Arc<str>,
    pub(crate) wakeups: Arc<Wakeups>,
    pub(crate) max_payload: u32,
    payload: PhantomData<fn(T) -> T>,
}

impl Store {
    /// The queue called `name`, whose payloads are `T`s, stored as JSON. It needs no creating.
    ///
    /// # Errors
    /// If the name is empty, longer than 255 bytes, or contains NUL.
    pub fn queue<T>(&self, name: &str) -> Result<Queue<T>> {
        text::check_name("queue's name", name)?;
        let (store, wakeups) = (self.clone(), self.wakeups(name));
        Ok(Queue { store, name: name.into(), wakeups, max_payload: 1 << 20, payload: PhantomData })
    }
}

impl<T> Queue<T> {
    /// The name that it is stored under.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Refuses payloads and progress of more than `bytes` of JSON. The default is 1 MiB.
    #[must_use]
    pub fn max_payload(self, bytes: u32) -> Self {
        Self { max_payload: bytes, ..self }
    }

    /// Confirms a job that [needs it](crate::NewJob::needs_confirmation). The hook gets `note` as
    /// the message, cut to 2,000 bytes.
    ///
    /// Of the confirmation and the fallback, exactly one wins, on whichever instances they run. A
    /// confirmation that comes before the work is done is kept until it is.
    ///
    /// # Errors
    /// [`NotFound`](ErrorKind::NotFound), or the database's.
    pub async fn confirm(&self, id: &str, note: &str) -> Result<Confirmation> {
        let note = text::message(note);
        let confirmation = self.change(id, |job, now| job.confirm(&note, now)).await?;
        self.wakeups.notices.send_replace(());
        Ok(confirmation)
    }

    /// Sends any job through its handler again, with breakers, attempt rows and hook as usual.
    ///
    /// | The job | What happens |
    /// |---|---|
    /// | is waiting or deferred | It is due now, and goes on where it stopped. |
    /// | has finished, or awaits its confirmation | A new [run](JobSummary::run) starts, with all its attempts, no progress, and deadlines that count from now. |
    /// | is running | The attempt ends first, and then one of the above applies. |
    ///
    /// A call that loses its connection asks again, and so may replay the job twice.
    ///
    /// # Errors
    /// [`NotFound`](ErrorKind::NotFound), or the database's.
    pub async fn replay(&self, id: &str) -> Result<()> {
        self.change(id, |job, now| (Some(job.replay(now)), ())).await?;
        self.wakeups.jobs.send_replace(());
        Ok(())
    }

    /// Ends a job as [`Cancelled`](Status::Cancelled), unless it is already final, and says whether
    /// this call did so. The hook gets `note` as the message, cut to 2,000 bytes.
    ///
    /// If the job is running, its handler's answer no longer counts. A scheduler on the same
    /// [`Store`] drops the handler at once, and any other when it next renews the
    /// [lease](crate::Scheduler::lease). What the handler has done by then is not undone.
    /// Until then, or until the lease ends, a [replay](Self::replay) does not start and the job is
    /// not [purged](Self::purge).
    ///
    #[cfg_attr(feature = "sqlite", doc = "```")]
    #[cfg_attr(not(feature = "sqlite"), doc = "```ignore")]
    /// # #[tokio::main] async fn main() -> Result<(), persevere_durable::Error> {
    /// # use persevere_durable::{Cancellation, Store};
    /// # let mails = Store::open(":memory:").await?.queue::<u32>("mails")?;
    /// let id = mails.enqueue(&7).await?;
    /// assert_eq!(mails.cancel(&id, "the order was withdrawn").await?, Cancellation::Accepted);
    /// assert_eq!(mails.cancel(&id, "withdrawn again").await?, Cancellation::Repeated);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`NotFound`](ErrorKind::NotFound), or the database's.
    pub async fn cancel(&self, id: &str, note: &str) -> Result<Cancellation> {
        let note = text::message(note);
        let cancellation = self.change(id, |job, now| job.cancel(&note, now)).await?;
        self.wakeups.cancellations.send_replace(());
        self.wakeups.notices.send_replace(());
        Ok(cancellation)
    }

    async fn change<A: Copy>(
        &self,
        id: &str,
        decide: impl Fn(State, Time) -> (Option<Change>, A),
    ) -> Result<A> {
        let not_found = || {
            let message = format_args!("queue {:?} has no job {id:?}", self.name);
            Error::new(ErrorKind::NotFound, text::message(message))
        };
        text::check_name("id", id).map_err(|_| not_found())?;
        let decide = &decide;
        // What this call has sent to be committed. If the reply is lost, the next try finds it.
        let sent = &Mutex::new(None::<(State, A)>);
        let sent = || sent.lock().unwrap_or_else(PoisonError::into_inner);
        self.store
            .call(|this_try| async move {
                let mut session = this_try.writer().await?;
                // Another process may change or purge the job first, so repeat until a write succeeds.
                loop {
                    let (job, clock) = session.find(&self.name, id).await?.ok_or_else(not_found)?;
                    if let Some((_, result)) = sent().as_ref().filter(|(sent, _)| *sent == job) {
                        return Ok(*result);
                    }
                    let (change, result) = decide(job, clock.now());
                    let Some(change) = change else { return Ok(result) };
                    session.begin().await?;
                    let written =
                        session.write(&self.name, slice::from_ref(&change)).await? == [true];
                    if written {
                        let revision = change.job.revision + 1;
                        *sent() = Some((State { revision, ..change.job }, result));
                    }
                    session.commit().await?;
                    if written {
                        return Ok(result);
                    }
                }
            })
            .await
    }

    /// Looks up a job, with its payload and every attempt.
    ///
    /// # Errors
    /// The database's.
    pub async fn get(&self, id: &str) -> Result<Option<JobRecord<T>>>
    where
        T: DeserializeOwned,
    {
        if text::check_name("id", id).is_err() {
            return Ok(None);
        }
        self.store
            .call(|this_try| async move { this_try.reader().await?.record(&self.name, id).await })
            .await
    }

    /// Up to `limit` jobs that have `status`, oldest first. For the next page, pass the last job
    /// of this one as `after`.
    ///
    /// # Errors
    /// The database's.
    pub async fn list(
        &self,
        status: Status,
        after: Option<&JobSummary>,
        limit: u32,
    ) -> Result<Vec<JobSummary>> {
        let after = after.map_or(i64::MIN, |job| job.seq);
        self.store
            .call(|this_try| async move {
                this_try.reader().await?.list(&self.name, status, after, limit).await
            })
            .await
    }

    /// How many jobs have each status, all at one moment. Every status has an entry.
    /// It takes longer the more jobs there are, finished ones included.
    ///
    /// # Errors
    /// The database's.
    pub async fn counts(&self) -> Result<BTreeMap<Status, u32>> {
        self.store
            .call(|this_try| async move { this_try.reader().await?.counts(&self.name).await })
            .await
    }

    /// Whether the schedulers keep up with the queue. Unlike [`counts`](Self::counts), this reads
    /// no finished job, so it suits a health check.
    ///
    #[cfg_attr(feature = "sqlite", doc = "```")]
    #[cfg_attr(not(feature = "sqlite"), doc = "```ignore")]
    /// # #[tokio::main] async fn main() -> Result<(), persevere_durable::Error> {
    /// # use persevere_durable::Store;
    /// # let mails = Store::open(":memory:").await?.queue::<u32>("mails")?;
    /// mails.enqueue(&7).await?;
    /// let health = mails.health().await?;
    /// assert_eq!((health.overdue, health.running, health.owed_to_hook), (1, 0, 0));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// The database's.
    #[doc(alias("lag", "stats"))]
    pub async fn health(&self) -> Result<Health> {
        self.store
            .call(|this_try| async move { this_try.reader().await?.health(&self.name).await })
            .await
    }
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        let (store, name, wakeups) = (self.store.clone(), self.name.clone(), self.wakeups.clone());
        Self { store, name, wakeups, ..*self }
    }
}

impl<T> fmt::Debug for Queue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue")
            .field("name", &self.name)
            .field("store", &self.store)
            .field("max_payload", &self.max_payload)
            .finish()
    }
}
