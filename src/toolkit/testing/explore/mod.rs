//! Runs a chain against every order of answers.

mod counterexample;
mod drain;
mod draws;
mod path;
mod plan;
mod proof;
mod property;
mod report;
mod run;
mod search;
mod trace;
mod zone;

use std::{
    fmt::{self, Debug},
    panic::Location,
    time::Duration,
};

pub use counterexample::Counterexample;
use drain::Drain;
use futures_core::Stream;
use plan::Plan;
use property::Property;
pub use report::{ExploreError, Report};
pub use run::Run;

use super::{
    Script, Timeline,
    clock::{DEFAULT_REAL_LIMIT, TICK},
    script::{Action, Role, Step},
};

const MAX_DEPTH: u32 = 1000;

/// Gives three latencies: 1 ms before `limit`, `limit` itself, and 1 ms after it. They test both
/// sides of a deadline, and the tie.
///
/// ```
/// # use std::time::Duration;
/// # fn ms(n: u64) -> Duration { Duration::from_millis(n) }
/// assert_eq!(persevere::testing::around(ms(500)), [ms(499), ms(500), ms(501)]);
/// ```
pub fn around(limit: Duration) -> [Duration; 3] {
    [limit.saturating_sub(TICK), limit, limit.saturating_add(TICK)]
}

/// Checks a chain's bounds against every sequence of behaviours that its attempts may have.
///
/// Give it a function that builds the chain around a [`Script`], the behaviours, and the properties
/// that must hold. A sequence is extended only while the chain asks for another attempt. Runs
/// follow each other on the paused clock, in memory that does not grow with their number.
/// A large search is faster on a runtime built with only `enable_time()`, where advancing the clock
/// needs no system call.
///
/// ```
/// use persevere::{prelude::*, schedule::fixed, testing::{Explorer, Script, around}};
/// # fn ms(n: u64) -> std::time::Duration { std::time::Duration::from_millis(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
///
/// let report = Explorer::new(|script: Script<(), u16>, timeline| {
///     defer(move || script.call())
///         .timeout_each(ms(500))
///         .retry_when(|error| error.failed_with(|&e| e == 503), fixed(ms(200)).retries(2))
///         .timeout_total(ms(1500))
///         .observe("prices", timeline)
/// })
/// .succeed_after(around(ms(500)), ())
/// .fail_after(around(ms(500)), 503)
/// .fail_after([ms(0)], 404)
/// .hang()
/// .never_longer_than(ms(1500))
/// .at_most_attempts(3)
/// .never_retries(404)
/// .explore()
/// .await
/// .unwrap();
///
/// assert!(report.is_exhaustive());
/// assert_eq!((report.runs(), report.worst_case()), (50, ms(1500)));
/// # }
/// ```
///
/// # Jitter
///
/// Each sequence is run with the shortest and the longest value of every random wait on the thread,
/// in every combination and whatever the seed. That alone is no proof, because a wait in between
/// can do worse, such as one that only just fits a [`within`](crate::schedule::Backoff::within).
/// So where the order of events differs between the extremes, the explorer finds the waits at which
/// it changes, and runs both sides of them too. Last it makes some runs with random waits.
///
/// It claims no proof, and [`Report::is_exhaustive`] is false, in these cases:
///
/// - There is an [`always`](Self::always), which may test any time, and the waits have too many
///   values to run them all.
/// - A schedule of yours calls [`Step::random`](crate::schedule::Step::random), and may do anything
///   with it.
/// - The code spawns a task that neither uses a script nor draws, so that nothing shows of its timers.
///   Await that work with `join!` instead.
/// - A run draws more than 8 times, or its order changes in more ways than about 4,000 runs cover.
///   A [`Policy`](crate::Policy) draws more often unless it has a limit on its `retries`.
///
/// The proof rests on the events that the explorer sees: attempts, items, draws and wake-ups of the
/// future itself. A rule that leaves no trace in them, such as "wait longer if it is now between 400
/// and 500 ms" or a lock that a spawned task holds between its attempts, is found only by the random
/// runs.
#[doc(alias = "model checker")]
#[must_use = "an explorer checks nothing until `.explore().await`"]
pub struct Explorer<'a, B, T, E, R> {
    build: B,
    plan: Plan<'a, T, E, R>,
}

