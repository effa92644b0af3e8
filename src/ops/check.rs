use std::{mem, pin::Pin};

use crate::engine::{
    Closure, ErrorSlot, Forkable, Layer, Observers, Operator, PollState, Scope, Signal, Stop,
    inherit,
};

pub struct Check<F>(pub(crate) Closure<F>);

inherit!(Check[F]: Restart, NoTotal, SingleAttempt);

impl<O: Operator, F: FnMut(&O::Ok) -> Result<(), O::Err>> Layer<O> for Check<F> {
    type Err = O::Err;
    type Shape = O::Shape;

    #[inline]
    fn poll(
        mut self: Pin<&mut Self>,
        mut inner: Pin<&mut O>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<O::Err>,
    ) -> Signal<O::Ok> {
        let signal = inner.as_mut().poll_op(state, scope, error);
        let Signal::Value(value) = &signal else { return signal };
        state.user_code_ran();
        let Err(failure) = self.0.get()(value) else { return signal };
        drop(signal);
        inner.stop(Stop::Dropped, scope.observers);
        error.fail(failure, state, scope);
        Signal::Failed
    }

    fn stop(
        self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        why: Stop,
        observers: Observers,
    ) -> Option<O::Err> {
        inner.stop(why, observers)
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
