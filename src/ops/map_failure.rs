use std::mem;
use std::pin::Pin;

use crate::engine::{
    Closure, Cx, ErrorSlot, Forkable, Layer, Operator, Same, Signal, Stopping, inherit,
};

pub struct MapFailure<F>(pub(crate) Closure<F>);

inherit!(MapFailure[F]: Restart, NoTotal, SingleAttempt);

impl<O: Operator, F: FnMut(O::Err) -> E, E> Layer<O> for MapFailure<F> {
    type Values = Same;
    type Err = E;
    type Shape = O::Shape;

    fn poll(mut self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<E>) -> Signal<O::Ok> {
        let mut unmapped = ErrorSlot::new();
        let signal = inner.poll_op(cx.with_slot(&mut unmapped));
        if !unmapped.is_empty() {
            let map = self.0.get();
            cx.state.call_user(|| {
                cx.error.convert_from(unmapped, |error| error.map_failure(&mut *map))
            });
        }
        signal
    }

    fn stop(mut self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<E> {
        let last_failure = inner.stop(stop);
        // A fork that is stopped by its destructor has no closure, and nobody wants its failure.
        let Closure(map) = &mut self.0;
        last_failure.map(map.as_mut()?)
    }
}

impl<F> Forkable for MapFailure<F> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self(Closure(None))
    }

    fn swap_closures(mut self: Pin<&mut Self>, mut other: Pin<&mut Self>) {
        mem::swap(&mut self.0, &mut other.0);
    }
}
