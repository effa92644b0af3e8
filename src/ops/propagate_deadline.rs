use std::pin::Pin;

use crate::engine::{
    Cx, Forkable, Layer, Operator, Propagation, Request, Same, Signal, Stopping, inherit,
};

/// Only the source knows an attempt's nearest deadline, so this asks it to do the work.
pub struct PropagateDeadline {
    pub(crate) is_on: bool,
}

inherit!(PropagateDeadline[]: Restart, NoTotal, SingleAttempt);

impl<O: Operator> Layer<O> for PropagateDeadline {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, cx: Cx<O::Err>) -> Signal<O::Ok> {
        let own = Propagation::new(None);
        let request = cx.requests.prepend(Request::Propagate(&own));
        inner.poll_op(Cx { requests: if self.is_on { request.list() } else { cx.requests }, ..cx })
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        inner.stop(stop)
    }
}

impl Forkable for PropagateDeadline {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self { is_on: self.is_on }
    }
}
