//! The layers that a policy puts below a call.

use std::cell::RefCell;
use std::fmt::Display;
use std::pin::Pin;

use super::{ObserverList, Policy, Waits};
use crate::base::{Error, Span};
use crate::breaker::CircuitBreaker;
use crate::chain::{Chain, chain};
use crate::engine::{
    Closure, Cx, FutureOp, Layer, One, Operator, Restart, Signal, Stack, StopOnDrop, Stopping,
    inherit,
};
use crate::guard::{Bulkhead, Guard, RateLimiter};
use crate::ops::{
    Admission, Asking, Breaker, BudgetAccount, ByError, Classified, Classifier, GiveUpEarly,
    GuardState, Observe, PropagateDeadline, Retry, Rule, Rules, TimeoutEach, TimeoutTotal,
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
    attempt_timeout: TimeoutEach,
    rate_limit: Option<WithState<RateLimiter>>,
    bulkhead: Option<WithState<Bulkhead>>,
    breaker: Option<Admission>,
    total: TimeoutTotal,
    observe: Option<Observe<&'static str, ObserverList>>,
    propagate: PropagateDeadline,
    retry: Retry<R, E, RetrySettings>,
}

type WithState<G> = (G, GuardState<<G as Guard<()>>::Admit, <G as Guard<()>>::Permit>);
type RetrySettings = ((Option<BudgetAccount>, Option<CircuitBreaker>), GiveUpEarly);
type Call<'a, T, E> = Pin<&'a mut (dyn Operator<Ok = T, Err = E, Shape = One> + 'a)>;

inherit!(PolicyLayers[R, C, E]: Restart);

impl<R, C, E> Unpin for PolicyLayers<R, C, E> {}

impl<F, C: Classifier<E>, E: Display> PolicyLayers<Rule<F, Waits>, C, E> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn new(policy: &Policy, retries: u32, filter: F, classifier: C) -> Self {
        let Policy { total, schedule, breaker, budget, observers, .. } = policy;
        let rule = Rule::new(filter, Waits::new(retries, *total, schedule.clone()));
        let account = budget.as_ref().map(BudgetAccount::new);
        let layers = Layers {
            attempt_timeout: TimeoutEach::new(Span::limit(policy.attempt_timeout)),
            rate_limit: policy.rate_limiter.clone().map(|it| (it, GuardState::Idle)),
            bulkhead: policy.bulkhead.clone().map(|it| (it, GuardState::Idle)),
            breaker: breaker.clone().map(Admission::new),
            retry: Retry::new(rule, ((account, breaker.clone()), GiveUpEarly)),
            total: TimeoutTotal::new(Span::limit(policy.deadline())),
            // Each of the observers has a name of its own.
            observe: (!observers.is_empty()).then(|| Observe::new("", observers.clone())),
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

impl<E: Display> Layers<dyn Rules<E> + '_, E> {
    /// The breaker and the bulkhead take turns at the classifier.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn stack<T>(
        &mut self,
        call: Call<'_, T, E>,
        classifier: &RefCell<&mut dyn Classifier<E>>,
    ) -> impl Operator<Ok = T, Err = E> + Unpin {
        let classifier = ByError(move |error: &Error<E>| classifier.borrow_mut().classify(error));
        let rate_limit = (self.rate_limit.as_mut())
            .map(|(limiter, state)| Asking { guard: &*limiter, state: Pin::new(state) });
        let bulkhead = self.bulkhead.as_mut().map(|(bulkhead, state)| {
            let guard = Classified { bulkhead: &*bulkhead, classifier: classifier.clone() };
            Asking { guard, state: Pin::new(state) }
        });
        let classifier = Closure(Some(classifier));
        let breaker = self.breaker.as_mut().map(|admission| Breaker { admission, classifier });

        let stack = Stack { inner: call, layer: &mut self.attempt_timeout };
        let stack = Stack { inner: stack, layer: rate_limit };
        let stack = Stack { inner: stack, layer: bulkhead };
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
