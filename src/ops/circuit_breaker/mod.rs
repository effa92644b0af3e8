mod admission;
mod health;

use std::borrow::BorrowMut;
use std::cell::Cell;
use std::fmt::Display;
use std::mem;
use std::pin::Pin;

pub(crate) use admission::Admission;
use health::Health;

use crate::base::{Cause, Error, ErrorKind};
use crate::breaker::{CircuitBreaker, Class, Ticket};
use crate::engine::{
    Closure, Cx, Forkable, Layer, Operator, Request, Same, Shape, Signal, Stop, Stopping, inherit,
};

pub struct Breaker<C = AllFailures, A = Admission, H = Health> {
    pub(super) admission: A,
    classifier: Closure<C>,
    /// Only for streams.
    pub(crate) health: H,
}

inherit!(Breaker[C]: Restart, NoTotal, SingleAttempt);

pub trait Classifier<E> {
    /// It is asked about the operation's failures, and about the timeouts that would count.
    fn classify(&mut self, error: &Error<E>) -> Class;

    /// Whether the user has written it.
    fn is_given(&self) -> bool {
        true
    }

    /// Follows `Class::Failure`. A failover puts it off.
    fn record_failure(&mut self, breaker: &CircuitBreaker, ticket: Ticket, text: &dyn Display) {
        breaker.record_failure(ticket, text);
    }
}

pub struct AllFailures;

impl<E> Classifier<E> for AllFailures {
    fn classify(&mut self, _: &Error<E>) -> Class {
        Class::Failure
    }

    fn is_given(&self) -> bool {
        false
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
    pub(crate) fn new(admission: Admission, classifier: C) -> Self {
        Self { admission, classifier: Closure(Some(classifier)), health: Health::NEW }
    }

    #[inline]
    pub(crate) fn with_classifier<K>(self, classifier: K) -> Breaker<K> {
        Breaker { health: self.health, ..Breaker::new(self.admission, classifier) }
    }

    /// The same layer for the length of a poll, with a classifier that a policy lends it.
    pub(crate) fn lend<K>(&mut self, classifier: K) -> Breaker<K, &mut Admission, &mut Health> {
        let Self { admission, health, .. } = self;
        Breaker { admission, classifier: Closure(Some(classifier)), health }
    }
}

impl<O, C: Classifier<O::Err>, A, H> Layer<O> for Breaker<C, A, H>
where
    A: BorrowMut<Admission> + Unpin,
    H: BorrowMut<Health> + Unpin,
    O: Operator<Err: Display>,
{
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, mut inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let Self { admission, classifier, health } = self.get_mut();
        let (admission, health): (_, &mut Health) = (admission.borrow_mut(), health.borrow_mut());
        if O::Shape::MANY && health.is_judged() {
            let signal = inner.poll_op(cx);
            if signal.is_last::<O::Shape>() {
                health.reset();
            }
            return signal;
        }
        if let Some(signal) = admission.admit(cx.reborrow()) {
            if admission.is_queued() && matches!(signal, Signal::Failed) {
                admission.watch_circuit(None);
                health.reset();
                let stop = cx.stopping(Stop::Aborted(ErrorKind::CircuitOpen));
                cx.error.get().last_failure = inner.as_mut().stop(stop);
            }
            return signal;
        }
        let report = cx.reports.prepend(Cell::default());
        let waker = admission.resume(cx.consumer_took, cx.state);
        let request = waker.map(|waker| cx.requests.prepend(Request::Waker(waker)));
        let requests = request.as_ref().map_or(cx.requests, |node| node.list());
        let signal = inner.poll_op(Cx { reports: report.list(), requests, ..cx.reborrow() });
        admission.forward_to(cx.requests.waker(cx.state.waker()));
        admission.follow(&report.get(), cx.began, cx.state);
        admission.watch_circuit(matches!(signal, Signal::Pending).then(|| cx.state.waker()));
        if O::Shape::MANY {
            health.follow(&signal, &report, admission, cx.reborrow());
        }
        cx.call_user(|cx| match signal {
            Signal::Pending | Signal::Value(_) if !signal.is_last::<O::Shape>() => {}
            Signal::Failed
                if O::Shape::MANY
                    && cx.error.get().kind() == ErrorKind::TotalTimeout
                    && health.is_well(admission) =>
            {
                admission.record_leave()
            }
            Signal::Failed => admission.record_error(cx.error.get(), classifier.get(), cx.state),
            _ => admission.record_success(|| cx.state.now()),
        });
        if signal.is_last::<O::Shape>() {
            health.reset();
        }
        signal
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        let Self { admission, classifier, health } = self.get_mut();
        let (admission, health): (_, &mut Health) = (admission.borrow_mut(), health.borrow_mut());
        let last_failure = inner.stop(stop);
        admission.watch_circuit(None);
        let was_well = health.is_well(admission);
        health.reset();
        match stop.why {
            Stop::TimedOut(deadline)
                if !(was_well && deadline.kind() == ErrorKind::TotalTimeout) =>
            {
                admission.record_cut(deadline, last_failure, classifier.get())
            }
            _ => {
                admission.record_leave();
                last_failure
            }
        }
    }
}

impl<C> Forkable for Breaker<C> {
    fn fork(self: Pin<&mut Self>) -> Self {
        let admission = Admission::new(self.admission.breaker.clone());
        Self { admission, classifier: Closure(None), health: Health::NEW }
    }

    fn swap_closures(mut self: Pin<&mut Self>, mut other: Pin<&mut Self>) {
        mem::swap(&mut self.classifier, &mut other.classifier);
    }
}
