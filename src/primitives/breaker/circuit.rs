//! The state machine behind a breaker's lock. It runs no user code.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use super::{
    CircuitBreakerBuilder, Snapshot, State, Ticket,
    atomic_state::AtomicState,
    context::{Context, SlowAfter},
    counter::FailureCounter,
    event_queue::{EventQueue, QueuedEvent},
    waiting::Waiting,
};
use crate::base::{Opening, Refusal, Span, Stopwatch};

pub(super) struct Circuit {
    /// Without the listeners.
    pub(super) settings: CircuitBreakerBuilder,
    phase: Phase,
    pub(super) events: EventQueue,
    pub(super) waiting: Waiting,
}

/// Each refusal is a clone of this one, so that it allocates nothing.
struct Opened {
    record: Opening,
    refusal: Refusal,
}

enum Phase {
    Closed { counter: FailureCounter, last_failure: Option<Arc<str>> },
    Open { opening: Arc<Opened>, at: u64 },
    HalfOpen { opening: Arc<Opened>, at: u64, in_flight: u32, successes: u32 },
}

impl Phase {
    fn closed(settings: &CircuitBreakerBuilder) -> Self {
        Self::Closed { counter: FailureCounter::new(settings.trip.0), last_failure: None }
    }

    fn state(&self) -> State {
        match self {
            Self::Closed { .. } => State::Closed,
            Self::Open { .. } => State::Open,
            Self::HalfOpen { .. } => State::HalfOpen,
        }
    }

    fn counts_successes(&self) -> bool {
        matches!(self, Self::Closed { counter, .. } if counter.counts_successes())
    }

    fn last_failure(&self) -> Option<Arc<str>> {
        match self {
            Self::Closed { last_failure, .. } => last_failure.clone(),
            Self::Open { opening, .. } | Self::HalfOpen { opening, .. } => {
                Some(Arc::clone(&opening.record.last_failure))
            }
        }
    }
}

impl Circuit {
    pub(super) fn new(settings: CircuitBreakerBuilder) -> (Self, Context) {
        let phase = Phase::closed(&settings);
        let cx = Context {
            atomic: AtomicState::new(phase.counts_successes()),
            clock: Stopwatch::default(),
            slow_after: SlowAfter::default(),
            name: settings.name.clone(),
        };
        cx.slow_after.set(settings.slow_after);
        (Self { settings, phase, events: EventQueue::default(), waiting: Waiting::default() }, cx)
    }

    /// Begins no generation, so the results of running calls still count.
    pub(super) fn set_settings(&mut self, cx: &Context, new: &CircuitBreakerBuilder) {
        // A period that is over does not begin again.
        self.refresh(cx);
        if let Phase::Closed { counter, .. } = &mut self.phase
            && new.trip.0 != self.settings.trip.0
        {
            counter.set_rule(new.trip.0, cx);
            cx.atomic.set_counting(counter.counts_successes());
        }
        cx.slow_after.set(new.slow_after);
        self.settings.copy_rules(new);
    }

    pub(super) fn admit(&mut self, cx: &Context) -> Result<Ticket, Refusal> {
        let remaining = self.refresh(cx);
        match &mut self.phase {
            Phase::Closed { .. } => {}
            Phase::HalfOpen { in_flight, .. } if *in_flight < self.settings.probes => {
                *in_flight += 1
            }
            Phase::Open { opening, .. } | Phase::HalfOpen { opening, .. } => {
                return Err(opening.refusal.clone().with_retry_after(remaining));
            }
        }
        Ok(cx.atomic.ticket())
    }

    pub(super) fn would_admit(&mut self, cx: &Context) -> bool {
        self.refresh(cx);
        match self.phase {
            Phase::Closed { .. } => true,
            Phase::HalfOpen { in_flight, .. } => in_flight < self.settings.probes,
            Phase::Open { .. } => false,
        }
    }

