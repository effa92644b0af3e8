use std::pin::Pin;

use super::timeout;
use crate::base::{ErrorKind, Span, Tick};
use crate::engine::{
    Cx, Forkable, Layer, Limit, LimitKind, Operator, Same, Shape, Signal, Stopping, inherit,
};

/// The limit has passed, and the operators above are giving up what they hold.
const DRAINING: Option<Tick> = Some(Tick::ORIGIN);

pub struct TimeoutEach {
    limit: Span,
    due: Option<Tick>,
}

inherit!(TimeoutEach[]: Restart, NoTotal, SingleAttempt);

impl TimeoutEach {
    #[inline]
    pub(crate) fn new(limit: Span) -> Self {
        Self { limit, due: None }
    }

    #[inline]
    pub(crate) fn limit(&self) -> Span {
        self.limit
    }

    pub(crate) fn start_at(&mut self, time: Tick) {
        self.due = Some(time.plus(self.limit));
    }

    pub(super) fn is_running(&self) -> bool {
        self.due.is_some()
    }

    /// Starts the limit, unless it is running.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn due<E>(&mut self, cx: Cx<E>) -> Tick {
        if let Some(due) = self.due {
            return due;
        }
        *self.due.insert(timeout::announce(
            cx.state.now().plus(self.limit),
            ErrorKind::AttemptTimeout,
            cx,
        ))
    }

    /// Polls `inner` under the limit, which an error names as being of this `kind`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn poll_as<O: Operator>(
        &mut self,
        kind: LimitKind,
        mut inner: Pin<&mut O>,
        mut cx: Cx<O::Err>,
    ) -> Signal<O::Ok> {
        if cx.consumer_took != Span::ZERO && self.limit != Span::ZERO && self.due != DRAINING {
            self.due = self.due.map(|due| due.plus(cx.consumer_took));
        }
        // A stream's limit begins only once a poll finds nothing, but a zero limit runs nothing.
        let due = if O::Shape::MANY {
            if self.limit == Span::ZERO {
                // It has passed already, also for a connection that `timeout_first` has let start.
                let due = self.due(cx.reborrow());
                cx.state.is_before(due);
            }
            self.due.unwrap_or(Tick::NEVER)
        } else {
            self.due(cx.reborrow())
        };
        let limit = cx.limits.prepend(Limit { kind, length: self.limit, due });
        let signal = loop {
            // Each item moves a stream's limit, so it is no deadline of the whole attempt.
            let within = if O::Shape::MANY {
                Cx { limits: limit.list(), cutoff: cx.cutoff.min(due), ..cx.reborrow() }
            } else {
                cx.within(&limit)
            };
            let signal = inner.as_mut().poll_op(within);
            match signal {
                // No limit needs no clock.
                Signal::Pending if self.limit == Span::FOREVER => return signal,
                Signal::Pending => {}
                // It comes too late to lift the limit.
                Signal::Value(_) if O::Shape::MANY && self.due == DRAINING => return signal,
                _ => break signal,
            }
            let due = if O::Shape::MANY { self.due(cx.reborrow()) } else { due };
            if !cx.is_due(due) {
                cx.reports.note_limit_on_silence();
                return signal;
            }
            if !(O::Shape::MANY && inner.as_mut().drain()) {
                break timeout::expire(inner, limit.value.deadline(), cx.reborrow());
            }
            self.due = DRAINING;
        };
        self.due = None;
        signal
    }
}

impl<O: Operator> Layer<O> for TimeoutEach {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, cx: Cx<O::Err>) -> Signal<O::Ok> {
        if O::Shape::MANY && cx.requests.awaits_first_item() {
            return inner.poll_op(cx);
        }
        self.get_mut().poll_as(LimitKind::Each, inner, cx)
    }

    fn stop(mut self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        self.due = None;
        inner.stop(stop)
    }
}

impl Forkable for TimeoutEach {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self::new(self.limit)
    }
}
