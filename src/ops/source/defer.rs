//! The source that makes a fresh future or stream for each attempt.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use pin_project::pin_project;

use super::{
    Attempt, Resubscribe,
    body::{Begin, Body},
    slot::Slot,
};
use crate::engine::{
    Audience, Fault, Fork, Forkable, NoTotal, Operator, Restart, Restartable, Run, Scope, Sealed,
    Shape, Share, Signal, SingleAttempt, Stop,
};

/// A way to make attempts.
pub trait Factory<B: Body> {
    /// Whether `poll_ready` is worth asking.
    const MAY_WAIT: bool = false;

    /// An attempt neither starts nor counts until this is ready.
    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }

    fn make(&mut self, attempt: impl FnOnce() -> Attempt) -> B;

    #[inline]
    fn saw_item(&mut self, _: &B::Ok) {}
}

/// A factory whose attempts may run at the same time.
pub trait Concurrent {}

/// A closure with no arguments.
pub struct Plain<F>(pub(crate) F);

impl<F: FnMut() -> R, R, B: Begin<R>> Factory<B> for Plain<F> {
    #[inline]
    fn make(&mut self, _: impl FnOnce() -> Attempt) -> B {
        B::begin((self.0)())
    }
}

impl<F> Concurrent for Plain<F> {}

/// A closure that is told about its attempt.
pub struct WithAttempt<F>(pub(crate) F);

impl<F: FnMut(Attempt) -> R, R, B: Begin<R>> Factory<B> for WithAttempt<F> {
    #[inline]
    fn make(&mut self, attempt: impl FnOnce() -> Attempt) -> B {
        B::begin((self.0)(attempt()))
    }
}

impl<F> Concurrent for WithAttempt<F> {}

/// A future or stream that is never polled itself, and resubscribed for each attempt.
pub struct Template<R>(pub(crate) R);

impl<B: Body + Resubscribe> Factory<B> for Template<B> {
    #[inline]
    fn make(&mut self, _: impl FnOnce() -> Attempt) -> B {
        self.0.resubscribe()
    }
}

impl<R> Concurrent for Template<R> {}

#[pin_project]
pub struct Defer<F, B> {
    // First, so that an attempt is dropped before the closure that made it.
    #[pin]
    slot: Slot<B>,
    factory: Share<F>,
}

impl<F, B> Defer<F, B> {
    #[inline]
    pub(crate) fn new(factory: F) -> Self {
        Self { slot: Slot::new(None), factory: Share::Owned(factory) }
    }
}

impl<F: Factory<B>, B: Body> Operator for Defer<F, B> {
    type Ok = B::Ok;
    type Err = B::Err;
    type Shape = B::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
        scope: Scope<'_, B::Err>,
        fault: &mut Fault<B::Err>,
    ) -> Signal<B::Ok> {
        let mut this = self.project();
        if !this.slot.is_running() {
            let waits =
                F::MAY_WAIT && this.factory.with(|factory| factory.poll_ready(cx)).is_pending();
            if !run.may_start(scope) || waits {
                return Signal::Pending;
            }
            this.slot.as_mut().count_attempt(run, scope);
            let body =
                this.factory.with(|factory| factory.make(|| Attempt::new(run, scope.deadline)));
            this.slot.as_mut().fill(body);
        }
        let signal = this.slot.poll(cx, run, scope, fault);
        if B::Shape::MANY
            && let Signal::Value(item) = &signal
        {
            this.factory.with(|factory| factory.saw_item(item));
        }
        signal
    }

    fn stop(self: Pin<&mut Self>, why: Stop, audience: Audience<'_, B::Err>) -> Option<B::Err> {
        self.project().slot.stop(why, audience);
        None
    }
}

impl<F, B> Sealed for Defer<F, B> {}
#[diagnostic::do_not_recommend]
impl<F, B> NoTotal for Defer<F, B> {}
#[diagnostic::do_not_recommend]
impl<F, B> SingleAttempt for Defer<F, B> {}
#[diagnostic::do_not_recommend]
impl<F, B> Restart for Defer<F, B> {}
#[diagnostic::do_not_recommend]
impl<F: Concurrent, B> Fork for Defer<F, B> {}

impl<F, B> Restartable for Defer<F, B> {
    #[inline]
    fn expect_restarts(&mut self) {}
}

impl<F, B> Forkable for Defer<F, B> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self { slot: Slot::new(None), factory: self.project().factory.fork() }
    }
}
