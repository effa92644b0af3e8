mod admission;

use std::borrow::BorrowMut;
use std::cell::Cell;
use std::fmt::Display;
use std::mem;
use std::pin::Pin;

pub(crate) use admission::Admission;

use crate::base::{Cause, Error};
use crate::breaker::{CircuitBreaker, Class};
use crate::engine::{Closure, Cx, Forkable, Layer, One, Operator, Signal, Stop, Stopping, inherit};

/// A policy only lends it the admission.
pub struct Breaker<C = AllFailures, A = Admission> {
    pub(crate) admission: A,
    pub(crate) classifier: Closure<C>,
}

inherit!(Breaker[C]: Restart, NoTotal, SingleAttempt);

pub trait Classifier<E> {
    /// It is asked about the operation's failures, and about the timeouts that would count.
    fn classify(&mut self, error: &Error<E>) -> Class;
}

pub struct AllFailures;

impl<E> Classifier<E> for AllFailures {
    fn classify(&mut self, _: &Error<E>) -> Class {
        Class::Failure
    }
}

impl<F: FnMut(&E) -> Class, E> Classifier<E> for F {
    fn classify(&mut self, error: &Error<E>) -> Class {
        match (&error.cause, &error.last_failure) {
            (Cause::Failed, Some(failure)) => self(failure),
            _ => Class::Failure,
        }
    }
}

/// A classifier that sees the whole `Error`.
#[derive(Clone)]
pub struct ByError<F>(pub(crate) F);

impl<F: FnMut(&Error<E>) -> Class, E> Classifier<E> for ByError<F> {
    fn classify(&mut self, error: &Error<E>) -> Class {
        self.0(error)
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

impl<O, C: Classifier<O::Err>, A: BorrowMut<Admission> + Unpin> Layer<O> for Breaker<C, A>
where
    O: Operator<Shape = One, Err: Display>,
{
    type Err = O::Err;
    type Shape = One;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let Self { admission, classifier } = self.get_mut();
        let admission = admission.borrow_mut();
        if let Some(signal) = admission.admit(cx.reborrow()) {
            return signal;
        }
        let report = cx.reports.prepend(Cell::default());
        let signal = inner.poll_op(Cx { reports: report.list(), ..cx.reborrow() });
        admission.follow(&report.value.get(), cx.began, cx.state);
        match signal {
            Signal::Pending => return signal,
            Signal::Failed => admission.record_error(cx.error.get(), classifier.get(), cx.state),
            Signal::Value(_) | Signal::End => admission.record_success(|| cx.state.now()),
        }
        cx.state.user_code_ran();
        signal
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        let Self { admission, classifier } = self.get_mut();
        let admission = admission.borrow_mut();
        let last_failure = inner.stop(stop);
        let Stop::TimedOut(deadline) = stop.why else {
            admission.release();
            return last_failure;
        };
        admission.record_cut(deadline, last_failure, classifier.get())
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
