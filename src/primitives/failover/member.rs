//! What all calls know of a list of endpoints, without the user's values.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

use super::Limits;
use super::pulse::Pulse;
use crate::base::{AtomicU64, Mutex, Span, lock};
use crate::breaker::{CircuitBreaker, State};

/// One absurd demand must not shut an endpoint out for good. If it is meant, it is made again.
const LONGEST_PAUSE: Duration = Duration::from_secs(60 * 60);

/// How long a silence must last to be a stall: at least, and before any answer has been timed.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);
const FIRST_PATIENCE: Duration = Duration::from_secs(10);

pub struct Members {
    pub(crate) list: Box<[Member]>,
    /// The slowest of the last few answers of any endpoint, in nanoseconds. Zero before the first.
    slowest: AtomicU64,
}

pub(crate) struct Member {
    pub(crate) name: Arc<str>,
    pub(crate) breaker: CircuitBreaker,
    pub(crate) limits: Limits,
    health: Mutex<Health>,
}

struct Health {
    paused_until: Option<Instant>,
    pulse: Pulse,
}

impl Members {
    pub(super) fn new(list: Box<[Member]>) -> Self {
        Self { list, slowest: AtomicU64::new(0) }
    }

    /// How long a healthy endpoint may need to answer, as far as that is known.
    pub(crate) fn slowest(&self) -> Span {
        Span::of(Duration::from_nanos(self.slowest.load(Relaxed)))
    }

    /// Of two threads that do this at once, one is not heard, which an estimate can bear.
    pub(crate) fn set_slowest(&self, slowest: Span) {
        self.slowest.store(slowest.nanos().max(1), Relaxed);
    }

    pub(crate) fn note_answer(&self, took: Span) {
        let slowest = self.slowest();
        self.set_slowest(took.max(slowest.minus(slowest.half().half())));
    }

    /// Whether the endpoint has stopped answering, and another is there to take its calls.
    pub(crate) fn is_passed_over(&self, member: &Member, now: Instant) -> bool {
        let is_well = |other: &Member| !self.is_stalled(other, now) && other.out_for(now).is_zero();
        self.is_stalled(member, now) && self.list.iter().any(is_well)
    }

    fn is_stalled(&self, member: &Member, now: Instant) -> bool {
        let patience = match self.slowest() {
            Span::ZERO => FIRST_PATIENCE,
            slowest => slowest.duration().saturating_mul(4).max(LEAST_PATIENCE),
        };
        let pulse = lock(&member.health).pulse;
        // Once the circuit has opened, its probes decide.
        pulse.is_stalled(now, patience) && member.breaker.state() == State::Closed
    }

    /// The time until the first endpoint is neither paused nor behind an open circuit.
    pub(crate) fn all_out_for(&self, now: Instant) -> Duration {
        self.list.iter().map(|member| member.out_for(now)).min().unwrap_or_default()
    }
}

impl Member {
    pub(super) fn new(name: &Arc<str>, breaker: &CircuitBreaker, limits: &Limits) -> Self {
        let health = Mutex::new(Health { paused_until: None, pulse: Pulse::NEW });
        Self { name: name.clone(), breaker: breaker.clone(), limits: limits.clone(), health }
    }

    pub(crate) fn pause(&self, from: Instant, wait: Duration) {
        let mut health = lock(&self.health);
        health.paused_until = health.paused_until.max(from.checked_add(wait.min(LONGEST_PAUSE)));
    }

    pub(crate) fn paused_for(&self, now: Instant) -> Duration {
        lock(&self.health).paused_until.map_or(Duration::ZERO, |until| until - now)
    }

    /// For how long it is certain to admit nothing.
    pub(crate) fn out_for(&self, now: Instant) -> Duration {
        self.paused_for(now).max(self.breaker.stays_open_for().duration())
    }

    pub(crate) fn note_start(&self, now: Instant) {
        lock(&self.health).pulse.note_start(now);
    }

    /// An attempt was answered, or has timed out, which is for the breaker to judge.
    pub(crate) fn note_end(&self) {
        lock(&self.health).pulse = Pulse::NEW;
    }
}
