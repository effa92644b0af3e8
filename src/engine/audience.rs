use std::{cell::Cell, fmt::Display, iter};

use super::{Fault, Signal, Stop};
use crate::{
    base::Error,
    observe::{Event, Failure, Observer, Outcome},
};

/// One `observe`, linked to the next one down the chain.
pub(crate) struct Listener<'a> {
    pub(crate) name: &'a str,
    pub(crate) observer: &'a dyn Observer,
    /// Counted as they are announced, so that it is right even if the attempt then panics.
    pub(crate) attempts: &'a Cell<u32>,
    pub(crate) next: Option<&'a Listener<'a>>,
}

impl Listener<'_> {
    #[cold]
    fn tell_all(&self, event: Event<'_>) {
        for listener in iter::successors(Some(self), |listener| listener.next) {
            if let Event::AttemptStarted { .. } = event {
                listener.attempts.set(listener.attempts.get().saturating_add(1));
            }
            listener.observer.on_event(listener.name, &event);
        }
    }
}

/// The observers below an operator whose failures are `E`.
pub struct Audience<'a, E> {
    pub(crate) listeners: Option<&'a Listener<'a>>,
    /// Comes from `observe`, so that no other operator needs `E: Display`.
    describe: Option<fn(&E) -> &dyn Display>,
}

impl<'a, E> Audience<'a, E> {
    pub(crate) const NOBODY: Self = Self { listeners: None, describe: None };

    pub(crate) fn new(listener: &'a Listener<'a>) -> Self
    where
        E: Display,
    {
        Self { listeners: Some(listener), describe: Some(|failure| failure) }
    }

    /// The same observers, above an operator that changes the failure type.
    #[inline]
    pub(crate) fn retyped<F>(self) -> Audience<'a, F> {
        Audience { listeners: self.listeners, describe: None }
    }

    /// Builds the event only if somebody listens.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn tell<'e>(self, event: impl FnOnce() -> Event<'e>) {
        if let Some(listener) = self.listeners {
            listener.tell_all(event());
        }
    }

    pub(crate) fn view(self, error: &Error<E>) -> Failure<'_> {
        Failure(error.as_ref().map_last(|failure| self.describe.map(|describe| describe(failure))))
    }

    /// The outcome that an operator's last signal stands for.
    pub(crate) fn outcome<'e, T>(self, last: &Signal<T>, fault: &'e mut Fault<E>) -> Outcome<'e> {
        match last {
            Signal::Failed => Outcome::Failed(self.view(fault.error())),
            _ => Outcome::Succeeded,
        }
    }
}

impl<E> Clone for Audience<'_, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E> Copy for Audience<'_, E> {}

impl Stop {
    pub(crate) fn outcome(self) -> Outcome<'static> {
        match self {
            Self::Overdue(deadline) => Outcome::Interrupted(deadline.kind()),
            Self::Excused(kind) => Outcome::Interrupted(kind),
            Self::Dropped => Outcome::Dropped,
        }
    }
}
