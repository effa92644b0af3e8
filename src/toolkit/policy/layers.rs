//! The layers that a policy puts below a call.

use std::cell::RefCell;
use std::fmt::Display;
use std::pin::Pin;

use super::limits::{Call, Limited, Limits};
use super::{ObserverList, Policy, Waits};
use crate::base::{Error, Span};
use crate::breaker::CircuitBreaker;
use crate::chain::{Chain, chain};
use crate::engine::{
    Cx, FutureOp, Layer, One, Operator, Restart, Same, Signal, Stack, StopOnDrop, Stopping, inherit,
};
use crate::guard::{Bulkhead, RateLimiter};
use crate::ops::{
    Admission, Breaker, ByError, Classifier, GiveUpEarly, Observe, PropagateDeadline, Retry, Rule,
    Rules, TimeoutEach, TimeoutTotal, Turn,
};

/// The operator `O` under a policy, with filter `F` and classifier `C`.
pub(crate) type WithPolicy<O, F, C, E> = StopOnDrop<Stack<O, PolicyLayers<Rule<F, Waits>, C, E>>>;

/// The layers side by side. They are stacked only for the length of a poll, with a `dyn` call,
/// filter and classifier, so that call sites share their code and a large future is not moved for
/// each layer.
pub struct PolicyLayers<R, C, E> {
    classifier: C,
    layers: Layers<R, E>,
}

struct Layers<R: ?Sized, E> {
    /// Until the first poll, which makes their layers in place. A chain is moved while it is built,
    /// and layers that are still `None` need not be copied.
    handles: Option<Handles>,
    attempt_timeout: TimeoutEach,
    limits: Option<Limits>,
    breaker: Option<Admission>,
    total: TimeoutTotal,
    observe: Option<Observe<&'static str, ObserverList>>,
    propagate: PropagateDeadline,
    retry: Retry<R, E, RetrySettings>,
}

/// What the calls of a policy share.
struct Handles {
    rate_limiter: Option<RateLimiter>,
    bulkhead: Option<Bulkhead>,
    breaker: Option<CircuitBreaker>,
    observers: ObserverList,
}

impl Handles {
    #[inline(never)]
    fn of(policy: &Policy) -> Option<Self> {
        let Policy { rate_limiter, bulkhead, breaker, observers, .. } = policy;
        let has_guard = rate_limiter.is_some() || bulkhead.is_some() || breaker.is_some();
        (has_guard || !observers.is_empty()).then(|| Self {
            rate_limiter: rate_limiter.clone(),
            bulkhead: bulkhead.clone(),
            breaker: breaker.clone(),
            observers: observers.clone(),
        })
    }
}

type RetrySettings = ((Option<Turn>, Option<CircuitBreaker>), GiveUpEarly);

inherit!(PolicyLayers[R, C, E]: Restart);

impl<R, C, E> Unpin for PolicyLayers<R, C, E> {}

impl<F, C: Classifier<E>, E: Display> PolicyLayers<Rule<F, Waits>, C, E> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn new(policy: &Policy, retries: u32, filter: F, classifier: C) -> Self {
        let (attempt_timeout, total) = time_limits(policy);
        // Before the rule, which would otherwise wait in memory, to be dropped on a panic.
        let handles = Handles::of(policy);
        let turn = turn_of(policy, retries, attempt_timeout);
        let rule = Rule::new(filter, Waits::new(retries, total, policy.schedule.clone()));
        let layers = Layers {
            handles,
            attempt_timeout: TimeoutEach::new(attempt_timeout),
            limits: None,
            breaker: None,
            retry: Retry::new(rule, ((turn, None), GiveUpEarly)),
            total: TimeoutTotal::new(total),
            observe: None,
            propagate: PropagateDeadline { is_on: policy.propagates_deadline },
        };
        Self { classifier, layers }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn wrap<O: FutureOp<T, E> + Restart, T>(
        self,
        mut inner: O,
    ) -> Chain<WithPolicy<O, F, C, E>, T, E>
    where
        Rule<F, Waits>: Rules<E>,
    {
        inner.expect_restarts();
        chain!(StopOnDrop { inner: Stack { inner, layer: self }, on_drop: None })
    }
}

#[inline(never)]
fn time_limits(policy: &Policy) -> (Span, Span) {
    (Span::limit(policy.attempt_timeout), Span::of(policy.deadline()))
}

/// A call that cannot retry has no part in the policy's own budget.
#[inline(never)]
fn turn_of(policy: &Policy, retries: u32, attempt_limit: Span) -> Option<Turn> {
    let budget = if retries > 0 { policy.budget.get() } else { policy.budget.given() };
    budget.map(|budget| Turn::new(budget.clone(), attempt_limit))
}

impl<E: Display> Layers<dyn Rules<E> + '_, E> {
    #[inline(never)]
    fn install_handles(&mut self) {
        let Some(Handles { rate_limiter, bulkhead, breaker, observers }) = self.handles.take()
        else {
            return;
        };
        self.limits = Limits::new(rate_limiter, bulkhead);
        self.retry.settings.0.1 = breaker.clone();
        self.breaker = breaker.map(Admission::new);
        // Each of the observers has a name of its own.
        self.observe = (!observers.is_empty()).then(|| Observe::new("", observers));
    }

    /// The breaker and the bulkhead take turns at the classifier.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn stack<T>(
        &mut self,
        call: Call<'_, T, E>,
        classifier: &RefCell<&mut dyn Classifier<E>>,
    ) -> impl Operator<Ok = T, Err = E> + Unpin {
        let classifier = ByError(move |error: &Error<E>| classifier.borrow_mut().classify(error));
        let (timeout, limits) = (&mut self.attempt_timeout, self.limits.as_mut());
        let stack = Stack {
            inner: call,
            layer: Limited { timeout, limits, classifier: classifier.clone() },
        };
        let breaker = self.breaker.as_mut().map(|admission| Breaker::new(admission, classifier));
        let stack = Stack { inner: stack, layer: breaker };
        let stack = Stack { inner: stack, layer: &mut self.retry };
        let stack = Stack { inner: stack, layer: &mut self.total };
        let stack = Stack { inner: stack, layer: &mut self.observe };
        Stack { inner: stack, layer: &mut self.propagate }
    }

    #[inline(never)]
    fn poll<T>(
        &mut self,
        call: Call<T, E>,
        classifier: &mut dyn Classifier<E>,
        cx: Cx<E>,
    ) -> Signal<T> {
        if self.handles.is_some() {
            self.install_handles();
        }
        Pin::new(&mut self.stack(call, &RefCell::new(classifier))).poll_op(cx)
    }

    #[inline(never)]
    fn stop<T>(
        &mut self,
        call: Call<T, E>,
        classifier: &mut dyn Classifier<E>,
        stop: Stopping,
    ) -> Option<E> {
        Pin::new(&mut self.stack(call, &RefCell::new(classifier))).stop(stop)
    }
}

impl<O, R: Rules<E>, C: Classifier<E>, E: Display> Layer<O> for PolicyLayers<R, C, E>
where
    O: Operator<Err = E, Shape = One>,
{
    type Values = Same;
    type Err = E;
    type Shape = One;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<E>) -> Signal<O::Ok> {
        let Self { classifier, layers } = self.get_mut();
        Layers::<dyn Rules<E>, E>::poll(layers, inner, classifier, cx.reborrow())
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<E> {
        let Self { classifier, layers } = self.get_mut();
        Layers::<dyn Rules<E>, E>::stop(layers, inner, classifier, stop)
    }
}
