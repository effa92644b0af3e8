//! The layers that a policy puts below a call.

use std::fmt::Display;
use std::pin::Pin;

use super::{ObserverList, Policy, Waits};
use crate::base::Span;
use crate::breaker::CircuitBreaker;
use crate::chain::{Chain, chain};
use crate::engine::{
    Cx, FutureOp, Layer, One, Operator, Restart, Signal, Stack, StopOnDrop, Stopping, inherit,
};
use crate::ops::{
    Breaker, BudgetAccount, Classifier, GiveUpEarly, Observe, PropagateDeadline, Retry, Rule,
    Rules, TimeoutEach, TimeoutTotal,
};

/// The operator `O` under a policy, with filter `F` and classifier `C`.
pub(crate) type WithPolicy<O, F, C, E> = StopOnDrop<Stack<O, PolicyLayers<Rule<F, Waits>, C, E>>>;

/// The layers side by side. They are stacked only for the length of a poll, with a `dyn` call and
/// filter, so that call sites share their code and a large future is not moved for each layer.
pub struct PolicyLayers<R: ?Sized, C, E> {
    attempt_timeout: TimeoutEach,
    breaker: Option<Breaker<C>>,
    total: TimeoutTotal,
    observe: Option<Observe<&'static str, ObserverList>>,
    propagate: PropagateDeadline,
    retry: Retry<R, E, RetrySettings>,
}

type RetrySettings = ((Option<BudgetAccount>, Option<CircuitBreaker>), GiveUpEarly);

inherit!(PolicyLayers[R, C, E]: Restart);

type Call<'a, T, E> = Pin<&'a mut (dyn Operator<Ok = T, Err = E, Shape = One> + 'a)>;

impl<F, C: Classifier<E>, E: Display> PolicyLayers<Rule<F, Waits>, C, E> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn new(policy: &Policy, retries: u32, filter: F, classifier: C) -> Self {
        let Policy { attempt_timeout, total, schedule, breaker, budget, observers, .. } = policy;
        let rule = Rule::new(filter, Waits::new(retries, *total, schedule.clone()));
        let account = budget.as_ref().map(BudgetAccount::new);
        Self {
            attempt_timeout: TimeoutEach::new(Span::limit(*attempt_timeout)),
            breaker: breaker.as_ref().map(|breaker| Breaker::new(breaker, classifier)),
            retry: Retry::new(rule, ((account, breaker.clone()), GiveUpEarly)),
            propagate: PropagateDeadline { is_on: policy.propagates_deadline },
            total: TimeoutTotal::new(Span::limit(policy.deadline())),
            // Each of the observers has a name of its own.
            observe: (!observers.is_empty()).then(|| Observe::new("", observers.clone())),
        }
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

impl<C: Classifier<E>, E: Display> PolicyLayers<dyn Rules<E> + '_, C, E> {
    fn stack<T>(&mut self, call: Call<'_, T, E>) -> impl Operator<Ok = T, Err = E> + Unpin {
        let stack = Stack { inner: call, layer: &mut self.attempt_timeout };
        let stack = Stack { inner: stack, layer: &mut self.breaker };
        let stack = Stack { inner: stack, layer: &mut self.retry };
        let stack = Stack { inner: stack, layer: &mut self.total };
        let stack = Stack { inner: stack, layer: &mut self.observe };
        Stack { inner: stack, layer: &mut self.propagate }
    }

    #[inline(never)]
    fn poll_call<T>(&mut self, call: Call<T, E>, cx: Cx<E>) -> Signal<T> {
        Pin::new(&mut self.stack(call)).poll_op(cx)
    }

    #[inline(never)]
    fn stop_call<T>(&mut self, call: Call<T, E>, stop: Stopping) -> Option<E> {
        Pin::new(&mut self.stack(call)).stop(stop)
    }
}

impl<O, R: Rules<E>, C: Classifier<E>, E: Display> Layer<O> for PolicyLayers<R, C, E>
where
    O: Operator<Err = E, Shape = One>,
{
    type Err = E;
    type Shape = One;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<E>) -> Signal<O::Ok> {
        let this: &mut PolicyLayers<dyn Rules<E>, C, E> = self.get_mut();
        this.poll_call(inner, cx.reborrow())
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<E> {
        let this: &mut PolicyLayers<dyn Rules<E>, C, E> = self.get_mut();
        this.stop_call(inner, stop)
    }
}