impl<'a, T: Clone + Debug, E: Clone + Debug, I> Explorer<'a, (), T, E, Vec<I>> {
    /// Explores the stream that `build` makes, as [`new`](Self::new) does a future. A run reads it
    /// to its end, and its output is all that it yielded.
    ///
    /// ```
    /// use persevere::{prelude::*, schedule::fixed, testing::{Explorer, Script}};
    /// # fn ms(n: u64) -> std::time::Duration { std::time::Duration::from_millis(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    ///
    /// let connections = Script::new()
    ///     .hang()
    ///     .connect_after(ms(90)).hang()
    ///     .item_after(ms(10), 'a').fail_after(ms(400), "reset");
    ///
    /// let report = Explorer::stream(|script: Script<char, &str>, _| {
    ///     defer_connect(move || script.connect())
    ///         .timeout_connect(ms(100))
    ///         .timeout_each(ms(500))
    ///         .retry_when(|_| true, fixed(ms(200)).retries(2))
    /// })
    /// .behaviours(connections)
    /// .never_silent_longer_than(ms(2000))
    /// .explore()
    /// .await
    /// .unwrap();
    ///
    /// assert_eq!((report.runs(), report.longest_silence()), (27, ms(1900)));
    /// # }
    /// ```
    #[expect(clippy::type_complexity, reason = "the closure's type is only passed on")]
    pub fn stream<S: Stream<Item = I>>(
        mut build: impl FnMut(Script<T, E>, Timeline) -> S,
    ) -> Explorer<'a, impl FnMut(Script<T, E>, Timeline) -> Drain<S, T, E>, T, E, Vec<I>> {
        Explorer::new(move |script: Script<T, E>, timeline| Drain {
            stream: build(script.clone(), timeline),
            items: Vec::new(),
            script,
        })
    }
}

