//! The source that makes a fresh future or stream for each attempt.

use std::{
    mem,
    pin::Pin,
    task::{Context, Poll},
};

use pin_project::pin_project;

use super::{
    Attempt, Resubscribe,
    body::{Body, FromClosure},
    slot::{Slot, set},
};
use crate::engine::{
    Closure, ErrorSlot, Fork, Forkable, NoTotal, Observers, Operator, PollState, Restart,
    Restartable, Scope, Sealed, Shape, Signal, SingleAttempt, Stop,
};

/// A way to make attempts.
pub trait Factory<B: Body<S>, S> {
    /// Whether `poll_ready` is worth asking.
    const MAY_WAIT: bool = false;

    /// An attempt neither starts nor counts until this is ready.
    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }

    fn make(&mut self, state: &mut PollState, scope: Scope) -> Option<B>;

    #[inline]
    fn saw_item(&mut self, _: &B::Ok) {}
}

/// A factory whose attempts may run at the same time.
pub trait Concurrent {}

/// A closure with no arguments.
pub struct Plain<F>(pub(crate) F);

impl<F: FnMut() -> R, R, B: FromClosure<R, S>, S> Factory<B, S> for Plain<F> {
    #[inline]
    fn make(&mut self, _: &mut PollState, _: Scope) -> Option<B> {
        B::from_closure(&mut self.0)
    }
}

impl<F> Concurrent for Plain<F> {}

/// A closure that is told about its attempt.
pub struct WithAttempt<F>(pub(crate) F);

impl<F: FnMut(Attempt) -> R, R, B: FromClosure<R, S>, S> Factory<B, S> for WithAttempt<F> {
    #[inline]
    fn make(&mut self, state: &mut PollState, scope: Scope) -> Option<B> {
        B::from_closure(|| (self.0)(Attempt::new(state, scope.deadline)))
    }
}

impl<F> Concurrent for WithAttempt<F> {}

/// A future or stream that is never polled itself, and resubscribed for each attempt.
pub struct Template<R>(pub(crate) R);

impl<B: Body<S> + Resubscribe, S> Factory<B, S> for Template<B> {
    #[inline]
    fn make(&mut self, _: &mut PollState, _: Scope) -> Option<B> {
        Some(self.0.resubscribe())
    }
}

impl<R> Concurrent for Template<R> {}

#[pin_project]
pub struct Defer<F, B, S> {
    // First, so that an attempt is dropped before the closure that made it.
    #[pin]
    body: Option<B>,
    slot: Slot<S>,
    factory: Closure<F>,
}

impl<F, B, S> Defer<F, B, S> {
    #[inline]
    pub(crate) fn new(factory: F) -> Self {
        Self { body: None, slot: Slot::EMPTY, factory: Closure(Some(factory)) }
    }
}

impl<F: Factory<B, S>, B: Body<S>, S: Shape> Operator for Defer<F, B, S> {
    type Ok = B::Ok;
    type Err = B::Err;
    type Shape = S;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(
        self: Pin<&mut Self>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<B::Err>,
    ) -> Signal<B::Ok> {
        let mut this = self.project();
        if !this.slot.is_running() {
            let factory = this.factory.get();
            let waits = F::MAY_WAIT && factory.poll_ready(state.cx).is_pending();
            if !state.may_start(scope) || waits {
                return Signal::Pending;
            }
            this.slot.start(state, scope);
            set(this.body.as_mut(), || factory.make(state, scope));
        }
        let signal = this.slot.poll(this.body, state, scope, error);
        if S::MANY
            && let Signal::Value(item) = &signal
        {
            this.factory.get().saw_item(item);
        }
        signal
    }

    fn stop(self: Pin<&mut Self>, why: Stop, observers: Observers) -> Option<B::Err> {
        let this = self.project();
        this.slot.stop(this.body, why, observers);
        None
    }
}

impl<F, B, S> Sealed for Defer<F, B, S> {}
#[diagnostic::do_not_recommend]
impl<F, B, S> NoTotal for Defer<F, B, S> {}
#[diagnostic::do_not_recommend]
impl<F, B, S> SingleAttempt for Defer<F, B, S> {}
#[diagnostic::do_not_recommend]
impl<F, B, S> Restart for Defer<F, B, S> {}
#[diagnostic::do_not_recommend]
impl<F: Concurrent, B, S> Fork for Defer<F, B, S> {}

impl<F, B, S> Restartable for Defer<F, B, S> {
    #[inline]
    fn expect_restarts(&mut self) {}
}

impl<F, B, S> Forkable for Defer<F, B, S> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self { body: None, slot: Slot::EMPTY, factory: Closure(None) }
    }

    fn swap_closures(self: Pin<&mut Self>, other: Pin<&mut Self>) {
        mem::swap(self.project().factory, other.project().factory);
    }
}
