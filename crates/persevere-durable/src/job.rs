use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use crate::error::{Error, ErrorKind, Result};
use crate::lifecycle::{Lease, State};
use crate::{Queue, text};

/// One attempt at a job, as its handler sees it.
pub struct Job<T> {
    /// What was enqueued.
    pub payload: T,
    pub(crate) queue: Queue<T>,
    pub(crate) state: State,
    pub(crate) lease: Lease,
    pub(crate) progress: Option<Vec<u8>>,
    pub(crate) second_statement: Arc<Mutex<()>>,
}

impl<T> Job<T> {
    /// The job's id, the same on every attempt and replay.
    ///
    /// Delivery is at least once, so pass it on as the idempotency key.
    pub fn id(&self) -> &str {
        &self.state.id
    }

    /// An id that no other attempt has. It is [recorded](crate::AttemptRecord::id) with the outcome.
    pub fn attempt_id(&self) -> &str {
        &self.lease.attempt_id
    }

    /// This attempt's number, from 1, over all runs. Deferrals and free rejections use up none.
    pub fn attempt(&self) -> u32 {
        self.state.attempts.saturating_add(1)
    }

    /// 1, and one more each time a [replay](Queue::replay) started the job again.
    pub fn run(&self) -> u32 {
        self.state.run.number
    }

    /// When the job was enqueued, or the [time of receipt](crate::NewJob::received_at) that it was
    /// given.
    pub fn received_at(&self) -> SystemTime {
        self.state.received_at.into()
    }

    /// What [`save_progress`](Self::save_progress) last stored in this run.
    ///
    /// # Errors
    /// If that cannot be read as a `P`. A newer worker may have saved it, so `?` then
    /// [defers](crate::Setback::defer) the job.
    pub fn progress<P: DeserializeOwned>(&self) -> Result<Option<P>> {
        let read = |json| text::from_json("progress", json).map_err(Error::of_unreadable_progress);
        self.progress.as_deref().map(read).transpose()
    }

    /// Stores how far the job has got, so that it goes on from there after a retry, a deferral or
    /// a crash.
    ///
    /// ```
    /// use persevere_durable::{Job, Setback};
    ///
    /// # async fn scan(_: &str) -> Result<String, String> { Ok(String::new()) }
    /// # async fn forward(_: &str, _: &str) -> Result<(), String> { Ok(()) }
    /// async fn handle(mut job: Job<String>) -> Result<(), Setback> {
    ///     let report = match job.progress::<String>()? {
    ///         Some(report) => report,
    ///         None => {
    ///             let report = scan(&job.payload).await.map_err(Setback::defer)?;
    ///             job.save_progress(&report).await?;
    ///             report
    ///         }
    ///     };
    ///     forward(&job.payload, &report).await.map_err(Setback::retry)
    /// }
    /// ```
    ///
    /// # Errors
    /// [`LeaseLost`](ErrorKind::LeaseLost) if another worker has the job or it was cancelled, and
    /// otherwise as for [`Queue::enqueue`].
    pub async fn save_progress<P>(&mut self, progress: &P) -> Result<()>
    where
        P: Serialize + DeserializeOwned,
    {
        let json = text::to_json("progress", progress, self.queue.max_payload)?;
        let (store, seq, token) = (&self.queue.store, self.state.seq, &self.lease.token);
        let (text, second_statement) = (&*json, &self.second_statement);
        let save = store.call(|this_try| async move {
            // Handlers save side by side, but wait for a lock only one at a time.
            let (this_try, _turn) = match this_try.is_retry {
                false => (this_try.without_lock_wait(), None),
                true => (this_try, Some(second_statement.lock().await)),
            };
            this_try.writer().await?.save_progress(seq, token, text).await
        });
        let held = save.await?;
        if !held {
            let message = format!("the lease on job {:?} has ended", self.id());
            return Err(Error::new(ErrorKind::LeaseLost, message));
        }
        self.progress = Some(json.into_bytes());
        Ok(())
    }
}

impl<T: fmt::Debug> fmt::Debug for Job<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("id", &self.id())
            .field("attempt", &self.attempt())
            .field("payload", &self.payload)
            .finish_non_exhaustive()
    }
}
