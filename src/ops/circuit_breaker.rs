use std::{fmt::Display, pin::Pin, task::Context};

use pin_project::pin_project;

use crate::{
    base::{Cause, Error},
    breaker::{CircuitBreaker, Class, Ticket},
    engine::{
        Audience, Fault, Fork, Forkable, One, Operator, Run, Scope, Share, Signal, Stop, inherit,
    },
    observe::Event,
};

#[pin_project]
pub struct Guarded<O, C = AllFailures> {
    #[pin]
    inner: O,
    classifier: Share<C>,
    /// `None` lets every call through, for a policy that has no breaker.
    gate: Option<Gate>,
}

inherit!(Guarded[O, C]: Restart, NoTotal, SingleAttempt, Fork);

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

struct Gate {
    breaker: CircuitBreaker,
    call: Option<Admitted>,
}

struct Admitted {
    ticket: Ticket,
    /// A call that never reached the operation says nothing about it.
    started: bool,
}

impl Gate {
    /// Records the admitted call, with `cause` as the text of a failure.
    fn record(&mut self, class: Class, cause: &dyn Display) {
        let Some(Admitted { ticket, started }) = self.call.take() else { return };
        match class {
            Class::Success if started => self.breaker.record_success(ticket),
            Class::Failure if started => self.breaker.record_failure(ticket, cause),
            _ => self.breaker.release(ticket),
        }
    }

    fn release(&mut self) {
        self.record(Class::Ignored, &"");
    }

    fn record_error<E: Display>(&mut self, error: &Error<E>, classifier: &mut impl Classifier<E>) {
        match (&error.cause, &error.last_failure) {
            (Cause::Failed, Some(failure)) => self.record(classifier.classify(failure), failure),
            (Cause::Timeout(deadline), _) => self.record(Class::Failure, deadline),
            _ => self.release(),
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.release();
    }
}

impl<O> Guarded<O> {
    #[inline]
    pub(crate) fn new(inner: O, breaker: Option<CircuitBreaker>) -> Self {
        let gate = breaker.map(|breaker| Gate { breaker, call: None });
        Self { inner, classifier: Share::Owned(AllFailures), gate }
    }

    #[inline]
    pub(crate) fn with_classifier<C>(self, classifier: C) -> Guarded<O, C> {
        Guarded { inner: self.inner, classifier: Share::Owned(classifier), gate: self.gate }
    }
}

impl<O: Operator<Shape = One, Err: Display>, C: Classifier<O::Err>> Operator for Guarded<O, C> {
    type Ok = O::Ok;
    type Err = O::Err;
    type Shape = One;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
        scope: Scope<'_, O::Err>,
        fault: &mut Fault<O::Err>,
    ) -> Signal<O::Ok> {
        let this = self.project();
        let Some(gate) = this.gate else { return this.inner.poll_op(cx, run, scope, fault) };
        let call = match &mut gate.call {
            Some(call) => call,
            None if !run.may_start(scope) => return Signal::Pending,
            None => match gate.breaker.admit() {
                Ok(ticket) => {
                    // The breaker may have called its listeners.
                    run.user_code_ran();
                    gate.call.insert(Admitted { ticket, started: false })
                }
                Err(rejection) => {
                    run.tell(scope.audience, || Event::Rejected { rejection: &rejection });
                    let retry_after = Some(rejection.retry_after());
                    let error = run.interruption(scope, Cause::Rejected(rejection), None);
                    return fault.raise(Error { retry_after, ..error });
                }
            },
        };

        let attempts = *run.attempts;
        let signal = this.inner.poll_op(cx, run, scope, fault);
        call.started |= *run.attempts != attempts;
        match signal {
            Signal::Pending => return signal,
            Signal::Failed => {
                this.classifier.with(|classifier| gate.record_error(fault.error(), classifier))
            }
            Signal::Value(_) | Signal::End => gate.record(Class::Success, &""),
        }
        run.user_code_ran();
        signal
    }

    fn stop(self: Pin<&mut Self>, why: Stop, audience: Audience<'_, O::Err>) -> Option<O::Err> {
        let this = self.project();
        let last_failure = this.inner.stop(why, audience);
        match (this.gate, why) {
            (Some(gate), Stop::Overdue(deadline)) => gate.record(Class::Failure, &deadline),
            (Some(gate), Stop::Excused(_) | Stop::Dropped) => gate.release(),
            (None, _) => {}
        }
        last_failure
    }
}

impl<O: Fork, C> Forkable for Guarded<O, C> {
    fn fork(self: Pin<&mut Self>) -> Self {
        let this = self.project();
        let gate =
            this.gate.as_ref().map(|gate| Gate { breaker: gate.breaker.clone(), call: None });
        Self { inner: this.inner.fork(), classifier: this.classifier.fork(), gate }
    }
}