impl<'a, B, F, T, E> Explorer<'a, B, T, E, F::Output>
where
    B: FnMut(Script<T, E>, Timeline) -> F,
    F: IntoFuture,
    T: Clone + Debug,
    E: Clone + Debug,
{
    /// Explores the future that `build` makes, which may be a chain or any code around one.
    ///
    /// `build` is called for each run, and must start afresh: make breakers and budgets inside it,
    /// and leave no task running. If it gives the timeline to [`observe`](crate::Chain::observe), a
    /// counterexample shows waits and deadlines as well as attempts.
    pub fn new(build: B) -> Self {
        let plan = Plan {
            behaviours: Vec::new(),
            others: Vec::new(),
            properties: Vec::new(),
            depth: 4,
            max_runs: 10_000_000,
            virtual_limit: None,
            real_limit: DEFAULT_REAL_LIMIT,
        };
        Self { build, plan }
    }

    /// An attempt may give `value` after each of these latencies.
    pub fn succeed_after(self, latencies: impl IntoIterator<Item = Duration>, value: T) -> Self {
        self.add_behaviours(latencies, &Action::Succeed(value))
    }

    /// An attempt may give `error` after each of these latencies.
    pub fn fail_after(self, latencies: impl IntoIterator<Item = Duration>, error: E) -> Self {
        self.add_behaviours(latencies, &Action::Fail(error))
    }

    /// An attempt may never answer.
    pub fn hang(self) -> Self {
        self.add_behaviours([Duration::ZERO], &Action::Hang)
    }

    /// An attempt may do what any one attempt of `script` does. This is how to give a stream's
    /// connections, with their items.
    pub fn behaviours(mut self, script: Script<T, E>) -> Self {
        self.plan.behaviours.extend(script.into_attempts());
        self
    }

    /// Explores another dependency too: each call of `script` may do what any one of its attempts
    /// does. Its types are its own, and a counterexample calls it `name`.
    ///
    /// The explorer starts `script` afresh for each run, so an [`always`](Self::always) can read
    /// its [`attempts`](Script::attempts).
    ///
    /// ```
    /// use persevere::{prelude::*, testing::{Explorer, Script}};
    /// # fn ms(n: u64) -> std::time::Duration { std::time::Duration::from_millis(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    ///
    /// let cache = &Script::new().succeed_after(ms(1), 7).fail_after(ms(1), "miss").hang();
    ///
    /// let report = Explorer::new(|database: Script<u8, u16>, _| async move {
    ///     match cache.call().timeout_total(ms(20)).await {
    ///         Ok(price) => Ok(price),
    ///         Err(_) => database.call().timeout_total(ms(500)).await,
    ///     }
    /// })
    /// .succeed_after([ms(100)], 7)
    /// .hang()
    /// .also("cache", cache)
    /// .explore()
    /// .await
    /// .unwrap();
    ///
    /// assert_eq!((report.runs(), report.worst_case()), (5, ms(520)));
    /// # }
    /// ```
    pub fn also(
        mut self,
        name: impl Into<String>,
        script: &Script<impl Debug, impl Debug>,
    ) -> Self {
        self.plan.others.push(Role::new(name.into(), script));
        self
    }

    /// The consumer of a [`stream`](Self::stream) never waits longer than `limit` for the next
    /// thing that it yields, or for its end.
    pub fn never_silent_longer_than(self, limit: Duration) -> Self {
        self.require(Property::NeverSilentFor(limit))
    }

    /// No run takes more than `limit`.
    pub fn never_longer_than(self, limit: Duration) -> Self {
        self.require(Property::NeverLongerThan(limit))
    }

    /// No run starts more than `attempts` attempts of any one script.
    pub fn at_most_attempts(self, attempts: u32) -> Self {
        self.require(Property::AtMostAttempts(attempts))
    }

    /// No attempt of the first script starts once one has given `error` as its behaviour, not even
    /// a hedge.
    pub fn never_retries(self, error: E) -> Self
    where
        E: PartialEq,
    {
        self.require(Property::NeverRetries(error, E::eq))
    }

    /// Every finished run passes `test`. A run that the depth cut short is not tested.
    pub fn always(
        self,
        name: impl Into<String>,
        test: impl Fn(&Run<T, E, F::Output>) -> bool + Send + 'a,
    ) -> Self {
        self.require(Property::Always(name.into(), Box::new(test)))
    }

    /// How many attempts of each script to choose behaviours for. The default is 4.
    ///
    /// A run is cut short when it starts one more, and the [`Report`] says so.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::testing::{Explorer, Script};
    ///
    /// let six_attempts = |script: Script<(), u16>, _| {
    ///     defer(move || script.call()).retry_when(|_| true, fixed(secs(1)).retries(5))
    /// };
    /// let explorer = || Explorer::new(six_attempts).fail_after([secs(0)], 503);
    ///
    /// assert!(!explorer().explore().await.unwrap().is_exhaustive());
    /// assert!(explorer().depth(6).explore().await.unwrap().is_exhaustive());
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If `depth` is not from 1 to 1,000.
    #[track_caller]
    pub fn depth(mut self, depth: u32) -> Self {
        assert!(
            (1..=MAX_DEPTH).contains(&depth),
            "`depth` must be from 1 to {MAX_DEPTH}, not {depth}"
        );
        self.plan.depth = depth;
        self
    }

    /// Refuses a search if behaviours to the power of depth is more than `runs`. The behaviours of
    /// several scripts multiply. The default is 10,000,000.
    ///
    /// Jitter adds runs. Once the search has made that many, it tries little more of the jitter, and
    /// proves nothing.
    pub fn max_runs(mut self, runs: u32) -> Self {
        self.plan.max_runs = runs;
        self
    }

    /// A run that is unfinished after `limit` on the paused clock is a counterexample.
    ///
    /// The default is one day more than [`never_longer_than`](Self::never_longer_than).
    pub fn virtual_limit(mut self, limit: Duration) -> Self {
        self.plan.virtual_limit = Some(limit);
        self
    }

    /// A run that is unfinished after `limit` of real time is a counterexample, and ends the
    /// search. The default is 10 s.
    pub fn real_limit(mut self, limit: Duration) -> Self {
        self.plan.real_limit = limit;
        self
    }

    /// Runs every sequence.
    ///
    /// # Errors
    ///
    /// If a property does not hold or a run does not finish, with the counterexample that has the
    /// fewest attempts. If the search is larger than [`max_runs`](Self::max_runs), at once.
    ///
    /// # Panics
    ///
    /// If the clock is not paused, if there is no behaviour, if a script is given twice, or if no
    /// behaviour has the error of a [`never_retries`](Self::never_retries), which then could not fail.
    #[track_caller]
    #[must_use = "an explorer checks nothing until `.explore()` is awaited"]
    pub fn explore(self) -> impl Future<Output = Result<Report, ExploreError>> {
        search::search(self.build, self.plan, Location::caller())
    }

    fn add_behaviours(
        mut self,
        latencies: impl IntoIterator<Item = Duration>,
        action: &Action<T, E>,
    ) -> Self {
        let mut latencies: Vec<_> = latencies.into_iter().collect();
        latencies.sort_unstable();
        latencies.dedup();
        let steps = latencies.into_iter().map(|after| vec![Step { after, action: action.clone() }]);
        self.plan.behaviours.extend(steps);
        self
    }

    fn require(mut self, property: Property<'a, T, E, F::Output>) -> Self {
        self.plan.properties.push(property);
        self
    }
}

impl<B, T: Debug, E: Debug, R> Debug for Explorer<'_, B, T, E, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let properties: Vec<_> = self.plan.properties.iter().map(ToString::to_string).collect();
        f.debug_struct("Explorer")
            .field("behaviours", &Vec::from_iter(self.plan.behaviours.iter().flatten()))
            .field("properties", &properties)
            .field("depth", &self.plan.depth)
            .finish_non_exhaustive()
    }
}
