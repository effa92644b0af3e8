//! A policy's total on a stream, which bounds each outage.
//!
//! It takes two layers. [`Connections`] lies above the retry, where it sees each connection fail, and
//! `&Outage` below it, where it can bound the waits.

use std::cell::Cell;
use std::pin::Pin;
use std::time::Duration;

use crate::base::{Span, Tick};
use crate::engine::{Cx, Layer, Limit, LimitKind, Operator, Same, Signal, Stopping, Uptime};
use crate::ops::expire;

/// A connection that lasts this long is an answer for the budget, so quiet feeds soon let others go.
/// A crowd needs a dozen such rounds, so under a short total it is a sixtieth of that.
const ANSWERED_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Outage {
    limit: Span,
    phase: Cell<Phase>,
    is_answered: Cell<bool>,
    /// When the retry's wait ends, as of the latest poll.
    wait_ends_at: Cell<Option<Tick>>,
}

#[derive(Clone, Copy)]
enum Phase {
    Idle,
    Down {
        due: Tick,
    },
    /// The total does not cut a connection, but the outage goes on if this one comes to nothing.
    Up {
        due: Tick,
        uptime: Uptime,
        answers_at: Tick,
    },
    Over,
    /// The limit has passed, and the operators above are giving up what they hold.
    Draining,
    /// A connection has failed. The error waits in its slot until the retry is polled again, under `due`.
    Lost {
        due: Tick,
    },
}

impl Outage {
    pub(super) fn new(limit: Span) -> Self {
        let (is_answered, wait_ends_at) = Default::default();
        Self { limit, phase: Cell::new(Phase::Idle), is_answered, wait_ends_at }
    }

    /// The uptime that ends an outage without an item, and starts the schedule again.
    pub(super) fn uptime_needed(limit: Span) -> Span {
        Span::of(Duration::from_secs(10)).min(limit.half())
    }

    /// Whether a connection has just shown that the callee answers.
    pub(super) fn take_answer(&self) -> bool {
        self.is_answered.take()
    }

    fn lose<T>(&self, due: Tick) -> Signal<T> {
        self.phase.set(Phase::Lost { due });
        Signal::Pending
    }
}

impl<O: Operator> Layer<O> for &Outage {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, mut inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let Outage { limit: length, phase, wait_ends_at, .. } = *self;
        match (phase.get(), wait_ends_at.get()) {
            (Phase::Idle, _) => phase.set(Phase::Down { due: cx.state.now().plus(*length) }),
            // A reconnect that is due waits for the consumer, which says nothing of the callee.
            (Phase::Down { due }, Some(end)) => {
                phase.set(Phase::Down { due: due.plus(cx.state.now().since(end)) });
            }
            _ => {}
        }
        loop {
            let due = match phase.get() {
                Phase::Down { due } | Phase::Lost { due } => due,
                Phase::Draining => Tick::ORIGIN,
                _ => Tick::NEVER,
            };
            // It is no `deadline`, which an attempt would pass on to its server.
            let limit = cx.limits.prepend(Limit { kind: LimitKind::Total, length: *length, due });
            let report = cx.reports.prepend(Cell::default());
            let (limits, reports, cutoff) = (limit.list(), report.list(), cx.cutoff.min(due));
            let signal = inner.as_mut().poll_op(Cx { limits, reports, cutoff, ..cx.reborrow() });
            wait_ends_at.set(report.get().wait_ends_at.map(|end| end.max(cx.state.now())));
            let signal = match (signal, phase.get()) {
                (Signal::Pending, Phase::Lost { .. }) => continue,
                (Signal::Pending, Phase::Down { .. } | Phase::Draining) if cx.is_due(due) => {
                    if inner.as_mut().drain() {
                        phase.set(Phase::Draining);
                        continue;
                    }
                    expire(inner, limit.value.deadline(), cx)
                }
                (signal, _) => signal,
            };
            if signal.is_last::<O::Shape>() {
                phase.set(Phase::Idle);
            }
            return signal;
        }
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        self.phase.set(Phase::Idle);
        inner.stop(stop)
    }
}

pub(super) struct Connections<'a>(pub(super) &'a Outage);

impl<O: Operator> Layer<O> for Connections<'_> {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let outage @ Outage { limit, phase, is_answered, .. } = self.0;
        let (due, mut uptime, answers_at) = match phase.get() {
            Phase::Down { due } => (due, Uptime::Down, None),
            Phase::Up { due, uptime, answers_at } => (due, uptime, Some(answers_at)),
            Phase::Lost { due } => {
                phase.set(Phase::Down { due });
                return Signal::Failed;
            }
            Phase::Draining => return inner.poll_op(cx),
            Phase::Idle | Phase::Over => {
                return match inner.poll_op(cx.reborrow()) {
                    Signal::Failed => outage.lose(cx.state.now().plus(*limit)),
                    signal => signal,
                };
            }
        };
        let report = cx.reports.prepend(Cell::default());
        let signal = inner.poll_op(Cx { reports: report.list(), ..cx.reborrow() });
        uptime.follow(Outage::uptime_needed(*limit), &signal, &report, cx.reborrow());
        match signal {
            Signal::Failed if uptime == Uptime::Reached => {
                return outage.lose(cx.state.now().plus(*limit));
            }
            Signal::Failed => return outage.lose(due),
            Signal::Value(_) => {
                is_answered.set(answers_at != Some(Tick::NEVER));
                phase.set(Phase::Over);
            }
            Signal::Pending if uptime != Uptime::Down => {
                let after = Span::of(ANSWERED_AFTER.min(limit.duration() / 60));
                let at = answers_at.unwrap_or_else(|| cx.state.now().plus(after));
                is_answered.set(cx.state.has_reached(at));
                let answers_at = if is_answered.get() { Tick::NEVER } else { at };
                phase.set(Phase::Up { due, uptime, answers_at });
            }
            Signal::Pending | Signal::End => {}
        }
        signal
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        inner.stop(stop)
    }
}
