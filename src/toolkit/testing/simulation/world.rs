//! The state of the run on this thread.
//!
//! Servers keep their state here and not in themselves. So each run starts afresh with the same
//! servers, and their futures are `Send` without a lock.

use std::{cell::RefCell, collections::BTreeMap, future, pin::Pin, time::Duration};

use tokio::time::{Instant, sleep_until};

use super::{random::Random, record::Record, station::Station};
use crate::base::Span;

/// No run that lets time pass sends this many requests in one instant, beside 100 for each call.
const MOST_STEPS_AT_ONCE: usize = 1_000_000;

thread_local!(static WORLD: RefCell<Option<World>> = const { RefCell::new(None) });

pub(super) struct World {
    origin: Instant,
    pub(super) random: Random,
    /// Gives each server its own numbers, whatever the user's code draws meanwhile.
    pub(super) for_stations: Random,
    pub(super) record: Record,
    pub(super) stations: BTreeMap<u64, Station>,
    pub(super) sender: Sender,
    /// Why the run must fail, if something went wrong where a panic might not be seen.
    pub(super) failure: Option<&'static str>,
    /// An instant, and the steps taken in it.
    steps: (Duration, usize),
}

/// Whose code is being polled.
#[derive(Clone, Copy)]
pub(super) enum Sender {
    /// The call with this index.
    Call(usize),
    /// A server's work, whose requests go to this layer.
    Work(usize),
    /// A task that the user's code spawned.
    Unknown,
}

impl World {
    pub(super) fn now(&self) -> Duration {
        self.origin.elapsed()
    }

    /// Counts a poll or a request, and panics if they keep the clock from advancing.
    pub(super) fn step(&mut self, now: Duration) {
        self.steps = (now, if self.steps.0 == now { self.steps.1 + 1 } else { 0 });
        if self.steps.1 > MOST_STEPS_AT_ONCE + 100 * self.record.unfinished {
            let failure = "the simulation's clock cannot advance: something loops without waiting";
            panic!("{}, at {now:?}", self.failure.insert(failure));
        }
    }

    /// Writes down a request, and gives its layer.
    pub(super) fn note_request(&mut self, now: Duration) -> usize {
        self.step(now);
        if let Sender::Call(index) = self.sender {
            self.record.calls[index].attempts += 1;
        }
        let layer = if let Sender::Work(layer) = self.sender { layer } else { 0 };
        if layer == self.record.layers.len() {
            self.record.layers.push(Vec::new());
        }
        self.record.layers[layer].push(now);
        layer
    }
}

/// The world exists for as long as this does.
pub(super) struct Existence(());

impl Existence {
    pub(super) fn begin(origin: Instant, mut random: Random) -> Self {
        WORLD.set(Some(World {
            origin,
            for_stations: random.fork(),
            random,
            record: Record::default(),
            stations: BTreeMap::new(),
            sender: Sender::Unknown,
            failure: None,
            steps: Default::default(),
        }));
        Self(())
    }

    pub(super) fn end(self) -> World {
        WORLD.take().expect("only its existence ends the world")
    }
}

impl Drop for Existence {
    fn drop(&mut self) {
        WORLD.take();
    }
}

/// `act` must run none of the user's code.
#[track_caller]
pub(super) fn with<T>(act: impl FnOnce(&mut World) -> T) -> T {
    if_any(act).expect("this works only inside `Simulation::run`, and on its thread")
}

pub(super) fn if_any<T>(act: impl FnOnce(&mut World) -> T) -> Option<T> {
    WORLD.with_borrow_mut(|world| world.as_mut().map(act))
}

/// The virtual time since the running simulation began.
///
/// ```
/// use persevere::testing::simulation::{Load, Simulation, elapsed};
/// use std::time::Duration;
///
/// let secs = Duration::from_secs;
/// let report = Simulation::new(Load::even(10), secs(4))
///     .run(async |_| if elapsed() < secs(1) { Err("starting") } else { Ok(()) });
/// assert_eq!(report.success_rate(), 0.75);
/// ```
///
/// # Panics
/// Outside a simulation.
#[track_caller]
pub fn elapsed() -> Duration {
    with(|world| world.now())
}

/// Waits until `time`, unless that has come.
pub(super) async fn until(time: Duration) {
    let (origin, now) = with(|world| (world.origin, world.now()));
    if time > Span::LONGEST_SLEEP.duration() {
        future::pending().await
    } else if time > now {
        sleep_until(origin + time).await;
    }
}

/// Runs `future`, and counts its requests as those of `sender`.
pub(super) async fn sending_as<F: Future + ?Sized>(
    sender: Sender,
    mut future: Pin<&mut F>,
) -> F::Output {
    let poll = future::poll_fn(|cx| {
        with(|world| world.sender = sender);
        let poll = future.as_mut().poll(cx);
        with(|world| world.sender = Sender::Unknown);
        poll
    });
    poll.await
}
