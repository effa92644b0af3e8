use std::cell::Cell;
use std::time::Duration;

use crate::base::Error;
use crate::engine::{Cx, NamedObserver, Observers, Stop, Stopping, run_in_destructor};
use crate::observe::{Event, Failure, Observer, Outcome};

/// Stands in for the observers below, and holds back a success until its value has been checked.
pub(super) struct Relay<'a> {
    below: Observers<'a>,
    succeeded: Cell<Option<u32>>,
    /// The wait of a `repeat` after that success.
    repeat: Cell<Option<Duration>>,
    /// Once the value is refused, the end of a stream's attempt is this failure.
    refusal: Option<&'a Error<Failure<'a>>>,
}

impl<'a> Relay<'a> {
    #[inline]
    pub(super) fn new(below: Observers<'a>, refusal: Option<&'a Error<Failure<'a>>>) -> Self {
        Self { below, succeeded: Cell::new(None), repeat: Cell::new(None), refusal }
    }

    #[inline]
    pub(super) fn with_observers<R>(&self, call: impl FnOnce(Observers) -> R) -> R {
        let relay = NamedObserver { name: "", observer: self, attempts: &Cell::new(0) };
        let node = Observers::EMPTY.prepend(relay);
        call(if self.below.is_empty() { self.below } else { node.list() })
    }

    /// Fails with `failure`, which observers see as the end of the attempt. `stop` stops that.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn refuse<E>(&self, failure: E, mut cx: Cx<E>, stop: impl FnOnce(Stopping)) {
        cx.fail::<()>(failure);
        let error = (!cx.observers.is_empty()).then(|| cx.error.view());
        let refusal = Relay::new(cx.observers, error.as_ref());
        if let Some(attempt) = self.succeeded.take() {
            refusal.on_event("", &Event::AttemptEnded { attempt, outcome: Outcome::Dropped });
        }
        refusal.with_observers(|observers| {
            stop(Stopping { why: Stop::Dropped, observers, trail: None })
        });
    }

    fn release(&self) {
        if let Some(attempt) = self.succeeded.take() {
            self.below.emit(&Event::AttemptEnded { attempt, outcome: Outcome::Succeeded });
        }
        if let Some(wait) = self.repeat.take() {
            self.below.emit(&Event::RepeatScheduled { wait, cause: None });
        }
    }
}

impl Observer for Relay<'_> {
    fn on_event(&self, _: &str, event: &Event<'_>) {
        match (event, self.refusal) {
            (&Event::AttemptEnded { attempt, .. }, Some(refusal)) => {
                let outcome = Outcome::Failed(refusal);
                self.below.emit(&Event::AttemptEnded { attempt, outcome });
            }
            (&Event::AttemptEnded { attempt, outcome: Outcome::Succeeded }, _) => {
                self.release();
                self.succeeded.set(Some(attempt));
            }
            (&Event::RepeatScheduled { wait, cause: None }, _)
                if self.succeeded.get().is_some() && self.repeat.get().is_none() =>
            {
                self.repeat.set(Some(wait));
            }
            // It has lost a hedge to the attempt that is held back.
            (Event::AttemptEnded { outcome: Outcome::Dropped, .. }, _) => self.below.emit(event),
            _ => {
                self.release();
                self.below.emit(event);
            }
        }
    }
}

impl Drop for Relay<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.succeeded.get().is_some() {
            run_in_destructor(&mut || self.release());
        }
    }
}
