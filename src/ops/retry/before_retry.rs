//! The setting that awaits a hook between a failure and the wait before its retry.

use std::convert::Infallible;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::Settings;
use super::decide::Wait;
use crate::base::Error;
use crate::engine::{Closure, Cx, Forkable, Signal};
use crate::ops::HookRun;
use crate::ops::source::{Lend, Lent, Plain};

/// The user's closure, with or without the state that `defer_mut` lends.
pub trait Hook<E> {
    type Output;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }

    fn call(&mut self, error: &Error<E>) -> Self::Output;
}

impl<F: FnMut(&Error<E>) -> I, I, E> Hook<E> for Plain<F> {
    type Output = I;

    fn call(&mut self, error: &Error<E>) -> I {
        self.0(error)
    }
}

impl<S, F: FnMut(Lent<S>, &Error<E>) -> I, I, E> Hook<E> for Lend<S, F> {
    type Output = I;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_returned(cx)
    }

    fn call(&mut self, error: &Error<E>) -> I {
        let (hook, state) = self.take();
        hook(state, error)
    }
}

/// A retry that has been decided, and whose wait begins after the hooks.
pub struct Postponed<E> {
    pub(super) error: Error<E>,
    pub(super) wait: Wait,
}

pub struct BeforeRetry<F, R, E> {
    hook: Closure<F>,
    run: HookRun<R>,
    /// Of several hooks, the first holds it.
    postponed: Option<Postponed<E>>,
}

impl<F, R, E> Unpin for BeforeRetry<F, R, E> {}

impl<F, R, E> BeforeRetry<F, R, E> {
    pub(crate) fn new(hook: Closure<F>) -> Self {
        Self { hook, run: HookRun::Idle, postponed: None }
    }
}

impl<F, I, R, E> Settings<E> for BeforeRetry<F, R, E>
where
    F: Hook<E, Output = I>,
    I: IntoFuture<IntoFuture = R>,
    R: Future<Output = Result<(), E>>,
{
    const HAS_HOOKS: bool = true;

    fn postponed(&mut self) -> Option<&mut Option<Postponed<E>>> {
        Some(&mut self.postponed)
    }

    fn poll_hooks(&mut self, error: &Error<E>, cx: Cx<E>) -> Signal<Infallible> {
        let hook = self.hook.get();
        if matches!(self.run, HookRun::Idle)
            && cx.state.poll_user(|task| hook.poll_ready(task)).is_pending()
        {
            return Signal::Pending;
        }
        match self.run.poll(cx, |_| hook.call(error).into_future()) {
            Signal::Pending => Signal::Pending,
            Signal::Failed => Signal::Failed,
            Signal::Value(()) | Signal::End => Signal::End,
        }
    }

    fn reset_hooks(&mut self) {
        self.run = HookRun::Idle;
    }
}

impl<F, R, E> Forkable for BeforeRetry<F, R, E> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self::new(Closure(None))
    }

    fn swap_closures(mut self: Pin<&mut Self>, mut other: Pin<&mut Self>) {
        mem::swap(&mut self.hook, &mut other.hook);
    }
}
