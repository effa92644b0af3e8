use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;

use crate::time::Time;

/// A clock that moves only when it is told to, for tests.
///
/// Paused tokio time cannot serve here, because it jumps ahead whenever a task waits for the
/// database. Give this clock to [`Store::with_clock`](crate::Store::with_clock) instead, and move
/// it yourself or with [`Scheduler::fast_forward`](crate::Scheduler::fast_forward). Clones share
/// one time, kept in whole milliseconds between the years 1970 and 9999.
///
/// ```
/// use persevere_durable::ManualClock;
/// use std::time::{Duration, UNIX_EPOCH};
///
/// let clock = ManualClock::new(UNIX_EPOCH);
/// clock.advance(Duration::from_secs(90));
/// assert_eq!(clock.now(), UNIX_EPOCH + Duration::from_secs(90));
/// ```
#[derive(Debug, Clone)]
pub struct ManualClock(watch::Sender<Time>);

impl ManualClock {
    /// A clock that stands at `start`.
    pub fn new(start: SystemTime) -> Self {
        Self(watch::Sender::new(Time::floor(start)))
    }

    /// The time it shows.
    pub fn now(&self) -> SystemTime {
        self.time().into()
    }

    /// Moves it to `time`, forwards or back.
    pub fn set(&self, time: SystemTime) {
        self.0.send_replace(Time::floor(time));
    }

    /// Moves it forwards. Running schedulers look for due work at once, and a step past a
    /// running call's [lease](crate::Scheduler::lease) drops that call.
    pub fn advance(&self, by: Duration) {
        self.0.send_modify(|time| *time = *time + by);
    }

    pub(crate) fn time(&self) -> Time {
        *self.0.borrow()
    }

    pub(crate) fn changes(&self) -> watch::Receiver<Time> {
        self.0.subscribe()
    }
}

/// Gives the store's time without another query.
#[derive(Debug, Clone)]
pub(crate) enum Clock {
    Manual(ManualClock),
    /// An embedded database reads this machine's clock.
    System,
    /// A server's clock, read once and advanced by the monotonic clock. `sent_at` is from before
    /// the reading, so this runs ahead by the request's latency and no wait is too short.
    Server {
        read: Time,
        sent_at: Instant,
    },
}

impl Clock {
    pub fn now(&self) -> Time {
        match self {
            Self::Manual(clock) => clock.time(),
            Self::System => Time::floor(SystemTime::now()),
            Self::Server { read, sent_at } => {
                Time::floor(SystemTime::from(*read) + sent_at.elapsed())
            }
        }
    }
}

/// A reading of whichever clock the store follows, good for measuring how old leases are.
#[derive(Clone, Copy)]
pub(crate) struct ClockReading {
    real: Instant,
    manual: Option<Time>,
}

impl ClockReading {
    pub fn now(manual: Option<Time>) -> Self {
        Self { real: Instant::now(), manual }
    }

    pub fn since(self, earlier: Self) -> Duration {
        match self.manual.zip(earlier.manual) {
            Some((now, earlier)) => now - earlier,
            None => self.real - earlier.real,
        }
    }
}
