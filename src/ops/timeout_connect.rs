use std::cell::Cell;
use std::pin::Pin;

use super::timeout;
use crate::base::{ErrorKind, Span, Tick};
use crate::engine::{
    Connection, Cx, Layer, Limit, LimitKind, Operator, Same, Signal, Stopping, inherit,
};

pub struct TimeoutConnect {
    limit: Span,
    phase: Phase,
}

#[derive(Clone, Copy)]
enum Phase {
    Idle,
    Connecting {
        due: Tick,
    },
    /// The limit has passed, and the operators above are giving up what they hold.
    Draining,
    Connected,
}

inherit!(TimeoutConnect[]: Restart, NoTotal, SingleAttempt);

impl TimeoutConnect {
    pub(crate) fn new(limit: Span) -> Self {
        Self { limit, phase: Phase::Idle }
    }

    pub(crate) fn limit(&self) -> Span {
        self.limit
    }

    pub(crate) fn is_connected(&self) -> bool {
        matches!(self.phase, Phase::Connected)
    }

    fn poll_until<O: Operator>(
        &mut self,
        due: Tick,
        mut inner: Pin<&mut O>,
        mut cx: Cx<O::Err>,
    ) -> Signal<O::Ok> {
        let limit = cx.limits.prepend(Limit { kind: LimitKind::Connect, length: self.limit, due });
        let report = cx.reports.prepend(Cell::default());
        let (limits, reports, cutoff) = (limit.list(), report.list(), cx.cutoff.min(due));
        loop {
            let signal = inner.as_mut().poll_op(Cx { limits, reports, cutoff, ..cx.reborrow() });
            if !matches!(self.phase, Phase::Draining) {
                if report.get().connection == Some(Connection::Up) {
                    self.phase = Phase::Connected;
                    return signal;
                }
                self.phase = Phase::Connecting { due };
            }
            if !matches!(signal, Signal::Pending) || !cx.is_due(due) {
                return signal;
            }
            if !inner.as_mut().drain() {
                return timeout::expire(inner, limit.value.deadline(), cx);
            }
            self.phase = Phase::Draining;
        }
    }
}

impl<O: Operator> Layer<O> for TimeoutConnect {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(mut self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let due = match self.phase {
            Phase::Idle => {
                let due = cx.state.now().plus(self.limit);
                Some(timeout::announce(due, ErrorKind::AttemptTimeout, cx.reborrow()))
            }
            Phase::Connecting { due } => Some(due.plus(cx.consumer_took)),
            Phase::Draining => Some(Tick::ORIGIN),
            Phase::Connected => None,
        };
        let signal = match due {
            Some(due) => self.poll_until(due, inner, cx),
            None => inner.poll_op(cx),
        };
        if signal.is_last::<O::Shape>() {
            self.phase = Phase::Idle;
        }
        signal
    }

    fn stop(mut self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        self.phase = Phase::Idle;
        inner.stop(stop)
    }
}
