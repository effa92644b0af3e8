//! What can be written after `retry_when` to govern all its arms.
//!
//! The settings are a list in the chain's type, so one that is not written takes no room or time.

use std::{mem, time::Duration};

use super::Twin;
use crate::{
    base::{Error, Span, Tick},
    budget::RetryBudget,
    engine::{Run, Share, Signal},
};

/// One setting, none as `()`, or a pair of the earlier ones and one more.
pub trait Settings<E> {
    #[inline]
    fn gives_up_early(&self) -> bool {
        false
    }

    #[inline]
    fn budget(&self) -> Option<&RetryBudget> {
        None
    }

    #[inline]
    fn before_wait(&mut self, _: &Error<E>, _: Span, _: &mut Run) {}

    /// Sees each signal from above, and tells whether the schedules start again from now.
    #[inline]
    fn resets<T>(&mut self, _: &Signal<T>, _: &mut Run) -> bool {
        false
    }
}

impl<E> Settings<E> for () {}

impl<A: Settings<E>, B: Settings<E>, E> Settings<E> for (A, B) {
    #[inline]
    fn gives_up_early(&self) -> bool {
        self.0.gives_up_early() || self.1.gives_up_early()
    }

    #[inline]
    fn budget(&self) -> Option<&RetryBudget> {
        self.1.budget().or(self.0.budget())
    }

    #[inline]
    fn before_wait(&mut self, error: &Error<E>, wait: Span, run: &mut Run) {
        self.0.before_wait(error, wait, run);
        self.1.before_wait(error, wait, run);
    }

    #[inline]
    fn resets<T>(&mut self, signal: &Signal<T>, run: &mut Run) -> bool {
        // Not `||`: both must see the signal.
        self.0.resets(signal, run) | self.1.resets(signal, run)
    }
}

pub struct GiveUpEarly;

impl<E> Settings<E> for GiveUpEarly {
    #[inline]
    fn gives_up_early(&self) -> bool {
        true
    }
}

impl Twin for GiveUpEarly {
    fn twin(&mut self) -> Self {
        Self
    }
}

impl<E> Settings<E> for Option<RetryBudget> {
    #[inline]
    fn budget(&self) -> Option<&RetryBudget> {
        self.as_ref()
    }
}

impl Twin for Option<RetryBudget> {
    fn twin(&mut self) -> Self {
        self.clone()
    }
}

pub struct OnRetry<F>(pub(crate) Share<F>);

impl<F: FnMut(&Error<E>, Duration), E> Settings<E> for OnRetry<F> {
    fn before_wait(&mut self, error: &Error<E>, wait: Span, run: &mut Run) {
        self.0.with(|hook| hook(error, wait.duration()));
        run.user_code_ran();
    }
}

impl<F> Twin for OnRetry<F> {
    fn twin(&mut self) -> Self {
        Self(self.0.fork())
    }
}

#[derive(Default)]
pub struct ResetOnItem {
    saw_item: bool,
}

impl<E> Settings<E> for ResetOnItem {
    /// The reset waits for the first poll that gives no item, so that ready items read no clock.
    #[inline]
    fn resets<T>(&mut self, signal: &Signal<T>, _: &mut Run) -> bool {
        let is_item = matches!(signal, Signal::Value(_));
        mem::replace(&mut self.saw_item, is_item) && !is_item
    }
}

pub struct ResetAfter {
    uptime: Span,
    up_since: Option<Tick>,
}

impl ResetAfter {
    pub(crate) fn new(uptime: Span) -> Self {
        Self { uptime, up_since: None }
    }
}

impl<E> Settings<E> for ResetAfter {
    #[inline]
    fn resets<T>(&mut self, signal: &Signal<T>, run: &mut Run) -> bool {
        if run.connecting {
            self.up_since = Some(run.now());
        }
        let up_since = self.up_since.take_if(|_| matches!(signal, Signal::Failed));
        up_since.is_some_and(|since| run.now().since(since) >= self.uptime)
    }
}
