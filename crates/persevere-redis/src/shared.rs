//! What the clones of a limiter share, and the tasks that talk to the server for them.
//!
//! Each busy key has one task, its driver. So a trip outlives a caller that is dropped, and callers
//! who come during one trip share the next.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use persevere::guard::Quota;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout_at};

use crate::census::Census;
use crate::connection::{Connection, within};
use crate::keys::{Key, Names};
use crate::lane::{Lane, Mode, Step, Terms};
use crate::lanes::{Lanes, Seat};
use crate::rules::Rules;
use crate::script::{Reply, Request};
use crate::time::{Clock, Nanos, after};

/// A lost server is tried after the first of these, and then at doubling intervals up to the second.
const FIRST_PROBE: Duration = Duration::from_millis(50);
const LAST_PROBE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Options {
    pub(crate) name: String,
    pub(crate) timeout: Duration,
    pub(crate) processes: u32,
    pub(crate) refuses_when_down: bool,
}

pub(crate) struct Shared {
    pub(crate) options: Options,
    pub(crate) clock: Clock,
    connection: Box<dyn Connection>,
    names: Names,
    /// Tells this limiter from the others under its name. It fits a double.
    process: u64,
    /// A pause or a true cost can come from a thread that has no runtime.
    runtime: Handle,
    state: Mutex<State>,
}

pub(crate) struct State {
    pub(crate) rules: Rules,
    pub(crate) mode: Mode,
    pub(crate) arrivals: u64,
    /// About the longest that attempts have lately taken.
    pub(crate) attempt_time: Nanos,
    lanes: Lanes,
    census: Census,
}

impl State {
    fn seat(&mut self, key: Key, now: Nanos) -> (&mut Seat, Terms<'_>) {
        (self.lanes.seat(key), Terms { rules: &self.rules, mode: &self.mode, now })
    }

    pub(crate) fn paused_until(&mut self, key: Key) -> Nanos {
        self.lanes.seat(key).lane.paused_until()
    }
}

