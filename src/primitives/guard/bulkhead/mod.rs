mod adaptive;
mod admit;
mod builder;
mod losses;
mod queue;
mod round;
mod semaphore;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use adaptive::{Attempt, Controller};
use admit::Admit;
pub use builder::BulkheadBuilder;
use round::Start;
use semaphore::Semaphore;
use tokio::time::Instant;

use super::durations::End;
use super::interface::{Guard, title};
use crate::base::{AtomicU64, Mutex, Outcome, Refusal, Span, lock};

/// Lets a limited number of attempts run at once. Clones share the limit and the queue.
///
/// Further callers wait, first come first served. Give it to [`Chain::bulkhead`](crate::Chain::bulkhead)
/// or [`Policy::bulkhead`](crate::Policy::bulkhead), or use it on its own:
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), persevere::Refusal> {
/// let bulkhead = persevere::Bulkhead::new(1);
///
/// let permit = bulkhead.acquire().await?;
/// assert!(bulkhead.try_acquire().is_err());
/// drop(permit);
/// assert_eq!(bulkhead.in_use(), 0);
/// # Ok(()) }
/// ```
#[doc(alias("ConcurrencyLimitLayer", "PermitLimit"))]
#[derive(Clone)]
#[doc(alias = "semaphore", alias = "concurrency_limit")]
pub struct Bulkhead {
    shared: Arc<Shared>,
}

struct Shared {
    semaphore: Semaphore,
    controller: Option<Mutex<Controller>>,
    /// The controller's round, where an attempt can read it with no lock.
    round: AtomicU64,
    settings: BulkheadBuilder,
    /// Made once, so that refusing is cheap just when there is most of it.
    no_permit: Refusal,
    queue_full: Refusal,
    waited_too_long: Refusal,
    too_little_time: Refusal,
}

impl Bulkhead {
    /// Allows `limit` attempts at once. Others wait, if their deadlines leave them time to finish.
    ///
    /// # Panics
    /// If `limit` is zero.
    #[track_caller]
    pub fn new(limit: u32) -> Self {
        Self::builder(limit).build()
    }

    /// Settings for a bulkhead that allows `limit` attempts at once.
    ///
    /// # Panics
    /// If `limit` is zero.
    #[track_caller]
    pub fn builder(limit: u32) -> BulkheadBuilder {
        BulkheadBuilder::new(limit)
    }

    fn with_settings(settings: BulkheadBuilder) -> Self {
        let refusal = |reason: &str| Refusal::new(title("bulkhead", &settings.name), reason);
        let shared = Shared {
            semaphore: Semaphore::new(settings.limit),
            controller: settings
                .bounds
                .map(|(min, max)| Mutex::new(Controller::new(settings.limit, min, max))),
            round: AtomicU64::new(0),
            no_permit: refusal("every permit is in use"),
            queue_full: refusal(&format!("its queue of {} is full", settings.max_queue)),
            waited_too_long: refusal(&format!(
                "no permit came within {:?}",
                settings.longest_wait()
            )),
            too_little_time: refusal("the wait leaves too little time before the deadline")
                .because_of_deadline(),
            settings,
        };
        Self { shared: Arc::new(shared) }
    }

    /// Waits for a permit.
    ///
    /// # Errors
    /// If the queue is full, or the wait reaches [`max_wait`](BulkheadBuilder::max_wait).
    ///
    /// # Cancel safety
    /// Dropping the future gives up its place in the queue, and loses no permit.
    pub async fn acquire(&self) -> Result<BulkheadPermit, Refusal> {
        match self.take(None) {
            Some(permit) => Ok(permit),
            None => self.queue(None).await,
        }
    }

    /// Takes a permit without waiting.
    ///
    /// # Errors
    /// If every permit is in use, or others are waiting for one.
    #[inline]
    pub fn try_acquire(&self) -> Result<BulkheadPermit, Refusal> {
        self.take(None).ok_or_else(|| self.shared.no_permit.clone())
    }

    /// How many attempts may run at once now. An [adaptive](BulkheadBuilder::adaptive) one changes it.
    pub fn limit(&self) -> u32 {
        self.shared.semaphore.limit()
    }

    /// How many permits are out. It can be above a limit that has just shrunk.
    pub fn in_use(&self) -> u32 {
        self.shared.semaphore.in_use()
    }

    /// How many callers are in the queue.
    pub fn waiting(&self) -> u32 {
        self.shared.semaphore.waiting()
    }

    pub(crate) fn settings(&self) -> &BulkheadBuilder {
        &self.shared.settings
    }

    /// Timing an attempt costs more than its permit does, so it is done only where it is of use:
    /// for a limit that adapts, and where callers with deadlines may soon have to wait.
    #[inline]
    pub(super) fn take(&self, deadline: Option<Instant>) -> Option<BulkheadPermit> {
        let Shared { semaphore, controller, .. } = &*self.shared;
        semaphore.try_take().then(|| {
            let is_timed = controller.is_some() || (deadline.is_some() && self.is_busy());
            let timing = is_timed.then(|| self.timing(None));
            BulkheadPermit { bulkhead: self.clone(), timing }
        })
    }

    pub(super) fn queue(&self, deadline: Option<Instant>) -> Admit {
        Admit::waiting(self, deadline)
    }

    /// For a permit that the semaphore has counted.
    fn permit_after_wait(&self, asked: Instant) -> BulkheadPermit {
        BulkheadPermit { bulkhead: self.clone(), timing: None }.after_wait(asked)
    }

    fn timing(&self, asked: Option<Instant>) -> Timing {
        let started = Instant::now();
        let waited = asked.map_or(Span::ZERO, |asked| Span::between(asked, started));
        let start = Start { round: self.shared.round.load(Relaxed), in_use: self.in_use() };
        Timing { started, waited, start }
    }

    fn learn(&self, Timing { started, waited, start }: Timing, end: End) {
        let (Shared { semaphore, controller, .. }, now) = (&*self.shared, Instant::now());
        let took = now.duration_since(started);
        if controller.is_none() || waited != Span::ZERO || self.is_busy() {
            semaphore.record(took, end, now);
        }
        let Some(mut controller) = controller.as_ref().map(lock) else { return };
        let attempt = Attempt { start, waited: waited.duration(), took, end };
        if let Some(limit) = controller.record(&attempt, self.in_use()) {
            semaphore.set_limit(limit);
            self.shared.round.store(controller.round(), Relaxed);
        }
    }

    #[inline]
    fn is_busy(&self) -> bool {
        self.in_use() > self.limit() / 2
    }
}

impl<E> Guard<E> for Bulkhead {
    type Permit = BulkheadPermit;
    type Admit = Admit;

    #[inline]
    fn admit(&self, deadline: Option<Instant>) -> Admit {
        self.take(deadline).map_or_else(|| self.queue(deadline), Admit::ready)
    }

    #[inline]
    fn finish(&self, permit: BulkheadPermit, outcome: Outcome<'_, E>) {
        permit.record(outcome.end());
    }
}

impl fmt::Debug for Bulkhead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bulkhead")
            .field("settings", self.settings())
            .field("limit", &self.limit())
            .field("in_use", &self.in_use())
            .field("waiting", &self.waiting())
            .finish()
    }
}

