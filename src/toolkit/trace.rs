//! Structured [`tracing`] events for retries, giving up and circuit breakers. Needs the feature
//! `tracing`.
//!
//! ```
//! use persevere::breaker::{CircuitBreaker, Trip};
//! use persevere::{Policy, trace};
//!
//! let breaker = CircuitBreaker::builder(Trip::consecutive(5)).listener(trace::breaker).build();
//! let policy = Policy::default().circuit_breaker(&breaker).observe("billing", trace::calls);
//! ```
//!
//! The target is `persevere`. Messages are constant: names and errors travel only as string
//! fields, which a subscriber quotes or escapes.
//!
//! With the feature `serde` too, reading settings logs `conflicting settings` at WARN for each
//! [`Warning`](crate::policy::Warning), with the fields `warning` and `settings`.

use std::time::Duration;

use tracing::{Level, debug, event, info, warn};

use crate::{
    ErrorKind, StopReason,
    breaker::{self, State},
    observe::{Event, Outcome},
};

const TARGET: &str = "persevere";

/// An observer for [`Policy::observe`](crate::Policy::observe) and
/// [`Chain::observe`](crate::Chain::observe).
///
/// | Message | Level | Fields beside `name` |
/// |---|---|---|
/// | `retrying` | INFO | `attempts`, `wait_ms`, `kind`, `error` |
/// | `waited for the retry budget` | INFO | `waited_ms` |
/// | `falling back` | INFO | `kind`, `error` |
/// | `hedging` | DEBUG | `hedge` |
/// | `connected` | DEBUG | |
/// | `failing over`, to any endpoint but the first | DEBUG | `endpoint` |
/// | `queued` | DEBUG | `waited_ms` |
/// | `call refused` | DEBUG | `guard`, `reason`, `retry_after_ms` |
/// | `succeeded` | DEBUG | `attempts`, `elapsed_ms` |
/// | `giving up` | WARN | `attempts`, `elapsed_ms`, `kind`, `reason`, `error` |
/// | `failed` | DEBUG | the same |
/// | `round failed` | WARN | `wait_ms`, `kind`, `error` |
///
/// `failed` is an ending that needs no attention: a first answer that is not retryable, a call that a
/// breaker or another guard never let start, or a cancellation. A first attempt that succeeds is silent.
pub fn calls(name: &str, event: &Event<'_>) {
    match event {
        Event::RetryScheduled { wait, cause, .. } => info!(
            target: TARGET,
            name,
            attempts = cause.attempts(),
            wait_ms = millis(*wait),
            kind = cause.kind().label(),
            error = cause.to_string(),
            "retrying",
        ),
        Event::RepeatScheduled { wait, cause: Some(cause) } => event!(
            target: TARGET,
            Level::WARN,
            name,
            wait_ms = millis(*wait),
            kind = cause.kind().label(),
            error = cause.to_string(),
            "round failed",
        ),
        Event::BudgetWaited { waited } => {
            info!(target: TARGET, name, waited_ms = millis(*waited), "waited for the retry budget");
        }
        Event::FallbackStarted { cause } => {
            info!(target: TARGET, name, kind = cause.kind().label(), error = cause.to_string(), "falling back");
        }
        Event::Connected {} => debug!(target: TARGET, name, "connected"),
        Event::EndpointChosen { endpoint, index: 1.. } => {
            debug!(target: TARGET, name, endpoint, "failing over")
        }
        Event::Hedged { hedge } => debug!(target: TARGET, name, hedge, "hedging"),
        Event::Queued { waited } => {
            debug!(target: TARGET, name, waited_ms = millis(*waited), "queued")
        }
        Event::Refused { refusal } => debug!(
            target: TARGET,
            name,
            guard = refusal.guard(),
            reason = refusal.reason(),
            retry_after_ms = refusal.retry_after().map(millis),
            "call refused",
        ),
        Event::Finished { outcome, attempts, elapsed } => {
            finished(name, outcome, *attempts, millis(*elapsed));
        }
        _ => {}
    }
}

fn finished(name: &str, outcome: &Outcome<'_>, attempts: u32, elapsed_ms: u64) {
    let (kind, failure) = match outcome {
        Outcome::Failed(failure) => (failure.kind(), Some(failure)),
        Outcome::Interrupted(kind) => (*kind, None),
        Outcome::Succeeded if attempts > 1 => {
            return debug!(target: TARGET, name, attempts, elapsed_ms, "succeeded");
        }
        Outcome::Succeeded | Outcome::Dropped => return,
    };
    let reason = failure.and_then(|failure| failure.stop_reason());
    // A level must be a constant where the event is written.
    macro_rules! report {
        ($level:expr, $message:literal) => {
            event!(
                target: TARGET,
                $level,
                name,
                attempts,
                elapsed_ms,
                kind = kind.label(),
                reason = reason.map(StopReason::label),
                error = failure.map(ToString::to_string),
                $message,
            )
        };
    }
    match (kind, attempts, reason) {
        (ErrorKind::Failed, 1, Some(StopReason::NotRetryable))
        | (ErrorKind::CircuitOpen | ErrorKind::Refused, 0, _)
        | (ErrorKind::Cancelled, ..) => report!(Level::DEBUG, "failed"),
        _ => report!(Level::WARN, "giving up"),
    }
}

/// A listener for a [breaker](crate::breaker::CircuitBreaker::add_listener), its
/// [settings](crate::breaker::CircuitBreakerBuilder::listener) or a
/// [registry](crate::breaker::CircuitBreakers::add_listener).
///
/// | Message | Level | Fields beside `key` |
/// |---|---|---|
/// | `circuit opened` | WARN | `from`, `last_failure` |
/// | `circuit half-open`, `circuit closed` | INFO | `from` |
/// | `call rejected` | DEBUG | `retry_after_ms` |
pub fn breaker(event: &breaker::BreakerEvent<'_>) {
    match *event {
        breaker::BreakerEvent::StateChanged { name: key, from, to, last_failure } => {
            let from = from.label();
            match to {
                State::Open => {
                    warn!(target: TARGET, key, from, last_failure, "circuit opened")
                }
                State::HalfOpen => info!(target: TARGET, key, from, "circuit half-open"),
                State::Closed => info!(target: TARGET, key, from, "circuit closed"),
            }
        }
        breaker::BreakerEvent::Rejected { name: key, rejection } => {
            debug!(target: TARGET, key, retry_after_ms = millis(rejection.retry_after().unwrap_or_default()), "call rejected");
        }
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
