//! The settings that govern all the arms of a retry.

use std::time::Duration;

use super::Twin;
use crate::{
    engine::{Run, Share},
    error::Error,
    ops::Unset,
    time::{Span, Tick},
};

pub struct Options<H = Unset, B = Unset, R = Unset> {
    pub(crate) hooks: H,
    pub(crate) budget: B,
    pub(crate) reset: R,
    pub(crate) give_up_early: bool,
}

impl Options {
    pub(super) const NONE: Self =
        Self { hooks: Unset, budget: Unset, reset: Unset, give_up_early: false };
}

impl<H: Twin, B: Clone, R: Twin> Twin for Options<H, B, R> {
    fn twin(&mut self) -> Self {
        let Self { hooks, budget, reset, give_up_early } = self;
        Self {
            hooks: hooks.twin(),
            budget: budget.clone(),
            reset: reset.twin(),
            give_up_early: *give_up_early,
        }
    }
}

/// No hook, or a pair of the earlier hooks and one more.
pub trait Hooks<E> {
    fn call(&mut self, error: &Error<E>, wait: Span, run: &mut Run);
}

pub struct Hook<F>(Share<F>);

impl<F> Hook<F> {
    pub(crate) fn new(hook: F) -> Self {
        Self(Share::Owned(hook))
    }
}

impl<F> Twin for Hook<F> {
    fn twin(&mut self) -> Self {
        Self(self.0.fork())
    }
}

impl<E> Hooks<E> for Unset {
    #[inline]
    fn call(&mut self, _: &Error<E>, _: Span, _: &mut Run) {}
}

impl<H: Hooks<E>, F: FnMut(&Error<E>, Duration), E> Hooks<E> for (H, Hook<F>) {
    fn call(&mut self, error: &Error<E>, wait: Span, run: &mut Run) {
        let (earlier, Hook(hook)) = self;
        earlier.call(error, wait, run);
        hook.with(|hook| hook(error, wait.duration()));
        run.user_code_ran();
    }
}

/// When a stream has done well enough for its retry to start counting again.
#[derive(Clone, Default)]
pub struct Reset {
    pub(crate) on_item: bool,
    pub(crate) after: Option<Span>,
    up_since: Option<Tick>,
    saw_item: bool,
}

impl Reset {
    /// Notes an item. The reset waits for the gap after it, so that ready items read no clock.
    #[inline]
    pub(super) fn item(&mut self, run: &mut Run) {
        self.saw_item = true;
        self.note_connection(run);
    }

    /// Notes a poll that gave no item, and tells whether counting starts again from now.
    #[inline]
    pub(super) fn gap(&mut self, connection_ended: bool, run: &mut Run) -> bool {
        self.note_connection(run);
        let up_since = self.up_since.take_if(|_| connection_ended);
        let stayed_up =
            up_since.zip(self.after).is_some_and(|(since, after)| run.now().since(since) >= after);
        (std::mem::take(&mut self.saw_item) && self.on_item) || stayed_up
    }

    #[inline]
    fn note_connection(&mut self, run: &mut Run) {
        if run.connecting && self.after.is_some() {
            self.up_since = Some(run.now());
        }
    }

    pub(super) fn forget(&mut self) {
        (self.up_since, self.saw_item) = (None, false);
    }
}
