use std::pin::Pin;

use super::timeout;
use crate::base::{Deadline, ErrorKind, Span, Tick};
use crate::engine::{
    Cx, Forkable, Layer, Limit, LimitKind, Operator, Shape, Signal, Stopping, inherit,
};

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
}

impl<O: Operator> Layer<O> for TimeoutEach {
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, mut inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let this = self.get_mut();
        // A stream's limit begins only once a poll finds nothing, but a zero limit runs nothing.
        let due = if O::Shape::MANY && this.limit != Span::ZERO {
            this.due.unwrap_or(Tick::NEVER)
        } else {
            this.due(cx.reborrow())
        };
        let limit = cx.limits.prepend(Limit { kind: LimitKind::Each, length: this.limit, due });
        // Each item moves a stream's limit, so it is no deadline of the whole attempt.
        let within = if O::Shape::MANY {
            Cx { cutoff: cx.cutoff.min(due), ..cx.reborrow() }
        } else {
            cx.within(&limit)
        };
        let mut signal = inner.as_mut().poll_op(within);
        if let Signal::Pending = signal {
            // No limit needs no clock.
            if this.limit == Span::FOREVER {
                return signal;
            }
            let due = this.due(cx.reborrow());
            if !cx.is_due(due) {
                return signal;
            }
            signal = timeout::expire(inner, Deadline::Attempt(this.limit), cx.reborrow());
        }
        this.due = None;
        signal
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
