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

/// The uptime that ends an outage without an item, unless half of the total is shorter.
const QUIET_BUT_UP: Span = Span::of(Duration::from_secs(10));

/// A connection that lasts this long is an answer for the budget, so quiet feeds soon let others go.
const ANSWERED_AFTER: Span = Span::of(Duration::from_secs(1));

pub(super) struct Outage {
    limit: Span,
    phase: Cell<Phase>,
    is_answered: Cell<bool>,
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
    /// A connection has failed. The error waits in its slot until the retry is polled again, under `due`.
    Lost {
        due: Tick,
    },
}

impl Outage {
    pub(super) fn new(limit: Span) -> Self {
        Self { limit, phase: Cell::new(Phase::Idle), is_answered: Cell::new(false) }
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
        let Outage { limit: length, phase, .. } = *self;
        if let Phase::Idle = phase.get() {
            phase.set(Phase::Down { due: cx.state.now().plus(*length) });
        }
        loop {
            let due = match phase.get() {
                Phase::Down { due } | Phase::Lost { due } => due,
                _ => Tick::NEVER,
            };
            // It is no `deadline`, which an attempt would pass on to its server.
            let limit = cx.limits.prepend(Limit { kind: LimitKind::Total, length: *length, due });
            let above = Cx { limits: limit.list(), cutoff: cx.cutoff.min(due), ..cx.reborrow() };
            let signal = match (inner.as_mut().poll_op(above), phase.get()) {
                (Signal::Pending, Phase::Lost { .. }) => continue,
                (Signal::Pending, Phase::Down { due }) if cx.is_due(due) => {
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
        let outage @ Outage { limit, phase, is_answered } = self.0;
        let (due, mut uptime, answers_at) = match phase.get() {
            Phase::Down { due } => (due, Uptime::Down, None),
            Phase::Up { due, uptime, answers_at } => (due, uptime, Some(answers_at)),
            Phase::Lost { due } => {
                phase.set(Phase::Down { due });
                return Signal::Failed;
            }
            Phase::Idle | Phase::Over => {
                return match inner.poll_op(cx.reborrow()) {
                    Signal::Failed => outage.lose(cx.state.now().plus(*limit)),
                    signal => signal,
                };
            }
        };
        let report = cx.reports.prepend(Cell::default());
        let signal = inner.poll_op(Cx { reports: report.list(), ..cx.reborrow() });
        let needed = QUIET_BUT_UP.min(limit.half());
        uptime.follow(needed, &signal, &report, cx.reborrow());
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
                let at = answers_at.unwrap_or_else(|| cx.state.now().plus(ANSWERED_AFTER));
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
