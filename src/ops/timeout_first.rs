use std::pin::Pin;

use super::TimeoutEach;
use crate::base::Span;
use crate::engine::{Cx, Layer, LimitKind, Operator, Request, Same, Signal, Stopping, inherit};

pub struct TimeoutFirst {
    limit: TimeoutEach,
    has_item: bool,
}

// Not `SingleAttempt`: it could not replace a `timeout_each` below it.
inherit!(TimeoutFirst[]: Restart, NoTotal);

impl TimeoutFirst {
    pub(crate) fn new(limit: Span) -> Self {
        Self { limit: TimeoutEach::new(limit), has_item: false }
    }
}

impl<O: Operator> Layer<O> for TimeoutFirst {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(mut self: Pin<&mut Self>, inner: Pin<&mut O>, cx: Cx<O::Err>) -> Signal<O::Ok> {
        let signal = if self.has_item {
            inner.poll_op(cx)
        } else {
            let request = cx.requests.prepend(Request::AwaitsFirstItem(true));
            self.limit.poll_as(LimitKind::FirstItem, inner, Cx { requests: request.list(), ..cx })
        };
        if !matches!(signal, Signal::Pending) {
            self.has_item = matches!(signal, Signal::Value(_)) && !self.limit.is_running();
        }
        signal
    }

    fn stop(mut self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        self.has_item = false;
        Pin::new(&mut self.limit).stop(inner, stop)
    }
}
