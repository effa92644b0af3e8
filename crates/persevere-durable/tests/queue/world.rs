//! What every test starts from.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use persevere_durable::{
    AttemptOutcome, Error, Finished, Job, JobRecord, JobSummary, ManualClock, Queue, Scheduler,
    Setback, Status, Store,
};
use tokio::sync::{Mutex as AsyncMutex, mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::database::Database;
use crate::warnings::Warnings;

pub const MINUTE: u64 = 60;
pub const HOUR: u64 = 3600;

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// The time `seconds` after a test's start.
pub fn at(seconds: u64) -> SystemTime {
    UNIX_EPOCH + secs(1_800_000_000 + seconds)
}

/// For [`World::fill`].
pub const DUE: &str = "'waiting', 1800000000000, CAST(NULL AS BIGINT)";
pub const DONE: &str = "'done', CAST(NULL AS BIGINT), 1800000000000";

pub fn fill_statement(jobs: u32, values: &str) -> String {
    format!(
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {jobs})
         INSERT INTO persevere_jobs (queue, id, payload, received_at, status, due_at, finished_at)
         SELECT 'jobs', 'job ' || i, '7', 1800000000000, {values} FROM n"
    )
}

pub async fn run(database: Database, test: impl AsyncFnOnce(&World)) {
    let world = World::new(database).await;
    tokio::time::timeout(secs(5 * MINUTE), test(&world)).await.expect("the test hangs");
    world.store.close().await;
    world.database.remove().await;
}

pub struct World {
    pub database: Database,
    /// This follows the database's own clock.
    pub store: Store,
    pub clock: ManualClock,
    pub queue: Queue<u32>,
    /// What the hook of [`World::scheduler`] has heard.
    pub heard: Log<Finished<u32>>,
}

impl World {
    pub async fn new(database: Database) -> Self {
        let clock = ManualClock::new(at(0));
        let store = Store::open(&database.url).await.unwrap();
        let queue = store.with_clock(&clock).queue("jobs").unwrap();
        Self { database, store, clock, queue, heard: Log::default() }
    }

    /// The queue as another process sees it, through connections of its own.
    pub async fn instance(&self, clock: &ManualClock) -> Queue<u32> {
        Store::open(&self.database.url).await.unwrap().with_clock(clock).queue("jobs").unwrap()
    }

    pub async fn add(&self, id: &str) {
        self.queue.job(&7).id(id).enqueue().await.unwrap();
    }

    pub async fn add_needing_confirmation(&self, id: &str) {
        self.queue.job(&7).id(id).needs_confirmation().enqueue().await.unwrap();
    }

    /// Stores jobs 1 to `jobs` in one statement. `values` are for `status, due_at, finished_at`.
    pub async fn fill(&self, jobs: u32, values: &str) {
        self.database.execute(&fill_statement(jobs, values)).await;
    }

    /// A queue whose name no other test has, so that its warnings can be told from theirs.
    pub fn watched_queue(&self) -> (Queue<u32>, Warnings) {
        let warnings = Warnings::of_a_new_queue();
        (self.store.with_clock(&self.clock).queue(&warnings.queue).unwrap(), warnings)
    }

    /// A scheduler whose handler answers at once, and whose hook reports to `heard`.
    pub fn scheduler(
        &self,
        answer: impl Fn(&Job<u32>) -> Result<(), Setback> + Send + Sync + 'static,
    ) -> Scheduler<u32> {
        self.listen(Scheduler::new(&self.queue, move |job| std::future::ready(answer(&job))))
    }

    pub fn listen(&self, scheduler: Scheduler<u32>) -> Scheduler<u32> {
        let heard = self.heard.clone();
        scheduler.on_final(move |finished| {
            heard.push(finished);
            async { Ok(()) }
        })
    }

    pub fn heard_statuses(&self) -> Vec<Status> {
        self.heard.all().iter().map(|finished| finished.status).collect()
    }

    pub async fn record(&self, id: &str) -> JobRecord<u32> {
        self.queue.get(id).await.unwrap().expect("the job exists")
    }

    pub async fn summary(&self, id: &str) -> JobSummary {
        self.record(id).await.summary
    }

    /// The job's status and attempt count.
    pub async fn standing(&self, id: &str) -> (Status, u32) {
        let summary = self.summary(id).await;
        (summary.status, summary.attempts)
    }

    pub async fn message(&self, id: &str) -> String {
        self.summary(id).await.message.expect("the job has a message")
    }

    pub async fn outcomes(&self, id: &str) -> Vec<AttemptOutcome> {
        self.record(id).await.history.iter().map(|attempt| attempt.outcome).collect()
    }

    pub async fn starts(&self, id: &str) -> Vec<SystemTime> {
        self.record(id).await.history.iter().map(|attempt| attempt.started_at).collect()
    }

    pub async fn count(&self, status: Status) -> u32 {
        self.queue.counts().await.unwrap()[&status]
    }

    /// Claims what is due and dies in the handler.
    pub async fn crash_in_handler(&self, settings: impl FnOnce(Scheduler<u32>) -> Scheduler<u32>) {
        let (scheduler, calls) = puppet(&self.queue);
        let worker = Worker::start(settings(scheduler));
        let _call = calls.next().await;
        worker.kill().await;
    }
}

/// Polls until `check` holds. The test's own time limit bounds it.
pub async fn eventually(mut check: impl AsyncFnMut() -> bool) {
    while !check().await {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Log<T> {
    /// Gives how many entries there now are.
    pub fn push(&self, entry: T) -> usize {
        let mut entries = self.0.lock().unwrap();
        entries.push(entry);
        entries.len()
    }

    pub fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A handler call that waits for the test to answer it.
pub struct Call {
    pub job: Job<u32>,
    pub reply: oneshot::Sender<Result<(), Setback>>,
}

impl Call {
    pub fn answer(self, answer: Result<(), Setback>) {
        self.reply.send(answer).expect("the handler still runs");
    }
}

pub struct Calls(AsyncMutex<mpsc::UnboundedReceiver<Call>>);

impl Calls {
    pub async fn next(&self) -> Call {
        self.0.lock().await.recv().await.expect("the scheduler still runs")
    }

    pub async fn are_none(&self) -> bool {
        self.0.lock().await.is_empty()
    }
}

/// A scheduler whose handler the test plays.
pub fn puppet(queue: &Queue<u32>) -> (Scheduler<u32>, Calls) {
    let (calls, receiver) = mpsc::unbounded_channel();
    let scheduler = Scheduler::new(queue, move |job| {
        let (reply, answer) = oneshot::channel();
        calls.send(Call { job, reply }).ok();
        async { answer.await.unwrap_or_else(|_| Err(Setback::fail("the test gave no answer"))) }
    });
    (scheduler, Calls(AsyncMutex::new(receiver)))
}

/// A scheduler that runs in the background.
pub struct Worker {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<(), Error>>,
}

impl Worker {
    pub fn start(scheduler: Scheduler<u32>) -> Self {
        let (stop, stopped) = oneshot::channel();
        Self { stop, task: tokio::spawn(scheduler.run_until(stopped)) }
    }

    /// The shutdown begins at once.
    pub fn stop(self) -> impl Future<Output = ()> {
        drop(self.stop);
        async { self.task.await.unwrap().unwrap() }
    }

    pub async fn kill(self) {
        self.task.abort();
        assert!(self.task.await.unwrap_err().is_cancelled());
    }
}
