//! A scheduler and its settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use persevere::schedule::Schedule;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use super::pacing::Pacer;
use super::warnings::{ClockCheck, Reminder, WarningLimit};
use crate::error::BoxError;
use crate::settings::{CallLimit, Settings};
use crate::{Finished, Job, Queue, Setback};

type Callback<A, E> = Arc<dyn Fn(A) -> BoxFuture<'static, Result<(), E>> + Send + Sync>;

/// Runs one queue's jobs through a handler.
///
/// Any number of schedulers, in any number of processes, may serve one queue. There is no leader,
/// and each attempt is run by exactly one of them. Give them all the same settings and hook.
///
#[cfg_attr(feature = "sqlite", doc = "```")]
#[cfg_attr(not(feature = "sqlite"), doc = "```ignore")]
/// # #[tokio::main] async fn main() -> Result<(), persevere_durable::Error> {
/// use persevere::schedule::exponential;
/// use persevere_durable::{Scheduler, Setback, Store};
/// use std::time::Duration;
///
/// # async fn send_mail(_: &str) -> std::io::Result<()> { Ok(()) }
/// # let shutdown = async {};
/// let mails = Store::open(":memory:").await?.queue::<String>("mails")?;
///
/// Scheduler::new(&mails, |job| async move { send_mail(&job.payload).await.map_err(Setback::retry) })
///     .schedule(exponential(Duration::from_secs(60)).max_delay(Duration::from_secs(3600)))
///     .retries(9)
///     .on_final(|mail| async move {
///         println!("{}: {}", mail.id, mail.status);
///         Ok(())
///     })
///     .run_until(shutdown)
///     .await?;
/// # Ok(()) }
/// ```
///
/// # Order
///
/// Jobs start in the order in which they fall due. Two rules keep a backlog behind a dead host from
/// delaying other jobs:
///
/// - Jobs that are rejected until the same time, or with the same wait, are spread out. The first
///   100 wait as they were told. The others come back at 100 a second for each worker, or faster if
///   that would take more than 5 minutes.
/// - Once 100 jobs in a row have been rejected or deferred, the worker takes the newest and the
///   oldest due jobs in turn. A new job therefore starts promptly. One that was stored in the
///   middle of the backlog waits until the worker reaches it.
///
/// Spreading, and the jitter on a demanded wait, take at most half of the time that is left before
/// the job's next deadline. The deadlines are the schedule's `within`,
/// [`defer_within`](Self::defer_within), [`free_rejections_for`](Self::free_rejections_for) and,
/// for a job that needs a confirmation, [`confirm_within`](Self::confirm_within).
///
/// If the clock steps back, stored jobs start that much later. [`replay_many`](Queue::replay_many)
/// makes waiting jobs due now, along with those that were meant for later.
///
/// # Logs
///
/// Each handler call has a `job` span. A deferral, a full worker, a failing hook or an outage that
/// lasts is logged as a warning once, and then at doubling intervals. Up to ten failures of the
/// hook a second are warnings, and the rest are logged at debug level.
///
/// A call that has run for one [lease](Self::lease) is logged, unless you have set its timeout. So
/// is a worker that is full and has had no call end for 10 seconds.
#[must_use = "a scheduler does nothing until it is run"]
pub struct Scheduler<T> {
    pub(super) queue: Queue<T>,
    pub(super) handler: Callback<Job<T>, Setback>,
    pub(super) hook: Option<Callback<Finished<T>, BoxError>>,
    pub(super) settings: Settings,
    pub(super) shared: Arc<Shared>,
    /// The worker for jobs runs one statement at a time, and all else takes this lock first. So at
    /// most two statements wait for a locked table.
    pub(super) second_statement: Arc<Mutex<()>>,
}

/// What a scheduler remembers from one `run_due` to the next.
#[derive(Default)]
pub(super) struct Shared {
    pub pacer: Pacer,
    pub hook_warnings: WarningLimit,
    pub deferrals: Reminder,
    pub unreadable_payloads: Reminder,
    pub clock_check: ClockCheck,
}

