//! The settings of a simulated server.

use std::sync::atomic::{AtomicU64, Ordering};
use std::{fmt, ops::RangeBounds, sync::Arc, time::Duration};

use super::{
    error::ServerError,
    latency::Latency,
    pace::{Period, period},
    record::Trouble,
    request::{self, Spec, Work},
    station::{RateLimit, Rules},
};

/// A server for the calls of a [`Simulation`](super::Simulation).
///
/// Unless you say otherwise, it works on any number of requests at once, and never fails. Each
/// fault takes a range of times since the start of the run, such as `secs(10)..secs(20)`, or `..`
/// for all of it. A server can have any number of faults, and a range that ends before it begins
/// panics.
///
/// Clones are the same server, until one gets another setting. Each run finds it idle.
///
/// ```
/// use persevere::testing::simulation::{Load, Server, Simulation};
/// use std::time::Duration;
///
/// let (ms, secs) = (Duration::from_millis, Duration::from_secs);
/// let server = Server::new(ms(50)).workers(8).queue(100).outage(secs(2)..secs(3));
///
/// let report = Simulation::new(Load::even(100), secs(10)).run(async |_| server.call().await);
/// assert_eq!(report.success_rate(), 0.9);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Server {
    pub(super) id: u64,
    spec: Arc<Spec>,
}

impl Server {
    /// A server that needs `latency` for each request, once a worker has taken it up.
    pub fn new(latency: impl Into<Latency>) -> Self {
        let (rules, contention, cancels_abandoned, work) = Default::default();
        let spec = Spec { rules, latency: latency.into(), contention, cancels_abandoned, work };
        Self { id: new_id(), spec: Arc::new(spec) }
    }

    /// Works on at most `workers` requests at once. The others wait in order of arrival.
    ///
    /// Its capacity is `workers` divided by the mean latency.
    ///
    /// # Panics
    /// If `workers` is zero.
    #[track_caller]
    pub fn workers(self, workers: u32) -> Self {
        assert!(workers > 0, "`workers` must be at least 1");
        self.with_rules(|rules| rules.workers = Some(workers))
    }

    /// Lets at most `most` requests wait for a worker, and refuses others as
    /// [`Overloaded`](ServerError::Overloaded). Without this the queue has no end.
    pub fn queue(self, most: u32) -> Self {
        self.with_rules(|rules| rules.queue = Some(most))
    }

    /// Makes latency grow with the load: a request takes `each` longer for each request that is
    /// being worked on when its own work starts, itself included.
    pub fn contention(self, each: Duration) -> Self {
        self.with(|spec| spec.contention = each)
    }

    /// Drops a request as soon as its caller does. Without this the server finishes abandoned
    /// requests, as most servers do.
    pub fn cancel_abandoned(self) -> Self {
        self.with(|spec| spec.cancels_abandoned = true)
    }

    /// Runs `work` for each request, after the latency and while the worker is held. If it fails,
    /// the request has [`Failed`](ServerError::Failed).
    ///
    /// It may call other servers, and a deadline that the caller propagates reaches it. What it
    /// captures lives on from run to run. For a policy that starts afresh in each run, build the
    /// server in the closure of [`clients`](super::Simulation::clients).
    ///
    /// ```
    /// use persevere::testing::simulation::{Load, Server, Simulation};
    /// use persevere::{prelude::*, schedule::immediate};
    /// use std::time::Duration;
    ///
    /// let ms = Duration::from_millis;
    /// let thrice = |server: Server| {
    ///     defer(move || server.call()).retry_when(|_| true, immediate().retries(2))
    /// };
    /// let database = Server::new(ms(5)).outage(..);
    /// let api = Server::new(ms(1)).work(move || thrice(database.clone()));
    ///
    /// let report = Simulation::new(Load::batch(10), ms(100)).run(async |_| thrice(api.clone()).await);
    /// assert_eq!(report.amplification(), 9.0);
    /// ```
    pub fn work<F, T, E>(self, work: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        let work: Arc<Work> = Arc::new(move || {
            let work = work();
            Box::pin(async { work.await.is_ok() })
        });
        self.with(|spec| spec.work = Some(work))
    }

