use std::{
    pin::Pin,
    task::{Context, Poll},
};

use pin_project::pin_project;

use crate::{
    base::{Cause, Error},
    engine::{
        Audience, Fault, Fork, Forkable, One, Operator, Run, Scope, Share, Signal, Stop, inherit,
    },
    observe::Event,
};

#[pin_project]
pub struct Fallback<O, P, F, R, E> {
    #[pin]
    inner: O,
    #[pin]
    answer: Option<R>,
    rule: Share<(P, F)>,
    /// The failure that the answer stands in for, in case a deadline cuts the answer too.
    last_failure: Option<E>,
}

inherit!(Fallback[O, P, F, R, E]: Restart, NoTotal, SingleAttempt, Fork);

impl<O, P, F, R, E> Fallback<O, P, F, R, E> {
    pub(crate) fn new(inner: O, filter: P, make: F) -> Self {
        Self { inner, answer: None, rule: Share::Owned((filter, make)), last_failure: None }
    }
}

impl<O, P, F, I, R, E> Operator for Fallback<O, P, F, R, E>
where
    O: Operator<Err = E, Shape = One>,
    P: FnMut(&Error<E>) -> bool,
    F: FnMut(&Error<E>) -> I,
    I: IntoFuture<IntoFuture = R>,
    R: Future<Output = Result<O::Ok, E>>,
{
    type Ok = O::Ok;
    type Err = E;
    type Shape = One;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
        scope: Scope<'_, E>,
        fault: &mut Fault<E>,
    ) -> Signal<O::Ok> {
        let mut this = self.project();
        if this.answer.is_none() {
            let signal = this.inner.poll_op(cx, run, scope, fault);
            let Signal::Failed = signal else { return signal };
            let error = &*fault.error();
            run.user_code_ran();
            if matches!(error.cause, Cause::Cancelled)
                || !this.rule.with(|(filter, _)| filter(error))
            {
                return Signal::Failed;
            }
            if run.may_start(scope) {
                let audience = scope.audience;
                run.tell(audience, || Event::FallbackStarted { cause: audience.view(error) });
                this.answer.set(Some(this.rule.with(|(_, make)| make(error)).into_future()));
            }
            *this.last_failure = fault.recover();
        }
        let Some(answer) = this.answer.as_mut().as_pin_mut() else { return Signal::Pending };
        let polled = answer.poll(cx);
        run.user_code_ran();
        let Poll::Ready(result) = polled else { return Signal::Pending };
        this.answer.set(None);
        *this.last_failure = None;
        match result {
            Ok(value) => Signal::Value(value),
            Err(failure) => fault.raise(run.failure(scope, failure)),
        }
    }

    fn stop(self: Pin<&mut Self>, why: Stop, audience: Audience<'_, E>) -> Option<E> {
        let mut this = self.project();
        this.answer.set(None);
        this.inner.stop(why, audience).or(this.last_failure.take())
    }
}

impl<O: Fork, P, F, R, E> Forkable for Fallback<O, P, F, R, E> {
    fn fork(self: Pin<&mut Self>) -> Self {
        let this = self.project();
        Self { inner: this.inner.fork(), answer: None, rule: this.rule.fork(), last_failure: None }
    }
}
