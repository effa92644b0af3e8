//! The settings of a simulation, and running it.

use std::ops::{RangeBounds, RangeInclusive};
use std::{fmt, time::Duration};

use tokio::{runtime, time::Instant};

use super::{
    caller::visit,
    load::Load,
    pace::{Period, period},
    random::Random,
    record::{Record, Trouble},
    recovery::Health,
    report::Report,
    tasks::Tasks,
    world::{self, Existence, World},
};
use crate::testing::clock::TICK;

const LONGEST_RUN: Duration = Duration::from_secs(100 * 86_400);
/// The least time that calls get to end in, once the load has stopped.
const GRACE: Duration = Duration::from_secs(300);

/// A crowd of calls in virtual time. The [module](super) has an example.
///
/// `C` is what each client owns, such as its policy.
#[must_use = "a simulation does nothing until it is run"]
pub struct Simulation<'a, C = ()> {
    plan: Plan,
    make_client: Box<dyn Fn() -> C + 'a>,
}

#[derive(Debug, Clone)]
struct Plan {
    load: Load,
    length: Duration,
    seed: u64,
    clients: u32,
    health: Health,
    marks: Vec<Trouble>,
}

impl Simulation<'_> {
    /// A simulation in which calls start for `length`.
    ///
    /// The calls that are then running get as long again, and at least five minutes. Any that are
    /// left count as failed.
    ///
    /// # Panics
    /// Unless `length` is from 1 ms to 100 days.
    #[track_caller]
    pub fn new(load: Load, length: Duration) -> Self {
        let is_valid = (TICK..=LONGEST_RUN).contains(&length);
        assert!(is_valid, "a simulation must last from 1 ms to 100 days, not {length:?}");
        let (health, marks) = Default::default();
        let plan = Plan { load, length, seed: 1, clients: 1, health, marks };
        Self { plan, make_client: Box::new(|| ()) }
    }
}

impl<C> Simulation<'_, C> {
    /// Spreads the calls over `count` independent clients, such as the replicas of a service.
    ///
    /// Each run calls `make` once for each client. Create the policy, budget or breaker inside it:
    /// clones of one that was made outside would share its state, among clients and among runs.
    ///
    /// # Panics
    /// If `count` is zero.
    #[track_caller]
    pub fn clients<'b, D>(self, count: u32, make: impl Fn() -> D + 'b) -> Simulation<'b, D> {
        assert!(count > 0, "a simulation needs at least one client");
        Simulation { plan: Plan { clients: count, ..self.plan }, make_client: Box::new(make) }
    }

    /// Sets the seed of the arrivals, the servers and all jitter. It is 1 by default.
    ///
    /// A run repeats exactly from its seed, unless your code has other sources of chance, such as
    /// the order of a `HashMap` or a `tokio::select!` that is not `biased`.
    pub fn seed(mut self, seed: u64) -> Self {
        self.plan.seed = seed;
        self
    }

    /// Says what counts as recovered: at least `share` of the calls succeed `within` a time.
    ///
    /// [`Report::recovery`] has the defaults.
    ///
    /// # Panics
    /// Unless `share` is above 0 and at most 1.
    #[track_caller]
    pub fn healthy(mut self, share: f64, within: Duration) -> Self {
        assert!(share > 0.0 && share <= 1.0, "a share must be above 0 and at most 1, not {share}");
        self.plan.health = Health { share, within: Some(within) };
        self
    }

    /// Names a fault in a model of your own, so that charts show it and recovery counts from it.
    #[track_caller]
    pub fn mark(mut self, name: &str, during: impl RangeBounds<Duration>) -> Self {
        self.plan.marks.push(Trouble { name: name.to_owned(), period: period(during) });
        self
    }

    /// Runs the simulation. `call` makes one call for the client that it is given.
    ///
    /// The run has a tokio runtime of its own, with a paused clock and no IO, so write a plain
    /// `#[test]`. It calls [`seed`](crate::testing::seed) on this thread.
    ///
    /// # Panics
    /// Inside a tokio runtime, if a call or a server's work panics, or if calls loop so that no
    /// time can pass.
    #[track_caller]
    pub fn run<T, E>(&self, call: impl AsyncFn(&C) -> Result<T, E>) -> Report {
        self.plan.run(&self.make_client, &call)
    }

    /// The highest of the `loads` from which the calls recover `within` a time, or `None` if they
    /// do not from the lowest.
    ///
    /// Each takes the place of the number in the [`Load`]. The search halves the range with each
    /// run, so it assumes that a lower load recovers no later. Near the limit that depends on the
    /// seed, so try a few.
    ///
    /// ```
    /// use persevere::testing::simulation::{Load, Server, Simulation};
    /// use std::time::Duration;
    ///
    /// let (ms, secs) = (Duration::from_millis, Duration::from_secs);
    /// let server = Server::new(ms(20)).workers(1).stall(secs(5)..secs(10));
    ///
    /// let highest = Simulation::new(Load::even(10), secs(30))
    ///     .highest_load(1..=50, secs(4), async |_| server.call().await);
    /// assert_eq!(highest, Some(27));
    /// ```
    ///
    /// # Panics
    /// If `loads` is empty or starts at zero, if the runs have no fault or spike, and as
    /// [`run`](Self::run) does.
    #[track_caller]
    pub fn highest_load<T, E>(
        &self,
        loads: RangeInclusive<u32>,
        within: Duration,
        call: impl AsyncFn(&C) -> Result<T, E>,
    ) -> Option<u32> {
        let (mut low, mut high) = (u64::from(*loads.start()), u64::from(*loads.end()));
        assert!(0 < low && low <= high, "the loads must be at least 1 and in order, not {loads:?}");
        let (mut plan, mut highest) = (self.plan.clone(), None);
        while low <= high {
            let load = low.midpoint(high);
            plan.load.size = load as f64;
            if plan.run(&self.make_client, &call).recovers_within(within) {
                (highest, low) = (Some(load as u32), load + 1);
            } else {
                high = load - 1;
            }
        }
        highest
    }
}

