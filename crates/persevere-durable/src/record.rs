//! What users read back about their jobs.

use std::time::{Duration, SystemTime};

use crate::{AttemptOutcome, Status};

/// A job as it stood when it was read, without its payload and history.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobSummary {
    /// Its id within its queue.
    pub id: String,
    /// Where it stands.
    pub status: Status,
    /// How many attempts have ended, over all runs.
    pub attempts: u32,
    /// 1, and one more each time a [replay](crate::Queue::replay) started it again.
    pub run: u32,
    /// When it was enqueued, or the [time of receipt](crate::NewJob::received_at) that it was given.
    pub received_at: SystemTime,
    /// When the scheduler next acts on it: its next try, the end of its lease while it runs, or
    /// the end of its wait for a confirmation. `None` once it is final.
    pub due_at: Option<SystemTime>,
    /// When it became final.
    pub finished_at: Option<SystemTime>,
    /// Why it has this status: the last error, a deferral's reason, a breaker's rejection, or the
    /// note of a confirmation or a cancellation.
    pub message: Option<String>,
    pub(crate) seq: i64,
}

/// A job with its payload and history, from [`Queue::get`](crate::Queue::get).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobRecord<T> {
    /// Where it stands.
    pub summary: JobSummary,
    /// What was enqueued, or `None` if that cannot be read as a `T`.
    pub payload: Option<T>,
    /// Every attempt that has ended, oldest first.
    pub history: Vec<AttemptRecord>,
}

/// One attempt that has ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct AttemptRecord {
    /// The id that the handler saw as [`Job::attempt_id`](crate::Job::attempt_id).
    pub id: String,
    /// Its place among the job's attempts, from 1 and without gaps, over all runs.
    pub number: u32,
    /// The job's [run](JobSummary::run) that it belongs to.
    pub run: u32,
    /// When the job was claimed for it.
    pub started_at: SystemTime,
    /// When it ended, or was found [lost](AttemptOutcome::Lost).
    pub finished_at: SystemTime,
    /// How it ended.
    pub outcome: AttemptOutcome,
    /// What went wrong, unless it succeeded.
    pub error: Option<String>,
}

/// A job's final outcome, as the [hook](crate::Scheduler::on_final) receives it.
///
/// `id` and `run` together name the outcome, and stay the same if the hook is called again.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finished<T> {
    /// The job's id within its queue.
    pub id: String,
    /// The job's [run](JobSummary::run) that ended.
    pub run: u32,
    /// How it ended. This is always a [final](Status::is_final) status.
    pub status: Status,
    /// How many attempts the job had made by then, over all runs.
    pub attempts: u32,
    /// When it ended.
    pub finished_at: SystemTime,
    /// Why it failed, was rejected or went unconfirmed, or the note of its confirmation or
    /// cancellation.
    pub message: Option<String>,
    /// What was enqueued, or `None` if that cannot be read as a `T`.
    pub payload: Option<T>,
}

/// Whether a queue's schedulers keep up, from [`Queue::health`](crate::Queue::health).
///
#[cfg_attr(feature = "sqlite", doc = "```")]
#[cfg_attr(not(feature = "sqlite"), doc = "```ignore")]
/// # #[tokio::main] async fn main() -> Result<(), persevere_durable::Error> {
/// # use persevere_durable::Store;
/// # use std::time::Duration;
/// # let mails = Store::open(":memory:").await?.queue::<u32>("mails")?;
/// let health = mails.health().await?;
/// if health.oldest_due_age > Some(Duration::from_secs(60)) {
///     eprintln!("{} mails are waiting for {} running ones", health.overdue, health.running);
/// }
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Health {
    /// How long the oldest of the overdue jobs has been due, or `None` if there is none.
    pub oldest_due_age: Option<Duration>,
    /// How many jobs have reached their [`due_at`](JobSummary::due_at) and wait for a scheduler.
    /// That includes jobs whose lease, or whose time for a confirmation, has ended.
    pub overdue: u32,
    /// How many jobs a worker holds under a lease that has not ended.
    pub running: u32,
    /// How many calls of the [hook](crate::Scheduler::on_final) have yet to succeed.
    pub owed_to_hook: u32,
}