impl<T: DeserializeOwned + Send + 'static> Scheduler<T> {
    /// A scheduler whose `handler` answers `Ok(())` for done, or else a [`Setback`].
    ///
    /// Each call runs in a task of its own, and a panic is a failed attempt. A call is dropped at
    /// its [time limit](Self::handler_timeout), if its [lease](Self::lease) ends, if its job is
    /// cancelled, or if it outlasts the [grace](Self::shutdown_grace) of a shutdown. A job whose
    /// payload cannot be read as a `T` is [deferred](Setback::defer), for a newer worker to take.
    pub fn new<H, F>(queue: &Queue<T>, handler: H) -> Self
    where
        H: Fn(Job<T>) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), Setback>> + Send + 'static,
    {
        let handler: Callback<_, _> = Arc::new(move |job| Box::pin(handler(job)));
        Self {
            queue: queue.clone(),
            handler,
            hook: None,
            settings: Settings::default(),
            shared: Arc::default(),
            second_statement: Arc::default(),
        }
    }

    /// Calls `hook` with each final outcome. It is also the watchdog's fallback, which it knows by
    /// [`Status::Unconfirmed`](crate::Status::Unconfirmed).
    ///
    /// The call is stored in the same transaction as the outcome, and forgotten only once the hook
    /// has succeeded. So it is made at least once, on some instance, whatever crashes. If the hook
    /// fails or panics it is called again, without limit. The first three waits are one
    /// [interval](Self::interval), and then they double up to 5 minutes. There is one hook, and a
    /// later one replaces it.
    ///
    /// When many calls fail together, their repeats are spread like a [backlog](Self#order).
    ///
    /// If the payload cannot be read, and the job has made an attempt and was not rejected, the
    /// call is put off like one that failed, for a newer worker to make. At
    /// [`defer_within`](Self::defer_within) after the job's end, the hook is called with no
    /// payload.
    pub fn on_final<H, F>(mut self, hook: H) -> Self
    where
        H: Fn(Finished<T>) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
    {
        self.hook = Some(Arc::new(move |finished| Box::pin(hook(finished))));
        self
    }

    /// The waits between attempts. When it ends, the job has failed for good.
    ///
    /// The default begins at 10 seconds and doubles up to an hour, with 20% jitter.
    pub fn schedule(mut self, schedule: impl Schedule + Send + Sync + 'static) -> Self {
        self.settings.schedule = Some(Arc::new(schedule));
        self
    }

    /// The most retries after the first attempt, in each run of a job.
    ///
    /// Unless this is set, the default schedule allows 24, and your own allows what it says.
    pub fn retries(mut self, retries: u32) -> Self {
        self.settings.retries = Some(retries);
        self
    }

    /// The most handler calls that this scheduler runs at once, and as many hook calls beside
    /// them. The default is 10.
    pub fn concurrency(mut self, calls: u32) -> Self {
        self.settings.concurrency = calls;
        self
    }

    /// How often an idle scheduler looks for due work. The default is 1 second.
    ///
    /// It also looks whenever a call ends, and when a job is enqueued through the same
    /// [`Store`](crate::Store).
    pub fn interval(mut self, interval: Duration) -> Self {
        self.settings.interval = interval;
        self
    }

    /// How long after its last lease renewal a worker's jobs are taken over. The default is 1
    /// minute. A running worker renews its leases each time a third of this has passed.
    ///
    /// A worker that cannot renew a lease drops the handler or the hook when the lease ends, so that
    /// it never runs beside a takeover. The attempt is then [lost](crate::AttemptOutcome::Lost).
    ///
    /// A job can lose an attempt that never began if its worker stops, or is cut off for a whole
    /// lease, just after taking it. Leases follow a [`ManualClock`](crate::ManualClock) too, so one
    /// step past a running call's lease drops that call.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// Drops a handler that has run for `limit` on tokio's clock. The attempt has then
    /// [timed out](crate::AttemptOutcome::TimedOut), and is retried like any failure.
    ///
    /// The default is 1 hour, and `Duration::MAX` means no limit.
    ///
    #[cfg_attr(feature = "sqlite", doc = "```")]
    #[cfg_attr(not(feature = "sqlite"), doc = "```ignore")]
    /// # #[tokio::main] async fn main() -> Result<(), persevere_durable::Error> {
    /// # use persevere_durable::{Scheduler, Store};
    /// # use std::time::Duration;
    /// # let mails = Store::open(":memory:").await?.queue::<u32>("mails")?;
    /// # let scheduler = Scheduler::new(&mails, |_| async { Ok(()) });
    /// let scheduler = scheduler.handler_timeout(Duration::from_secs(120));
    /// # scheduler.run_due().await?;
    /// # Ok(()) }
    /// ```
    pub fn handler_timeout(mut self, limit: Duration) -> Self {
        self.settings.handler_timeout = CallLimit::Chosen(limit);
        self
    }

    /// Drops a call of the [hook](Self::on_final) that has run for `limit` on tokio's clock, and
    /// treats it as a failure of the hook.
    ///
    /// The default is 5 minutes, and `Duration::MAX` means no limit.
    ///
    #[cfg_attr(feature = "sqlite", doc = "```")]
    #[cfg_attr(not(feature = "sqlite"), doc = "```ignore")]
    /// # #[tokio::main] async fn main() -> Result<(), persevere_durable::Error> {
    /// # use persevere_durable::{Scheduler, Store};
    /// # use std::time::Duration;
    /// # let mails = Store::open(":memory:").await?.queue::<u32>("mails")?;
    /// # let scheduler = Scheduler::new(&mails, |_| async { Ok(()) });
    /// let scheduler = scheduler.on_final(|_| async { Ok(()) }).hook_timeout(Duration::from_secs(10));
    /// # scheduler.run_due().await?;
    /// # Ok(()) }
    /// ```
    pub fn hook_timeout(mut self, limit: Duration) -> Self {
        self.settings.hook_timeout = CallLimit::Chosen(limit);
        self
    }

    /// How long a [deferred](Setback::defer) job waits each time. The default is 5 minutes.
    pub fn defer_every(mut self, wait: Duration) -> Self {
        self.settings.defer_every = wait;
        self
    }

    /// How long after its [receipt](crate::NewJob::received_at) a job that is still deferred is
    /// [rejected](crate::Status::Rejected). The default is 12 hours.
    ///
    /// A job that has grown old in retries or in a backlog is first deferred for half of that time,
    /// unless you gave it its time of receipt. With that exception too, a job that has seldom been
    /// tried by its deadline, as with an hourly [`run_due`](Self::run_due), gets one last try.
    pub fn defer_within(mut self, deadline: Duration) -> Self {
        self.settings.defer_within = deadline;
        self
    }

    /// How long after a job's receipt a breaker's rejection is not an attempt. From then on it
    /// counts like any failure. The default is 12 hours.
    pub fn free_rejections_for(mut self, age: Duration) -> Self {
        self.settings.free_rejections_for = age;
        self
    }

    /// How long after its receipt, not after its work is done, a job that
    /// [needs a confirmation](crate::NewJob::needs_confirmation) gives up on it. The default is 5
    /// minutes.
    pub fn confirm_within(mut self, timeout: Duration) -> Self {
        self.settings.confirm_within = timeout;
        self
    }

    /// How long a shutdown waits for running calls. The default is 30 seconds.
    pub fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.settings.shutdown_grace = grace;
        self
    }
}

impl<T> Scheduler<T> {
    pub(super) fn renew_every(&self) -> Duration {
        self.settings.lease / 3
    }
}

impl<T> Clone for Scheduler<T> {
    fn clone(&self) -> Self {
        Self {
            queue: self.queue.clone(),
            handler: self.handler.clone(),
            hook: self.hook.clone(),
            settings: self.settings.clone(),
            shared: self.shared.clone(),
            second_statement: Arc::default(),
        }
    }
}

impl<T> fmt::Debug for Scheduler<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduler")
            .field("queue", &self.queue)
            .field("concurrency", &self.settings.concurrency)
            .field("interval", &self.settings.interval)
            .field("lease", &self.settings.lease)
            .finish_non_exhaustive()
    }
}