impl<C> fmt::Debug for Simulation<'_, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Simulation").field(&self.plan).finish()
    }
}

impl Plan {
    #[track_caller]
    fn run<C, T, E>(
        &self,
        make_client: &dyn Fn() -> C,
        call: &impl AsyncFn(&C) -> Result<T, E>,
    ) -> Report {
        assert!(
            runtime::Handle::try_current().is_err(),
            "a simulation has a runtime of its own; run it in a plain `#[test]` or `fn main`"
        );
        // With no pause between their polls, all the servers' tasks run before the calls do.
        let mut builder = runtime::Builder::new_current_thread();
        let runtime = builder.enable_time().start_paused(true).event_interval(u32::MAX).build();
        let runtime = runtime.expect("a runtime without IO needs nothing from the system");

        let mut random = Random::new(self.seed);
        crate::testing::seed(random.bits());
        let mut world = runtime.block_on(async {
            let existence = Existence::begin(Instant::now(), random.fork());
            let clients = Vec::from_iter((0..self.clients).map(|_| make_client()));
            self.drive(&clients, call, random).await;
            existence.end()
        });
        if let Some(failure) = world.failure.take() {
            panic!("{failure}, with seed {}", self.seed);
        }
        Report::new(self.record_of(world), self.health)
    }

    async fn drive<C, T, E>(
        &self,
        clients: &[C],
        call: &impl AsyncFn(&C) -> Result<T, E>,
        mut random: Random,
    ) {
        let mut tasks = Tasks::new();
        for arrival in self.load.arrivals(self.length, self.clients, random.fork()) {
            if arrival.at > world::elapsed() {
                tasks.run_until(arrival.at).await;
            }
            let client = &clients[arrival.client as usize];
            tasks.push(visit(arrival, move || call(client), random.fork()));
        }
        tasks.finish_by(self.length + self.length.max(GRACE)).await;
    }

    fn record_of(&self, world: World) -> Record {
        let mut record = Record { seed: self.seed, length: self.length, ..world.record };
        let spike =
            |(period, _): &(Period, _)| Trouble { name: "spike".into(), period: period.clone() };
        let mut troubles = Vec::from_iter(self.load.spikes.0.iter().map(spike));
        troubles.extend_from_slice(&self.marks);
        for (id, station) in world.stations {
            troubles.extend_from_slice(&station.rules.troubles);
            record.servers.insert(id, station.requests);
        }
        let missed_trouble = troubles.iter().any(|it| it.period.start >= self.length);
        troubles.retain(|it| !it.period.is_empty() && it.period.start < self.length);
        troubles.sort_by_cached_key(|it| (it.period.start, it.period.end, it.name.clone()));
        troubles.dedup();
        Record { troubles, missed_trouble, callers: self.load.callers(), ..record }
    }
}
