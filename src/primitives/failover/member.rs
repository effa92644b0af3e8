//! What all calls know of a list of endpoints, without the user's values.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

use super::pulse::Pulse;
use super::{Endpoint, Limits};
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
    has_default_breaker: bool,
    pub(crate) limits: Limits,
    health: Mutex<Health>,
}

struct Health {
    paused_until: Option<Instant>,
    pulse: Pulse,
    /// How long the last attempt to end has run, if it timed out with no answer.
    hung_for: Duration,
}

/// What suggests that an endpoint hangs, beyond one attempt that is slow.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Symptom {
    None,
    /// Several attempts in a row have had no answer in the usual time.
    Silence,
    /// The last attempt to end there has timed out.
    Timeout,
}

impl Members {
    pub(super) fn new(list: Box<[Member]>) -> Self {
        Self { list, slowest: AtomicU64::new(0) }
    }

    /// The breakers that the user has not given.
    pub(crate) fn default_breakers(&self) -> impl Iterator<Item = &CircuitBreaker> {
        self.list.iter().filter(|it| it.has_default_breaker).map(|it| &it.breaker)
    }

    /// How long a healthy endpoint may need to answer, as far as that is known.
    pub(crate) fn slowest(&self) -> Span {
        Span::of(Duration::from_nanos(self.slowest.load(Relaxed)))
    }

    /// Of two threads that do this at once, one is not heard, which an estimate can bear.
    pub(crate) fn set_slowest(&self, slowest: Span) {
        self.slowest.store(slowest.nanos().max(1), Relaxed);
    }

    pub(crate) fn note_answer(&self, index: usize, took: Span) {
        self.list[index].note_end(Duration::ZERO);
        let slowest = self.slowest();
        self.set_slowest(took.max(slowest.minus(slowest.half().half())));
    }

    /// Whether the endpoint has stopped answering, and one of `others` is there to take its calls.
    pub(crate) fn is_passed_over<'a>(
        &self,
        member: &Member,
        others: impl IntoIterator<Item = &'a Member>,
        now: Instant,
    ) -> bool {
        let is_well = |other: &Member| !self.is_stalled(other, now) && other.out_for(now).is_zero();
        self.is_stalled(member, now) && others.into_iter().any(is_well)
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

    /// For an attempt that has `waited`. The timeout of a caller with much less time says nothing.
    pub(crate) fn symptom(&self, member: &Member, waited: Span, now: Instant) -> Symptom {
        let (health, waited) = (lock(&member.health), waited.duration());
        if health.hung_for >= waited - waited / 8 {
            Symptom::Timeout
        } else if health.pulse.is_silent_for(now, self.slowest().duration()) {
            Symptom::Silence
        } else {
            Symptom::None
        }
    }

    pub(crate) fn has_closed_circuit(&self) -> bool {
        self.list.iter().any(|member| member.breaker.state() == State::Closed)
    }
}

impl Member {
    pub(super) fn new<T>(endpoint: &Endpoint<T>) -> Self {
        let health =
            Mutex::new(Health { paused_until: None, pulse: Pulse::NEW, hung_for: Duration::ZERO });
        Self {
            name: endpoint.name.clone(),
            breaker: endpoint.breaker.clone(),
            has_default_breaker: endpoint.has_default_breaker,
            limits: endpoint.limits.clone(),
            health,
        }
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

    /// A timeout ends a silence too, since it is for the breaker to judge.
    pub(crate) fn note_end(&self, hung_for: Duration) {
        let mut health = lock(&self.health);
        (health.pulse, health.hung_for) = (Pulse::NEW, hung_for);
    }
}
