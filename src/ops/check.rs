use std::mem;
use std::pin::Pin;

use crate::engine::{Closure, Cx, Forkable, Layer, Operator, Signal, Stop, Stopping, inherit};

pub struct Check<F>(pub(crate) Closure<F>);

inherit!(Check[F]: Restart, NoTotal, SingleAttempt);

impl<O: Operator, F: FnMut(&O::Ok) -> Result<(), O::Err>> Layer<O> for Check<F> {
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(mut self: Pin<&mut Self>, mut inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let signal = inner.as_mut().poll_op(cx.reborrow());
        let Signal::Value(value) = &signal else { return signal };
        cx.state.user_code_ran();
        let Err(failure) = self.0.get()(value) else { return signal };
        drop(signal);
        inner.stop(cx.stopping(Stop::Dropped));
        cx.fail(failure)
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        inner.stop(stop)
    }
}

impl<F> Forkable for Check<F> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self(Closure(None))
    }

    fn swap_closures(mut self: Pin<&mut Self>, mut other: Pin<&mut Self>) {
        mem::swap(&mut self.0, &mut other.0);
    }
}
