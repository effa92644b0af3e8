use std::cell::Cell;
use std::fmt::Display;
use std::mem;
use std::pin::Pin;

use crate::base::{Cause, Error, Tick};
use crate::breaker::{CircuitBreaker, Class, Ticket};
use crate::engine::{Closure, Cx, Forkable, Layer, One, Operator, Signal, Stop, Stopping, inherit};
use crate::observe::Event;

pub struct Breaker<C = AllFailures> {
    admission: Admission,
    classifier: Closure<C>,
}

inherit!(Breaker[C]: Restart, NoTotal, SingleAttempt);

pub trait Classifier<E> {
    fn classify(&mut self, failure: &E) -> Class;
}

pub struct AllFailures;

impl<E> Classifier<E> for AllFailures {
    fn classify(&mut self, _: &E) -> Class {
        Class::Failure
    }
}

impl<F: FnMut(&E) -> Class, E> Classifier<E> for F {
    fn classify(&mut self, failure: &E) -> Class {
        self(failure)
    }
}

/// A breaker, and the call that it has admitted.
struct Admission {
    breaker: CircuitBreaker,
    ticket: Option<Ticket>,
    /// When the call's first attempt started. A call that never got so far says nothing.
    started_at: Option<Tick>,
}

impl Admission {
    fn new(breaker: CircuitBreaker) -> Self {
        Self { breaker, ticket: None, started_at: None }
    }

    /// Gives the signal to return if the call is not to start.
    fn admit<T, E>(&mut self, mut cx: Cx<E>) -> Option<Signal<T>> {
        if !cx.may_start() {
            return Some(Signal::Pending);
        }
        let admission = self.breaker.admit();
        // The breaker may have called its listeners.
        cx.state.user_code_ran();
        (self.ticket, self.started_at) = (admission.as_ref().ok().copied(), None);
        let rejection = admission.err()?;
        cx.emit(|_| Event::Rejected { rejection: &rejection });
        Some(cx.interrupt(Cause::Rejected(rejection), None))
    }

    /// Records the admitted call, with `cause` as the text of a failure.
    fn record(&mut self, class: Class, cause: &dyn Display) {
        let Some(ticket) = self.ticket.take() else { return };
        match (class, self.started_at) {
            (Class::Success, Some(_)) => self.breaker.record_success(ticket),
            (Class::Failure, Some(_)) => self.breaker.record_failure(ticket, cause),
            _ => self.breaker.release(ticket),
        }
    }

    fn release(&mut self) {
        self.record(Class::Ignored, &"");
    }

    fn record_error<E: Display>(&mut self, error: &Error<E>, classifier: &mut dyn Classifier<E>) {
        match (&error.cause, &error.last_failure) {
            (Cause::Failed, Some(failure)) => self.record(classifier.classify(failure), failure),
            (Cause::Timeout(deadline), _) => self.record(Class::Failure, deadline),
            _ => self.release(),
        }
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.release();
    }
}

impl<C> Breaker<C> {
    #[inline]
    pub(crate) fn new(breaker: &CircuitBreaker, classifier: C) -> Self {
        Self { admission: Admission::new(breaker.clone()), classifier: Closure(Some(classifier)) }
    }

    #[inline]
    pub(crate) fn with_classifier<K>(self, classifier: K) -> Breaker<K> {
        Breaker { admission: self.admission, classifier: Closure(Some(classifier)) }
    }
}

impl<O: Operator<Shape = One, Err: Display>, C: Classifier<O::Err>> Layer<O> for Breaker<C> {
    type Err = O::Err;
    type Shape = One;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let Self { admission, classifier } = self.get_mut();
        if admission.ticket.is_none()
            && let Some(signal) = admission.admit(cx.reborrow())
        {
            return signal;
        }
        let report = cx.reports.prepend(Cell::default());
        let signal = inner.poll_op(Cx { reports: report.list(), ..cx.reborrow() });
        admission.started_at = admission.started_at.or(report.value.get().started_at);
        match signal {
            Signal::Pending => return signal,
            Signal::Failed => admission.record_error(cx.error.get(), classifier.get()),
            Signal::Value(_) | Signal::End => admission.record(Class::Success, &""),
        }
        cx.state.user_code_ran();
        signal
    }

    fn stop(mut self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        let last_failure = inner.stop(stop);
        match stop.why {
            Stop::TimedOut(deadline) => self.admission.record(Class::Failure, &deadline),
            Stop::Aborted(_) | Stop::Dropped => self.admission.release(),
        }
        last_failure
    }
}

impl<C> Forkable for Breaker<C> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self {
            admission: Admission::new(self.admission.breaker.clone()),
            classifier: Closure(None),
        }
    }

    fn swap_closures(mut self: Pin<&mut Self>, mut other: Pin<&mut Self>) {
        mem::swap(&mut self.classifier, &mut other.classifier);
    }
}
