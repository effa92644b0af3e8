//! The state machine behind a breaker's lock. It runs no user code.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use super::{
    CircuitBreakerBuilder, Snapshot, State, Ticket, gate::Gate, listen::Outbox, tally::Tally,
};
use crate::base::{Opening, Rejection, Span, Stopwatch};

/// The part of a breaker that is read without the lock.
pub(super) struct Frame {
    pub(super) gate: Gate,
    pub(super) clock: Stopwatch,
    pub(super) settings: CircuitBreakerBuilder,
}

impl Frame {
    fn time_since(&self, earlier: u64) -> Duration {
        Duration::from_nanos(self.clock.read().saturating_sub(earlier))
    }
}

pub(super) struct Circuit {
    phase: Phase,
    pub(super) outbox: Outbox,
}

enum Phase {
    Closed { tally: Tally, last_failure: Option<Arc<str>> },
    Open { opening: Arc<Opening>, at: u64 },
    HalfOpen { opening: Arc<Opening>, at: u64, out: u32, successes: u32 },
}

impl Phase {
    fn closed(settings: &CircuitBreakerBuilder) -> Self {
        Self::Closed { tally: Tally::new(settings.trip.0), last_failure: None }
    }

    fn state(&self) -> State {
        match self {
            Self::Closed { .. } => State::Closed,
            Self::Open { .. } => State::Open,
            Self::HalfOpen { .. } => State::HalfOpen,
        }
    }

    fn counts_successes(&self) -> bool {
        matches!(self, Self::Closed { tally, .. } if tally.counts_successes())
    }

    fn last_failure(&self) -> Option<Arc<str>> {
        match self {
            Self::Closed { last_failure, .. } => last_failure.clone(),
            Self::Open { opening, .. } | Self::HalfOpen { opening, .. } => {
                Some(Arc::clone(&opening.last_failure))
            }
        }
    }
}

impl Circuit {
    pub(super) fn new(settings: CircuitBreakerBuilder) -> (Self, Frame) {
        let phase = Phase::closed(&settings);
        let frame = Frame {
            gate: Gate::new(phase.counts_successes()),
            clock: Stopwatch::default(),
            settings,
        };
        (Self { phase, outbox: Outbox::default() }, frame)
    }

    pub(super) fn admit(&mut self, frame: &Frame) -> Result<Ticket, Rejection> {
        let remaining = self.catch_up(frame);
        match &mut self.phase {
            Phase::Closed { .. } => {}
            Phase::HalfOpen { out, .. } if *out < frame.settings.probes => *out += 1,
            Phase::Open { opening, .. } | Phase::HalfOpen { opening, .. } => {
                return Err(Rejection::new(Arc::clone(opening), Span::of(remaining)));
            }
        }
        Ok(frame.gate.ticket())
    }

    /// Records a failure with its cause, or a success with none.
    pub(super) fn record(&mut self, frame: &Frame, ticket: Ticket, cause: Option<Arc<str>>) {
        if ticket != frame.gate.ticket() {
            return;
        }
        match (&mut self.phase, cause) {
            (Phase::Closed { tally, last_failure }, cause) => {
                let tripped = tally.record(cause.is_some(), &frame.gate, &frame.clock);
                if cause.is_some() {
                    *last_failure = cause;
                }
                match tripped {
                    Some(failures) => {
                        let cause = last_failure.clone().unwrap_or_default();
                        self.open(frame, failures, cause);
                    }
                    None => frame.gate.set_counting(tally.counts_successes()),
                }
            }
            (Phase::HalfOpen { opening, .. }, Some(cause)) => {
                let failures = opening.failures.saturating_add(1);
                self.open(frame, failures, cause);
            }
            (Phase::HalfOpen { successes, .. }, None) => {
                *successes += 1;
                if *successes >= frame.settings.probes {
                    self.close(frame)
                } else {
                    self.release(frame, ticket)
                }
            }
            // An open circuit gives out no tickets.
            (Phase::Open { .. }, _) => {}
        }
    }

    pub(super) fn release(&mut self, frame: &Frame, ticket: Ticket) {
        if let Phase::HalfOpen { out, .. } = &mut self.phase
            && frame.gate.is_probe(ticket)
        {
            *out = out.saturating_sub(1);
        }
    }

    pub(super) fn close(&mut self, frame: &Frame) {
        self.enter(frame, Phase::closed(&frame.settings));
    }

    pub(super) fn snapshot(&mut self, frame: &Frame) -> Snapshot {
        let retry_after = self.catch_up(frame);
        let (open_since, failures) = match &mut self.phase {
            Phase::Closed { tally, .. } => (None, tally.failures(&frame.gate, &frame.clock)),
            Phase::Open { opening, .. } | Phase::HalfOpen { opening, .. } => {
                (Some(opening.since), opening.failures)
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

    /// How long the circuit has been ready for a probe without closing or opening again. Zero while one is out.
    pub(super) fn unprobed_for(&self, frame: &Frame) -> Duration {
        match self.phase {
            Phase::Open { at, .. } | Phase::HalfOpen { at, out: 0, .. } => {
                frame.time_since(at).saturating_sub(frame.settings.open_for)
            }
            _ => Duration::ZERO,
        }
    }

    /// Turns half-open if the open period is over, and gives what is left of it.
    fn catch_up(&mut self, frame: &Frame) -> Duration {
        let Phase::Open { opening, at } = &self.phase else { return Duration::ZERO };
        if Span::of(frame.settings.open_for) == Span::FOREVER {
            return Duration::MAX;
        }
        let (opening, at) = (Arc::clone(opening), *at);
        let remaining = frame.settings.open_for.saturating_sub(frame.time_since(at));
        if remaining.is_zero() {
            self.enter(frame, Phase::HalfOpen { opening, at, out: 0, successes: 0 });
        }
        remaining
    }

    fn open(&mut self, frame: &Frame, failures: u32, last_failure: Arc<str>) {
        let opening = Opening {
            name: Arc::clone(&frame.settings.name),
            since: SystemTime::now(),
            failures,
            last_failure,
        };
        let at = frame.clock.read();
        self.enter(frame, Phase::Open { opening: Arc::new(opening), at });
    }

    fn enter(&mut self, frame: &Frame, next: Phase) {
        let (from, to) = (self.phase.state(), next.state());
        match to {
            State::Closed => frame.gate.admit_all(next.counts_successes()),
            State::Open | State::HalfOpen => frame.gate.shut(),
        }
        if from != to {
            self.outbox.post_change(
                from,
                to,
                next.last_failure().or_else(|| self.phase.last_failure()),
            );
        }
        self.phase = next;
    }
}