    /// Records a failure with its cause, or a success with none.
    pub(super) fn record(&mut self, cx: &Context, ticket: Ticket, cause: Option<Arc<str>>) {
        if ticket != cx.atomic.ticket() {
            return;
        }
        match (&mut self.phase, cause) {
            (Phase::Closed { counter, last_failure }, cause) => {
                let tripped = counter.record(cause.is_some(), cx);
                if cause.is_some() {
                    *last_failure = cause;
                }
                match tripped {
                    Some(failures) => {
                        let cause = last_failure.clone().unwrap_or_default();
                        self.open(cx, failures, cause);
                    }
                    None => cx.atomic.set_counting(counter.counts_successes()),
                }
            }
            (Phase::HalfOpen { opening, .. }, Some(cause)) => {
                let failures = opening.record.failures.saturating_add(1);
                self.open(cx, failures, cause);
            }
            (Phase::HalfOpen { successes, .. }, None) => {
                *successes += 1;
                if *successes >= self.settings.probes {
                    self.close(cx)
                } else {
                    self.release(cx, ticket)
                }
            }
            // An open circuit gives out no tickets.
            (Phase::Open { .. }, _) => {}
        }
    }

    pub(super) fn release(&mut self, cx: &Context, ticket: Ticket) {
        if let Phase::HalfOpen { in_flight, .. } = &mut self.phase
            && cx.atomic.is_probe(ticket)
        {
            *in_flight = in_flight.saturating_sub(1);
        }
    }

    pub(super) fn close(&mut self, cx: &Context) {
        self.enter(cx, Phase::closed(&self.settings));
    }

    pub(super) fn snapshot(&mut self, cx: &Context) -> Snapshot {
        let retry_after = self.refresh(cx);
        let (open_since, failures) = match &mut self.phase {
            Phase::Closed { counter, .. } => (None, counter.failures(cx)),
            Phase::Open { opening, .. } | Phase::HalfOpen { opening, .. } => {
                (Some(opening.record.since), opening.record.failures)
            }
        };
        Snapshot {
            state: self.phase.state(),
            open_since,
            retry_after,
            failures,
            last_failure: self.phase.last_failure(),
        }
    }

    /// How long the circuit has been ready for a probe without closing or opening again.
    /// Zero while a probe is in flight.
    pub(super) fn unprobed_for(&self, cx: &Context) -> Duration {
        match self.phase {
            Phase::Open { at, .. } | Phase::HalfOpen { at, in_flight: 0, .. } => {
                cx.time_since(at).saturating_sub(self.settings.open_for)
            }
            _ => Duration::ZERO,
        }
    }

    /// Turns half-open if the open period is over, and gives what is left of it.
    fn refresh(&mut self, cx: &Context) -> Duration {
        let Phase::Open { opening, at } = &self.phase else { return Duration::ZERO };
        if Span::of(self.settings.open_for) == Span::FOREVER {
            return Duration::MAX;
        }
        let (opening, at) = (Arc::clone(opening), *at);
        let remaining = self.settings.open_for.saturating_sub(cx.time_since(at));
        if remaining.is_zero() {
            self.enter(cx, Phase::HalfOpen { opening, at, in_flight: 0, successes: 0 });
        }
        remaining
    }

    fn open(&mut self, cx: &Context, failures: u32, last_failure: Arc<str>) {
        let record = Opening { since: SystemTime::now(), failures, last_failure };
        let refusal = Refusal::of_circuit(&cx.name, record.clone());
        let at = cx.clock.read();
        self.enter(cx, Phase::Open { opening: Arc::new(Opened { record, refusal }), at });
    }

    fn enter(&mut self, cx: &Context, next: Phase) {
        let (from, to) = (self.phase.state(), next.state());
        match to {
            State::Closed => cx.atomic.begin_closed(next.counts_successes()),
            State::Open | State::HalfOpen => cx.atomic.begin_tripped(),
        }
        if from != to {
            let last_failure = next.last_failure().or_else(|| self.phase.last_failure());
            self.events.push(QueuedEvent::Changed { from, to, last_failure });
        }
        self.phase = next;
    }
}
