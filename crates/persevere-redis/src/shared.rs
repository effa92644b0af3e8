//! What the clones of a limiter share, and how it loses its server and finds it again.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use persevere::guard::Quota;
use tokio::runtime::Handle;
use tokio::time::sleep;

use crate::census::Census;
use crate::connection::{Connection, within};
use crate::driver::{Driver, Presence};
use crate::keys::{Key, Names};
use crate::lane::{Lane, Mode, Terms};
use crate::lanes::Lanes;
use crate::rules::Rules;
use crate::script::{Batch, Replies, Request};
use crate::task::Task;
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
    pub(crate) lanes: Lanes,
    pub(crate) census: Census,
    pub(crate) driver: Option<Presence>,
}

impl State {
    pub(crate) fn lanes(&mut self, now: Nanos) -> (&mut Lanes, Terms<'_>) {
        (&mut self.lanes, Terms { rules: &self.rules, mode: &self.mode, now })
    }
}

/// Who changes a lane.
#[derive(PartialEq)]
pub(crate) enum By {
    /// A new caller, from its poll. It may run the driver itself.
    Caller,
    /// Perhaps a destructor, or a thread with no runtime.
    Other,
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
                driver: None,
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

    /// Changes a lane, and then has the driver look at it, unless `change` fails.
    pub(crate) fn update<T, E>(
        self: &Arc<Self>,
        key: Key,
        by: By,
        change: impl FnOnce(&mut Lane, Terms) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut state = self.lock();
        let (lanes, terms) = state.lanes(self.clock.now());
        let value = change(lanes.get(key), terms)?;
        if lanes.rouse(key) {
            self.call_driver(state, by);
        }
        Ok(value)
    }

    pub(crate) fn set_quota(self: &Arc<Self>, quota: Quota) {
        let mut state = self.lock();
        let State { rules, mode, lanes, census, .. } = &mut *state;
        *rules = Rules::new(&self.options.name, quota);
        if let Mode::Share(interval) = mode {
            *interval = after(0, self.sharers(census).into(), rules.interval);
        }
        let change = |lane: &mut Lane| {
            lane.change_rules(rules);
            false
        };
        if lanes.change_all(change) {
            self.call_driver(state, By::Other);
        }
    }

    fn sharers(&self, census: &Census) -> u32 {
        census.processes.max(self.options.processes)
    }

    fn call_driver(self: &Arc<Self>, mut state: MutexGuard<'_, State>, by: By) {
        match &state.driver {
            Some(Presence { is_on_trip: true, .. }) => {}
            Some(Presence { task, has_lone_caller: true, .. }) if by == By::Caller => {
                let task = task.clone();
                drop(state);
                task.run_here(&self.runtime);
            }
            Some(Presence { task, .. }) => task.wake(),
            None => {
                let task = Arc::<Task>::default();
                state.driver = Some(Presence {
                    task: task.clone(),
                    is_on_trip: false,
                    has_lone_caller: false,
                });
                drop(state);
                task.start(&self.runtime, Driver::new(self.clone()).run());
            }
        }
    }

    pub(crate) async fn trip(&self, batch: &Batch) -> Result<Replies, String> {
        let mut keys = vec![self.names.processes.clone().into_bytes()];
        keys.extend(batch.requests.iter().map(|&(key, _)| self.names.state_of(key)));
        let bytes = batch.encode(&self.lock().rules, self.process);
        let reply = within(self.options.timeout, self.connection.evaluate(&keys, &bytes)).await?;
        batch.decode(&reply, self.clock.now()).ok_or_else(|| "a reply of another form".into())
    }

    pub(crate) fn lose_server(self: &Arc<Self>, failed: &Batch, cause: &str) {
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
        let requests = failed.requests.iter().map(|&(key, _)| (key, Request::default())).collect();
        self.runtime.spawn(probe(Arc::downgrade(self), Batch { wants_count: true, requests }));
    }

    fn change_mode(self: &Arc<Self>, mut state: MutexGuard<'_, State>, mode: Mode) {
        state.mode = mode;
        let now = self.clock.now();
        if state.lanes.change_all(|lane| lane.change_mode(now)) {
            self.call_driver(state, By::Other);
        }
    }
}

/// Tries a lost server until it answers, so that no caller has to wait for that.
///
/// It uses the keys that failed: if only one is at fault, others would end the outage in vain.
async fn probe(shared: Weak<Shared>, batch: Batch) {
    let mut wait = FIRST_PROBE;
    loop {
        sleep(wait).await;
        wait = LAST_PROBE.min(wait * 2);
        let Some(shared) = shared.upgrade() else { return };
        if shared.trip(&batch).await.is_ok() {
            tracing::info!(limiter = ?shared.options.name, "the rate limiter has its server again");
            return shared.change_mode(shared.lock(), Mode::Server);
        }
    }
}
