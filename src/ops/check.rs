use std::cell::Cell;
use std::mem;
use std::pin::Pin;
use std::time::Duration;

use crate::base::Error;
use crate::engine::{
    Closure, Cx, Forkable, Layer, NamedObserver, Observers, Operator, Same, Signal, Stop, Stopping,
    inherit, run_in_destructor,
};
use crate::observe::{Event, Failure, Observer, Outcome};

pub struct Check<F>(pub(crate) Closure<F>);

inherit!(Check[F]: Restart, NoTotal, SingleAttempt);

/// Looks at each signal for a reason to fail.
pub trait Test<T, E> {
    fn failure_of(&mut self, signal: &Signal<T>) -> Option<E>;
}

impl<F: FnMut(&T) -> Result<(), E>, T, E> Test<T, E> for F {
    fn failure_of(&mut self, signal: &Signal<T>) -> Option<E> {
        if let Signal::Value(value) = signal { self(value).err() } else { None }
    }
}

/// Takes a stream's clean end for a failure.
pub struct OnEnd<F>(pub(crate) F);

impl<F: FnMut() -> E, T, E> Test<T, E> for OnEnd<F> {
    fn failure_of(&mut self, signal: &Signal<T>) -> Option<E> {
        matches!(signal, Signal::End).then(&mut self.0)
    }
}

/// Stands in for the observers below, and holds back a success until its value has been checked.
struct Relay<'a> {
    below: Observers<'a>,
    succeeded: Cell<Option<u32>>,
    /// The wait of a `repeat` after that success.
    repeat: Cell<Option<Duration>>,
    /// Once the value is refused, the end of a stream's attempt is this failure.
    refusal: Option<Error<Failure<'a>>>,
}

impl<'a> Relay<'a> {
    fn new(below: Observers<'a>, refusal: Option<Error<Failure<'a>>>) -> Self {
        Self { below, succeeded: Cell::new(None), repeat: Cell::new(None), refusal }
    }

    fn with_observers<R>(&self, call: impl FnOnce(Observers) -> R) -> R {
        let relay = NamedObserver { name: "", observer: self, attempts: &Cell::new(0) };
        let node = Observers::EMPTY.prepend(relay);
        call(if self.below.is_empty() { self.below } else { node.list() })
    }

    fn release(&self) {
        if let Some(attempt) = self.succeeded.take() {
            self.below.emit(&Event::AttemptEnded { attempt, outcome: Outcome::Succeeded });
        }
        if let Some(wait) = self.repeat.take() {
            self.below.emit(&Event::RepeatScheduled { wait });
        }
    }
}

impl Observer for Relay<'_> {
    fn on_event(&self, _: &str, event: &Event<'_>) {
        match (event, &self.refusal) {
            (&Event::AttemptEnded { attempt, .. }, Some(refusal)) => {
                let outcome = Outcome::Failed(refusal);
                self.below.emit(&Event::AttemptEnded { attempt, outcome });
            }
            (&Event::AttemptEnded { attempt, outcome: Outcome::Succeeded }, _) => {
                self.release();
                self.succeeded.set(Some(attempt));
            }
            (&Event::RepeatScheduled { wait }, _)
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
    fn drop(&mut self) {
        if self.succeeded.get().is_some() {
            run_in_destructor(&mut || self.release());
        }
    }
}

impl<O: Operator, F: Test<O::Ok, O::Err>> Layer<O> for Check<F> {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(mut self: Pin<&mut Self>, mut inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let relay = Relay::new(cx.observers, None);
        let signal = relay
            .with_observers(|observers| inner.as_mut().poll_op(Cx { observers, ..cx.reborrow() }));
        cx.state.user_code_ran();
        let Some(failure) = self.0.get().failure_of(&signal) else { return signal };
        drop(signal);
        let failed = cx.fail(failure);

        let refusal = Relay::new(cx.observers, (!cx.observers.is_empty()).then(|| cx.error.view()));
        if let Some(attempt) = relay.succeeded.take() {
            refusal.on_event("", &Event::AttemptEnded { attempt, outcome: Outcome::Dropped });
        }
        refusal.with_observers(|observers| inner.stop(Stopping { why: Stop::Dropped, observers }));
        failed
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        inner.stop(stop)
    }
}

impl<F> Forkable for Check<F> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self(Closure(None))
    }

    fn swap_closures(mut self: Pin<&mut Self>, mut other: Pin<&mut Self>) {
        mem::swap(&mut self.0, &mut other.0);
    }
}
