//! What can be written after `retry_when` to apply to all its rules.
//!
//! The settings are a list in the chain's type, so one that is not written takes no room or time.

use std::convert::Infallible;
use std::mem;
use std::pin::Pin;
use std::time::Duration;

use super::{Postponed, Turn};
use crate::base::{Error, Span};
use crate::breaker::CircuitBreaker;
use crate::budget::RetryBudget;
use crate::engine::{Closure, Cx, Forkable, Many, One, PollState, Signal};
use crate::ops::{BudgetAccount, Reset};

/// One setting, none as `()`, or a pair of the earlier ones and one more.
pub trait Settings<E> {
    /// Whether there is a `before_retry`.
    const HAS_HOOKS: bool = false;
    /// Whether [`before_wait`](Self::before_wait) does anything.
    const HAS_LISTENER: bool = false;

    fn gives_up_early(&self) -> bool {
        false
    }

    /// The place for a retry whose `before_retry` hooks are running.
    fn postponed(&mut self) -> Option<&mut Option<Postponed<E>>> {
        None
    }

    /// Runs the `before_retry` hooks in order. It gives `End` once all have succeeded.
    fn poll_hooks(&mut self, _: &Error<E>, _: Cx<E>) -> Signal<Infallible> {
        Signal::End
    }

    /// Drops a running hook, and makes all of them run again.
    fn reset_hooks(&mut self) {}

    fn account(&mut self) -> Option<&mut BudgetAccount> {
        None
    }

    fn turn(&mut self) -> Option<&mut Turn> {
        None
    }

    /// The budget of the account or the turn.
    #[inline]
    fn budget(&mut self) -> Option<&RetryBudget> {
        match self.turn() {
            Some(_) => self.turn().map(|turn| &turn.budget),
            None => self.account().map(|account| &account.budget),
        }
    }

    /// A breaker that each retry has to pass, so that none waits only to be rejected.
    fn breaker(&self) -> Option<&CircuitBreaker> {
        None
    }

    fn before_wait(&mut self, _: &Error<E>, _: Span, _: &mut PollState) {}

    /// Only a stream's retry has one.
    #[inline]
    fn reset(&mut self) -> Option<&mut Reset> {
        None
    }
}

impl<E> Settings<E> for () {}

impl<A: Settings<E>, B: Settings<E>, E> Settings<E> for (A, B) {
    const HAS_HOOKS: bool = A::HAS_HOOKS || B::HAS_HOOKS;
    const HAS_LISTENER: bool = A::HAS_LISTENER || B::HAS_LISTENER;

    fn postponed(&mut self) -> Option<&mut Option<Postponed<E>>> {
        self.0.postponed().or(self.1.postponed())
    }

    fn poll_hooks(&mut self, error: &Error<E>, mut cx: Cx<E>) -> Signal<Infallible> {
        match self.0.poll_hooks(error, cx.reborrow()) {
            Signal::End => self.1.poll_hooks(error, cx),
            unfinished => unfinished,
        }
    }

    fn reset_hooks(&mut self) {
        self.0.reset_hooks();
        self.1.reset_hooks();
    }

    fn gives_up_early(&self) -> bool {
        self.0.gives_up_early() || self.1.gives_up_early()
    }

    fn account(&mut self) -> Option<&mut BudgetAccount> {
        self.1.account().or(self.0.account())
    }

    #[inline]
    fn turn(&mut self) -> Option<&mut Turn> {
        self.1.turn().or(self.0.turn())
    }

    fn breaker(&self) -> Option<&CircuitBreaker> {
        self.1.breaker().or(self.0.breaker())
    }

    fn before_wait(&mut self, error: &Error<E>, wait: Span, state: &mut PollState) {
        self.0.before_wait(error, wait, state);
        self.1.before_wait(error, wait, state);
    }

    #[inline]
    fn reset(&mut self) -> Option<&mut Reset> {
        self.0.reset()
    }
}

pub struct GiveUpEarly;

impl<E> Settings<E> for GiveUpEarly {
    fn gives_up_early(&self) -> bool {
        true
    }
}

impl Forkable for GiveUpEarly {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self
    }
}

impl<E> Settings<E> for Option<BudgetAccount> {
    fn account(&mut self) -> Option<&mut BudgetAccount> {
        self.as_mut()
    }
}

impl<E> Settings<E> for Option<CircuitBreaker> {
    fn breaker(&self) -> Option<&CircuitBreaker> {
        self.as_ref()
    }
}

pub struct OnRetry<F>(pub(crate) Closure<F>);

impl<F: FnMut(&Error<E>, Duration), E> Settings<E> for OnRetry<F> {
    const HAS_LISTENER: bool = true;

    fn before_wait(&mut self, error: &Error<E>, wait: Span, state: &mut PollState) {
        state.call_user(|| self.0.get()(error, wait.duration()));
    }
}

impl<F> Forkable for OnRetry<F> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self(Closure(None))
    }

    fn swap_closures(mut self: Pin<&mut Self>, mut other: Pin<&mut Self>) {
        mem::swap(&mut self.0, &mut other.0);
    }
}

impl<E> Settings<E> for Reset {
    #[inline]
    fn reset(&mut self) -> Option<&mut Reset> {
        Some(self)
    }
}

impl<E> Settings<E> for Option<Box<Reset>> {
    #[inline]
    fn reset(&mut self) -> Option<&mut Reset> {
        self.as_deref_mut()
    }
}

/// The settings that a retry of this shape begins with.
pub trait RetryDefaults<E> {
    type Settings: Settings<E>;
    const SETTINGS: Self::Settings;
}

impl<E> RetryDefaults<E> for One {
    type Settings = ();
    const SETTINGS: () = ();
}

impl<E> RetryDefaults<E> for Many {
    type Settings = Reset;
    const SETTINGS: Reset = Reset::after(Span::of(Duration::from_secs(60)));
}
