mod adaptive;
mod admit;
mod builder;
mod hangs;
mod keyed;
mod losses;
mod queue;
mod round;
mod rules;
mod semaphore;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use adaptive::{Attempt, Controller};
pub(super) use admit::Admit;
pub use builder::BulkheadBuilder;
use round::Start;
use rules::Rules;
use semaphore::Semaphore;
use tokio::time::Instant;

use super::durations::End;
use super::live::Live;
use super::{Claim, Guard};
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
///
/// As with tokio's `Semaphore`, a waiter that has been given a permit keeps it even while it is not
/// polled.
#[doc(alias("ConcurrencyLimitLayer", "PermitLimit"))]
#[derive(Clone)]
#[doc(alias = "semaphore", alias = "concurrency_limit")]
pub struct Bulkhead {
    shared: Arc<Shared>,
}

struct Shared {
    semaphore: Semaphore,
    /// Locked for each change of the limit. It has a controller if `adapts` is set.
    controller: Mutex<Option<Box<Controller>>>,
    adapts: AtomicBool,
    /// Whether a registry has been asked for it more than once.
    is_regular: AtomicBool,
    /// The controller's round, where an attempt can read it with no lock.
    round: AtomicU64,
    rules: Live<Rules>,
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

    fn with_rules(rules: Arc<Rules>) -> Self {
        let BulkheadBuilder { limit, bounds, .. } = rules.settings;
        let shared = Shared {
            semaphore: Semaphore::new(limit),
            controller: Mutex::new(controller_for(limit, bounds)),
            adapts: AtomicBool::new(bounds.is_some()),
            is_regular: AtomicBool::new(false),
            round: AtomicU64::new(0),
            rules: Live::new(rules),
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
        self.take(None).ok_or_else(|| self.no_permit())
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

    /// Changes the settings for all clones.
    ///
    /// Permits that are out stay out, and a higher limit serves waiters at once. Those who are
    /// waiting keep the `max_wait` under which they came. An adaptive limit stays where it is,
    /// within its new bounds, unless the limit to start from has changed.
    ///
    /// ```
    /// use persevere::Bulkhead;
    ///
    /// let bulkhead = Bulkhead::new(2);
    /// let _running = [bulkhead.try_acquire().unwrap(), bulkhead.try_acquire().unwrap()];
    ///
    /// bulkhead.set_settings(Bulkhead::builder(1));
    /// assert_eq!((bulkhead.limit(), bulkhead.in_use()), (1, 2));
    /// ```
    pub fn set_settings(&self, settings: BulkheadBuilder) {
        self.set_rules(Arc::new(Rules::new(settings)));
    }

    pub(crate) fn settings(&self) -> BulkheadBuilder {
        self.shared.rules.read(|rules| rules.settings.clone())
    }

    fn set_rules(&self, rules: Arc<Rules>) {
        let (shared, mut controller) = (&*self.shared, lock(&self.shared.controller));
        let (old, &BulkheadBuilder { limit, bounds, .. }) = (self.settings(), &rules.settings);
        if (old.limit, old.bounds) != (limit, bounds) {
            let kept = bounds.filter(|_| old.limit == limit);
            let limit = kept.map_or(limit, |(min, max)| self.limit().clamp(min, max));
            *controller = controller_for(limit, bounds);
            shared.adapts.store(bounds.is_some(), Relaxed);
            shared.round.store(0, Relaxed);
            shared.semaphore.set_limit(limit);
        }
        if old != rules.settings {
            shared.rules.set(rules);
        }
        drop(controller);
        shared.semaphore.serve_waiters();
    }

    #[inline]
    pub(crate) fn adapts(&self) -> bool {
        self.shared.adapts.load(Relaxed)
    }

    pub(super) fn no_permit(&self) -> Refusal {
        self.shared.rules.read(|rules| rules.no_permit.clone())
    }

    /// Timing an attempt costs more than its permit does, so it is done only where it is of use:
    /// for a limit that adapts, and where callers with deadlines may soon have to wait.
    #[inline]
    pub(super) fn take(&self, deadline: Option<Instant>) -> Option<BulkheadPermit> {
        self.shared.semaphore.try_take().then(|| {
            let is_timed = self.adapts() || (deadline.is_some() && self.is_busy());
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
        if !self.adapts() || waited != Span::ZERO || self.is_busy() {
            semaphore.record(took, end, now);
        }
        let mut controller = self.adapts().then(|| lock(controller));
        let Some(Some(controller)) = controller.as_deref_mut() else { return };
        let attempt = Attempt { start, started, waited: waited.duration(), took, end };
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

fn controller_for(limit: u32, bounds: Option<(u32, u32)>) -> Option<Box<Controller>> {
    bounds.map(|(min, max)| Box::new(Controller::new(limit, min, max)))
}

impl<E> Guard<E> for Bulkhead {
    type Permit = BulkheadPermit;
    type Admit = Admit;

    #[inline]
    fn admit(&self, deadline: Option<Instant>) -> Admit {
        Admit::new(self, &Claim::new(deadline))
    }

    #[inline]
    fn admit_claim(&self, claim: &Claim) -> Admit {
        Admit::new(self, claim)
    }

    #[inline]
    fn finish(&self, permit: BulkheadPermit, outcome: Outcome<'_, E>) {
        permit.record(outcome.end());
    }
}

impl fmt::Debug for Bulkhead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bulkhead")
            .field("settings", &self.settings())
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