/// Permission from a [`Bulkhead`] to run one attempt. Dropping it lets the next caller in.
///
/// An [adaptive](BulkheadBuilder::adaptive) bulkhead learns only from the permits that are given
/// back with [`success`](Self::success) or [`overloaded`](Self::overloaded).
///
/// ```
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// # async fn search() -> u16 { 503 }
/// let bulkhead = persevere::Bulkhead::builder(10).adaptive(1..=100).build();
///
/// for _ in 0..100 {
///     let permit = bulkhead.acquire().await.unwrap();
///     match search().await {
///         429 | 503 => permit.overloaded(),
///         _ => permit.success(),
///     }
/// }
/// assert!(bulkhead.limit() < 10); // every answer was a 503
/// # }
/// ```
#[derive(Debug)]
#[must_use = "the permit is given back when it is dropped"]
pub struct BulkheadPermit {
    bulkhead: Bulkhead,
    timing: Option<Timing>,
}

#[derive(Debug, Clone, Copy)]
struct Timing {
    started: Instant,
    waited: Span,
    start: Start,
}

impl BulkheadPermit {
    /// The service answered. The time since the permit was acquired is its latency.
    pub fn success(self) {
        self.record(End::Answered);
    }

    /// The service said that it is overloaded, or did not answer in time.
    pub fn overloaded(self) {
        self.record(End::Overloaded);
    }

    /// Times the attempt from now, after a wait since it was `asked` for.
    pub(super) fn after_wait(mut self, asked: Instant) -> Self {
        self.timing = Some(self.bulkhead.timing(Some(asked)));
        self
    }

    #[inline]
    fn record(self, end: End) {
        if let Some(timing) = self.timing {
            self.bulkhead.learn(timing, end);
        }
    }
}

impl Drop for BulkheadPermit {
    #[inline]
    fn drop(&mut self) {
        self.bulkhead.shared.semaphore.release();
    }
}