impl Shared {
    #[track_caller]
    pub(crate) fn new(connection: Box<dyn Connection>, options: Options, quota: Quota) -> Self {
        Self {
            state: Mutex::new(State {
                rules: Rules::new(&options.name, quota),
                mode: Mode::Server,
                arrivals: 0,
                attempt_time: 0,
                lanes: Lanes::default(),
                census: Census::default(),
            }),
            names: Names::new(&options.name),
            process: RandomState::new().hash_one(std::process::id()) >> 11,
            runtime: Handle::current(),
            clock: Clock::start(),
            connection,
            options,
        }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes a lane, and then has its driver look at it, unless `change` fails.
    pub(crate) fn update<T, E>(
        self: &Arc<Self>,
        key: Key,
        change: impl FnOnce(&mut Lane, Terms) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut state = self.lock();
        let (seat, terms) = state.seat(key, self.clock.now());
        let value = change(&mut seat.lane, terms)?;
        let driver = self.rouse(key, seat);
        drop(state);
        self.spawn(driver);
        Ok(value)
    }

    pub(crate) fn set_quota(&self, quota: Quota) {
        let mut state = self.lock();
        let State { rules, mode, lanes, census, .. } = &mut *state;
        *rules = Rules::new(&self.options.name, quota);
        if let Mode::Share(interval) = mode {
            *interval = after(0, self.sharers(census).into(), rules.interval);
        }
        for (_, seat) in lanes.all() {
            seat.lane.change_rules(rules);
            seat.driver.iter().for_each(|driver| driver.notify_one());
        }
    }

    fn sharers(&self, census: &Census) -> u32 {
        census.processes.max(self.options.processes)
    }

    /// Gives a new driver if the lane has none. Spawn it after the lock has been released.
    fn rouse(self: &Arc<Self>, key: Key, seat: &mut Seat) -> Option<Driver> {
        let Some(driver) = &seat.driver else {
            let alarm = seat.driver.insert(Arc::default()).clone();
            return Some(Driver { shared: self.clone(), key, alarm, is_done: false });
        };
        if !seat.lane.is_asleep() {
            driver.notify_one();
        }
        None
    }

    fn spawn(&self, drivers: impl IntoIterator<Item = Driver>) {
        drivers.into_iter().for_each(|driver| drop(self.runtime.spawn(driver.run())));
    }

    async fn trip(&self, key: Key, request: &Request) -> Result<Reply, String> {
        let (state, bytes) =
            (self.names.state_of(key), request.encode(&self.lock().rules, self.process));
        let call = self.connection.evaluate([&state, &self.names.processes], &bytes);
        let reply = within(self.options.timeout, call).await?;
        Reply::decode(&reply, self.clock.now()).ok_or_else(|| "a reply of another form".into())
    }

    fn lose_server(self: &Arc<Self>, key: Key, cause: &str) {
        let state = self.lock();
        if !matches!(state.mode, Mode::Server) {
            return;
        }
        let (limiter, processes) = (&self.options.name, self.sharers(&state.census));
        if self.options.refuses_when_down {
            let refusal = state.rules.refusal(&format!("its server cannot be used: {cause}"));
            self.change_mode(state, Mode::Refuse(refusal.with_retry_after(LAST_PROBE)));
            tracing::warn!(
                ?limiter,
                cause,
                "the rate limiter has lost its server, and refuses calls"
            );
        } else {
            let share = Mode::Share(after(0, processes.into(), state.rules.interval));
            self.change_mode(state, share);
            tracing::warn!(
                ?limiter,
                cause,
                processes,
                "the rate limiter has lost its server, and keeps to this process's share"
            );
        }
        self.runtime.spawn(probe(Arc::downgrade(self), key));
    }

    fn change_mode(self: &Arc<Self>, mut state: MutexGuard<'_, State>, mode: Mode) {
        state.mode = mode;
        let (now, mut drivers) = (self.clock.now(), Vec::new());
        for (key, seat) in state.lanes.all() {
            if seat.lane.change_mode(now) || seat.driver.is_some() {
                drivers.extend(self.rouse(key, seat));
            }
        }
        drop(state);
        self.spawn(drivers);
    }
}

/// Tries a lost server until it answers, so that no caller has to wait for that.
///
/// It uses the key that failed: if only that one is at fault, another would end the outage in vain.
async fn probe(shared: Weak<Shared>, key: Key) {
    let mut wait = FIRST_PROBE;
    loop {
        sleep(wait).await;
        wait = LAST_PROBE.min(wait * 2);
        let Some(shared) = shared.upgrade() else { return };
        if shared.trip(key, &Request { wants_count: true, ..Request::default() }).await.is_ok() {
            tracing::info!(limiter = ?shared.options.name, "the rate limiter has its server again");
            return shared.change_mode(shared.lock(), Mode::Server);
        }
    }
}

struct Driver {
    shared: Arc<Shared>,
    key: Key,
    alarm: Arc<Notify>,
    is_done: bool,
}

impl Driver {
    async fn run(mut self) {
        loop {
            match self.next_step() {
                Step::Done => return,
                Step::SleepUntil(time) => {
                    _ = timeout_at(self.shared.clock.instant_of(time), self.alarm.notified()).await;
                }
                Step::Send(request) => match self.shared.trip(self.key, &request).await {
                    Ok(reply) => self.receive(&request, reply),
                    // The script may have run. What it spent then stays spent, and is not used.
                    Err(cause) => self.shared.lose_server(self.key, &cause),
                },
            }
        }
    }

    fn next_step(&mut self) -> Step {
        let (mut state, now) = (self.shared.lock(), self.shared.clock.now());
        let (seat, terms) = state.seat(self.key, now);
        let mut step = seat.lane.next_step(terms);
        match &mut step {
            Step::Done => (seat.driver, self.is_done) = (None, true),
            Step::Send(request) => request.wants_count = state.census.take_turn(now),
            Step::SleepUntil(_) => {}
        }
        step
    }

    fn receive(&self, request: &Request, reply: Reply) {
        let (mut state, now) = (self.shared.lock(), self.shared.clock.now());
        state.census.record(reply.processes, now);
        let (seat, terms) = state.seat(self.key, now);
        seat.lane.receive(request, reply, terms);
    }
}

/// If its runtime ends or the connection panics, callers must not wait for ever.
impl Drop for Driver {
    fn drop(&mut self) {
        if !self.is_done {
            let mut state = self.shared.lock();
            let seat = state.lanes.seat(self.key);
            seat.lane.abandon();
            seat.driver = None;
        }
    }
}
