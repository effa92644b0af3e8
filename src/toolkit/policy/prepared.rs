//! A policy with a step before each attempt, which can choose that attempt's breaker.

use std::cell::RefCell;
use std::fmt::Display;
use std::pin::Pin;
use std::task::Poll;

use super::limits::{Call, Limited, Limits};
use super::{Policy, PolicyLayers, WithPolicy};
use crate::base::{Error, Span};
use crate::breaker::{CircuitBreaker, Class};
use crate::chain::{Chain, into_op};
use crate::deadline::Effect;
use crate::engine::{
    Cx, FutureOp, Layer, NoTotal, One, Operator, Restart, Same, Signal, SingleAttempt, Stack,
    Stopping, inherit,
};
use crate::ops::source::Attempt;
use crate::ops::{Admission, Breaker, ByError, TimeoutEach, Verdict};

impl Policy {
    /// For the companion crates only. A released one may be built with a later core, so the signature
    /// must not change.
    ///
    /// It is `apply_classified_by_error`, but awaits `prepare` before each attempt, between the
    /// retry and the breaker. A breaker that `prepare` gives takes the place of the policy's own.
    /// No retry is rejected ahead of its wait, since its breaker is not yet known.
    #[doc(hidden)]
    #[expect(clippy::type_complexity, reason = "a chain's type is the list of its operators")]
    pub fn apply_prepared<O, P, R, F, C, T, E>(
        &self,
        prepare: P,
        call: Chain<O, T, E>,
        filter: F,
        classifier: C,
    ) -> Chain<WithPolicy<Stack<O, Prepared<P, R, C>>, F, fn(&E) -> Class, E>, T, E>
    where
        O: FutureOp<T, E> + Restart + NoTotal + SingleAttempt,
        P: FnMut(Attempt) -> R,
        R: Future<Output = Result<Option<CircuitBreaker>, E>>,
        F: FnMut(&Error<E>) -> Verdict,
        C: FnMut(&Error<E>) -> Class,
        E: Display,
    {
        let mut rest = self.clone();
        let attempt_limit = Span::limit(rest.attempt_timeout.take());
        let layer = Prepared {
            prepare,
            state: State::Idle,
            attempt_limit,
            own_breaker: rest.breaker.take(),
            classifier,
            layers: AttemptLayers {
                timeout: TimeoutEach::new(attempt_limit),
                limits: Limits::new(rest.rate_limiter.take(), rest.bulkhead.take()),
                breaker: None,
            },
        };
        PolicyLayers::new(&rest, self.most_retries(), filter, super::apply::always_failure as _)
            .wrap(Stack { inner: into_op!(call), layer })
    }
}

pub struct Prepared<P, R, C> {
    state: State<R>,
    prepare: P,
    attempt_limit: Span,
    own_breaker: Option<CircuitBreaker>,
    classifier: C,
    layers: AttemptLayers,
}

enum State<R> {
    Idle,
    Preparing(Pin<Box<R>>, Effect),
    Attempting,
}

/// The layers of a policy that lie above its retry.
struct AttemptLayers {
    timeout: TimeoutEach,
    limits: Option<Limits>,
    breaker: Option<Admission>,
}

inherit!(Prepared[P, R, C]: Restart);

impl<P, R, C> Unpin for Prepared<P, R, C> {}

impl AttemptLayers {
    fn stack<T, E: Display>(
        &mut self,
        call: Call<'_, T, E>,
        classifier: &RefCell<impl FnMut(&Error<E>) -> Class>,
    ) -> impl Operator<Ok = T, Err = E> + Unpin {
        let classifier = ByError(move |error: &Error<E>| classifier.borrow_mut()(error));
        let (timeout, limits) = (&mut self.timeout, self.limits.as_mut());
        let limited = Limited { timeout, limits, classifier: classifier.clone() };
        let breaker = self.breaker.as_mut().map(|admission| Breaker::new(admission, classifier));
        Stack { inner: Stack { inner: call, layer: limited }, layer: breaker }
    }
}

impl<O, P, R, C, E: Display> Layer<O> for Prepared<P, R, C>
where
    O: Operator<Err = E, Shape = One>,
    P: FnMut(Attempt) -> R,
    R: Future<Output = Result<Option<CircuitBreaker>, E>>,
    C: FnMut(&Error<E>) -> Class,
{
    type Values = Same;
    type Err = E;
    type Shape = One;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<E>) -> Signal<O::Ok> {
        let this = self.get_mut();
        if let State::Idle = this.state {
            if !cx.may_start() {
                return Signal::Pending;
            }
            let deadline = cx.deadline.due.min(cx.state.now().plus(this.attempt_limit));
            let attempt = Attempt::upcoming(cx.state, deadline);
            this.state = State::Preparing(Box::pin((this.prepare)(attempt)), Effect::None);
        }
        if let State::Preparing(preparing, effect) = &mut this.state {
            let polled =
                cx.run_attempt(effect, |cx| cx.poll_attempt(|task| preparing.as_mut().poll(task)));
            let effect = *effect;
            match polled {
                Poll::Pending => return cx.running(),
                Poll::Ready(Ok(chosen)) => {
                    let breaker = chosen.or_else(|| this.own_breaker.clone());
                    this.layers.breaker = breaker.map(Admission::new);
                    this.state = State::Attempting;
                }
                Poll::Ready(Err(failure)) => {
                    this.state = State::Idle;
                    return cx.fail_after(effect, failure);
                }
            }
        }
        let classifier = RefCell::new(&mut this.classifier);
        let signal = Pin::new(&mut this.layers.stack(inner, &classifier)).poll_op(cx);
        if signal.is_last::<One>() {
            this.state = State::Idle;
        }
        signal
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<E> {
        let this = self.get_mut();
        this.state = State::Idle;
        Pin::new(&mut this.layers.stack(inner, &RefCell::new(&mut this.classifier))).stop(stop)
    }
}
