//! The source that makes a fresh future or stream for each attempt.

use std::marker::PhantomData;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project::pin_project;

use super::body::{Body, FromClosure};
use super::slot::{Slot, set};
use super::{Attempt, StartsAgain};
use crate::base::Tick;
use crate::engine::{
    Closure, Cx, Forkable, Operator, PollState, Progress, Restart, Restartable, Shape, Signal,
    Source, Stopping,
};

/// A way to make attempts.
pub trait Factory<B: Body<S>, S> {
    /// Whether `poll_ready` is worth asking.
    const MAY_WAIT: bool = false;

    /// An attempt neither starts nor counts until this is ready.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }

    fn make(&mut self, state: &mut PollState, deadline: Tick) -> Option<B>;

    fn note(&mut self, _: Progress<B::Ok>) {}
}

/// A factory whose attempts may run at the same time.
pub trait Concurrent {}

/// A closure with no arguments.
pub struct Plain<F>(pub(crate) F);

impl<F: FnMut() -> R, R, B: FromClosure<R, S>, S> Factory<B, S> for Plain<F> {
    fn make(&mut self, state: &mut PollState, deadline: Tick) -> Option<B> {
        B::from_closure(&mut self.0, state, deadline)
    }
}

impl<F> Concurrent for Plain<F> {}

/// A closure that is told about its attempt.
#[must_use = "return it from the closure of a constructor"]
pub struct WithAttempt<F>(pub(crate) F);

impl<F: FnMut(Attempt) -> R, R, B: FromClosure<R, S>, S> Factory<B, S> for WithAttempt<F> {
    fn make(&mut self, state: &mut PollState, deadline: Tick) -> Option<B> {
        let attempt = Attempt::new(state, deadline);
        B::from_closure(|| (self.0)(attempt), state, deadline)
    }
}

impl<F> Concurrent for WithAttempt<F> {}

/// A future or stream that is never polled itself, and resubscribed for each attempt.
pub struct Template<B, R, Why>(pub(crate) B, pub(crate) PhantomData<fn() -> (R, Why)>);

impl<B: Body<S>, S, R: StartsAgain<B, Why>, Why> Factory<B, S> for Template<B, R, Why> {
    fn make(&mut self, _: &mut PollState, _: Tick) -> Option<B> {
        Some(R::resubscribe(&self.0))
    }
}

impl<B, R, Why> Concurrent for Template<B, R, Why> {}

#[pin_project]
pub struct Defer<F, B, S> {
    // First, so that an attempt is dropped before the closure that made it.
    #[pin]
    pub(super) body: Option<B>,
    slot: Slot<S>,
    pub(super) factory: Closure<F>,
}

impl<F, B, S> Defer<F, B, S> {
    pub(crate) fn new(factory: F) -> Self {
        Self { body: None, slot: Slot::EMPTY, factory: Closure(Some(factory)) }
    }
}

impl<F: Factory<B, S>, B: Body<S>, S: Shape> Operator for Defer<F, B, S> {
    type Ok = B::Ok;
    type Err = B::Err;
    type Shape = S;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(self: Pin<&mut Self>, mut cx: Cx<B::Err>) -> Signal<B::Ok> {
        let this = self.project();
        if !this.slot.is_running() {
            let task = &mut Context::from_waker(cx.state.waker());
            let waits = F::MAY_WAIT && this.factory.get().poll_ready(task).is_pending();
            if !cx.may_start() || waits {
                return Signal::Pending;
            }
        }
        this.slot.poll(this.body, cx, |body, cx| {
            set(body, || this.factory.get().make(cx.state, cx.deadline.due))
        })
    }

    fn stop(self: Pin<&mut Self>, stop: Stopping) -> Option<B::Err> {
        let this = self.project();
        this.slot.stop(this.body, stop);
        None
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn note(self: Pin<&mut Self>, progress: Progress<B::Ok>) {
        if S::MANY {
            self.project().factory.get().note(progress);
        }
    }
}

impl<F, B, S> Source for Defer<F, B, S> {}
#[diagnostic::do_not_recommend]
impl<F, B, S> Restart for Defer<F, B, S> {}
impl<F, B, S> Restartable for Defer<F, B, S> {}

impl<F: Concurrent, B, S> Forkable for Defer<F, B, S> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self { body: None, slot: Slot::EMPTY, factory: Closure(None) }
    }

    fn swap_closures(self: Pin<&mut Self>, other: Pin<&mut Self>) {
        mem::swap(self.project().factory, other.project().factory);
    }
}
