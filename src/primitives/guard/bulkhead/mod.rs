mod adaptive;
mod admit;
mod builder;
mod semaphore;

use std::fmt;
use std::sync::Arc;

use adaptive::{Controller, Sample};
use admit::Admit;
pub use builder::BulkheadBuilder;
use semaphore::Semaphore;
use tokio::time::Instant;

use super::{Guard, Outcome, Refusal, title};
use crate::base::{ErrorKind, Mutex, lock};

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
    settings: BulkheadBuilder,
    /// Made once, so that refusing is cheap just when there is most of it.
    no_permit: Refusal,
    queue_full: Refusal,
    waited_too_long: Refusal,
}

impl Bulkhead {
    /// Allows `limit` attempts at once. Other callers wait until their deadlines.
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
            controller: settings.bounds.map(|(min, max)| Mutex::new(Controller::new(min, max))),
            no_permit: refusal("every permit is in use"),
            queue_full: refusal(&format!("its queue of {} is full", settings.max_queue)),
            waited_too_long: refusal(&format!(
                "no permit came within {:?}",
                settings.longest_wait()
            )),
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
        match self.take() {
            Some(permit) => Ok(permit),
            None => Admit::waiting(self).await,
        }
    }

    /// Takes a permit without waiting.
    ///
    /// # Errors
    /// If every permit is in use, or others are waiting for one.
    #[inline]
    pub fn try_acquire(&self) -> Result<BulkheadPermit, Refusal> {
        self.take().ok_or_else(|| self.shared.no_permit.clone())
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

    #[inline]
    fn take(&self) -> Option<BulkheadPermit> {
        self.shared.semaphore.try_take().then(|| BulkheadPermit::new(self.clone()))
    }
}

impl<E> Guard<E> for Bulkhead {
    type Permit = BulkheadPermit;
    type Admit = Admit;

    #[inline]
    fn admit(&self, _: Option<Instant>) -> Admit {
        self.take().map_or_else(|| Admit::waiting(self), Admit::ready)
    }

    #[inline]
    fn finish(&self, permit: BulkheadPermit, outcome: Outcome<'_, E>) {
        permit.record(match outcome {
            Outcome::Succeeded => Sample::Answered,
            Outcome::Failed(error) => match error.kind() {
                ErrorKind::Failed => Sample::Overloaded,
                ErrorKind::AttemptTimeout => Sample::TimedOut,
                ErrorKind::TotalTimeout => Sample::Cut,
                _ => return,
            },
            Outcome::Interrupted(_) | Outcome::Dropped => Sample::Cut,
        });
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
    /// `None` unless the limit adapts.
    started: Option<Instant>,
}

impl BulkheadPermit {
    /// For a permit that the semaphore has counted.
    #[inline]
    fn new(bulkhead: Bulkhead) -> Self {
        Self { started: bulkhead.shared.controller.is_some().then(Instant::now), bulkhead }
    }

    /// The service answered. The time since the permit was acquired is its latency.
    pub fn success(self) {
        self.record(Sample::Answered);
    }

    /// The service said that it is overloaded, or did not answer in time.
    pub fn overloaded(self) {
        self.record(Sample::Overloaded);
    }

    #[inline]
    fn record(self, sample: Sample) {
        let Shared { semaphore, controller, .. } = &*self.bulkhead.shared;
        let (Some(controller), Some(started)) = (controller, self.started) else { return };
        let (latency, mut controller) = (started.elapsed(), lock(controller));
        if let Some(limit) =
            controller.record(sample, latency, semaphore.in_use(), semaphore.limit())
        {
            semaphore.set_limit(limit);
            drop(controller);
            semaphore.serve_waiters();
        }
    }
}

impl Drop for BulkheadPermit {
    #[inline]
    fn drop(&mut self) {
        self.bulkhead.shared.semaphore.release();
    }
}
