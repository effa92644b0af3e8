use std::pin::Pin;

use pin_project::pin_project;

use super::{
    ErrorSlot, Forkable, Observers, Operator, PollState, Restartable, Scope, Sealed, Shape, Signal,
    Stop,
};

/// What one method of a chain adds to the operator `O` that is written above it.
///
/// `poll` and `stop` are compiled again for each call site, so they should only call `inner` and
/// the user's closures. The rest belongs in functions that do not depend on `O`.
pub trait Layer<O: Operator> {
    type Err;
    type Shape: Shape;

    /// See [`Operator::poll_op`].
    fn poll(
        self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<Self::Err>,
    ) -> Signal<O::Ok>;

    /// See [`Operator::stop`].
    fn stop(
        self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        why: Stop,
        observers: Observers,
    ) -> Option<Self::Err>;
}

/// The operator that is `inner` with `layer` below it.
#[pin_project]
pub struct Stack<O, L> {
    #[pin]
    pub(crate) inner: O,
    #[pin]
    pub(crate) layer: L,
}

impl<O: Operator, L: Layer<O>> Operator for Stack<O, L> {
    type Ok = O::Ok;
    type Err = L::Err;
    type Shape = L::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(
        self: Pin<&mut Self>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<L::Err>,
    ) -> Signal<O::Ok> {
        let this = self.project();
        this.layer.poll(this.inner, state, scope, error)
    }

    #[inline]
    fn stop(self: Pin<&mut Self>, why: Stop, observers: Observers) -> Option<L::Err> {
        let this = self.project();
        this.layer.stop(this.inner, why, observers)
    }
}

impl<O, L> Sealed for Stack<O, L> {}

impl<O: Restartable, L> Restartable for Stack<O, L> {
    #[inline]
    fn expect_restarts(&mut self) {
        self.inner.expect_restarts();
    }
}

impl<O: Forkable, L: Forkable> Forkable for Stack<O, L> {
    fn fork(self: Pin<&mut Self>) -> Self {
        let this = self.project();
        Self { inner: this.inner.fork(), layer: this.layer.fork() }
    }

    fn swap_closures(self: Pin<&mut Self>, other: Pin<&mut Self>) {
        let (this, other) = (self.project(), other.project());
        this.inner.swap_closures(other.inner);
        this.layer.swap_closures(other.layer);
    }
}

impl<O: Operator + ?Sized> Operator for Pin<&mut O> {
    type Ok = O::Ok;
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(
        self: Pin<&mut Self>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<O::Err>,
    ) -> Signal<O::Ok> {
        self.get_mut().as_mut().poll_op(state, scope, error)
    }

    fn stop(self: Pin<&mut Self>, why: Stop, observers: Observers) -> Option<O::Err> {
        self.get_mut().as_mut().stop(why, observers)
    }
}

impl<O: Operator, L: Layer<O> + Unpin> Layer<O> for &mut L {
    type Err = L::Err;
    type Shape = L::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(
        self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<L::Err>,
    ) -> Signal<O::Ok> {
        Pin::new(&mut **self.get_mut()).poll(inner, state, scope, error)
    }

    fn stop(
        self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        why: Stop,
        observers: Observers,
    ) -> Option<L::Err> {
        Pin::new(&mut **self.get_mut()).stop(inner, why, observers)
    }
}

impl<O: Operator, L: Layer<O, Err = O::Err>> Layer<O> for Option<L> {
    type Err = O::Err;
    type Shape = L::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(
        self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<O::Err>,
    ) -> Signal<O::Ok> {
        match self.as_pin_mut() {
            Some(layer) => layer.poll(inner, state, scope, error),
            None => inner.poll_op(state, scope, error),
        }
    }

    fn stop(
        self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        why: Stop,
        observers: Observers,
    ) -> Option<O::Err> {
        match self.as_pin_mut() {
            Some(layer) => layer.stop(inner, why, observers),
            None => inner.stop(why, observers),
        }
    }
}