    /// Refuses new requests at once, as [`Down`](ServerError::Down).
    #[track_caller]
    pub fn outage(self, during: impl RangeBounds<Duration>) -> Self {
        self.fault("outage", during, |rules, period| rules.outages.push(period))
    }

    /// Takes requests, but makes no progress on any.
    #[track_caller]
    pub fn stall(self, during: impl RangeBounds<Duration>) -> Self {
        self.fault("stall", during, |rules, period| rules.pace.0.push((period, 0.0)))
    }

    /// Works `factor` times as slowly.
    ///
    /// # Panics
    /// If `factor` is below 1.
    #[track_caller]
    pub fn slowdown(self, during: impl RangeBounds<Duration>, factor: f64) -> Self {
        assert!(factor >= 1.0, "a slowdown must be at least 1, not {factor}");
        self.fault("slowdown", during, |rules, period| rules.pace.0.push((period, factor.recip())))
    }

    /// Has `workers` fewer. Those that are busy finish their request first.
    ///
    /// # Panics
    /// Unless [`workers`](Self::workers) has given it at least that many.
    #[track_caller]
    pub fn lose_workers(self, during: impl RangeBounds<Duration>, workers: u32) -> Self {
        let has_them = self.spec.rules.workers >= Some(workers);
        assert!(has_them, "to lose {workers} workers, first give the server as many `workers`");
        self.fault("lost workers", during, |rules, it| rules.lost_workers.push((it, workers)))
    }

    /// Answers a random `share` of the requests with [`Failed`](ServerError::Failed), after their
    /// usual latency.
    ///
    /// # Panics
    /// Unless `share` is from 0 to 1.
    #[track_caller]
    pub fn errors(self, during: impl RangeBounds<Duration>, share: f64) -> Self {
        assert!((0.0..=1.0).contains(&share), "a share of errors must be 0 to 1, not {share}");
        self.fault("errors", during, |rules, period| rules.errors.push((period, share)))
    }

    /// Admits `requests` in each window of the length `per`, counted from the start of `during`.
    /// It refuses the others at once, as [`RateLimited`](ServerError::RateLimited) with the time
    /// until the next window.
    ///
    /// # Panics
    /// If `per` is zero.
    #[track_caller]
    pub fn rate_limit(
        self,
        during: impl RangeBounds<Duration>,
        requests: u32,
        per: Duration,
    ) -> Self {
        assert!(!per.is_zero(), "the window of a rate limit must be longer than zero");
        self.fault("rate limit", during, |rules, period| {
            rules.rate_limits.push(RateLimit { period, requests, per });
        })
    }

    /// Refuses every request for `ban` once one has exceeded a [`rate_limit`](Self::rate_limit).
    /// Each refusal demands what is left of the ban, and does not extend it.
    pub fn ban_for(self, ban: Duration) -> Self {
        self.with_rules(|rules| rules.ban = ban)
    }

    #[track_caller]
    fn fault(
        self,
        name: &str,
        during: impl RangeBounds<Duration>,
        add: impl FnOnce(&mut Rules, Period),
    ) -> Self {
        let period = period(during);
        self.with_rules(|rules| {
            rules.troubles.push(Trouble { name: name.to_owned(), period: period.clone() });
            add(rules, period);
        })
    }

    fn with_rules(self, change: impl FnOnce(&mut Rules)) -> Self {
        self.with(|spec| change(Arc::make_mut(&mut spec.rules)))
    }

    fn with(mut self, change: impl FnOnce(&mut Spec)) -> Self {
        change(Arc::make_mut(&mut self.spec));
        Self { id: new_id(), ..self }
    }

    /// Sends one request, when the future is first polled.
    ///
    /// # Panics
    /// If it is polled outside a simulation.
    pub fn call(&self) -> impl Future<Output = Result<(), ServerError>> + Send + use<> {
        request::send(self.id, self.spec.clone())
    }
}

fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Rules { workers, queue, troubles, .. } = &*self.spec.rules;
        f.debug_struct("Server")
            .field("workers", workers)
            .field("queue", queue)
            .field("faults", troubles)
            .finish_non_exhaustive()
    }
}
