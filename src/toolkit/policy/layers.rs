//! The layers that a policy puts below a call.

use std::{fmt::Display, pin::Pin};

use super::{ObserverList, Policy, Waits};
use crate::{
    base::{Error, Span},
    breaker::Class,
    budget::RetryBudget,
    chain::{Chain, chain},
    engine::{
        ErrorSlot, FutureOp, Layer, Observers, One, Operator, PollState, Restart, Scope, Signal,
        Stack, Stop, StopOnDrop, inherit,
    },
    ops::{Breaker, GiveUpEarly, Observe, Retry, Rule, TimeoutEach, TimeoutTotal, Verdict},
};

/// The operator `O` under a policy, with filter `F` and classifier `C`.
pub(crate) type WithPolicy<O, F, C, E> = StopOnDrop<Stack<O, PolicyLayers<F, C, E>>>;

/// The layers side by side. They are stacked only for the length of a poll, and on a `dyn`
/// operator, so that call sites share their code and a large future is not moved for each layer.
pub struct PolicyLayers<F, C, E> {
    attempt_timeout: TimeoutEach,
    breaker: Option<Breaker<C>>,
    retry: Retry<Rule<F, Waits>, E, (Option<RetryBudget>, GiveUpEarly)>,
    total: TimeoutTotal,
    observe: Option<Observe<&'static str, ObserverList>>,
}

inherit!(PolicyLayers[F, C, E]: Restart);

type Call<'a, T, E> = Pin<&'a mut (dyn Operator<Ok = T, Err = E, Shape = One> + 'a)>;

impl<F: FnMut(&Error<E>) -> V, V: Into<Verdict>, C: FnMut(&E) -> Class, E: Display>
    PolicyLayers<F, C, E>
{
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn new(policy: &Policy, retries: u32, filter: F, classifier: C) -> Self {
        let Policy { attempt_timeout, total, schedule, breaker, budget, observers, .. } = policy;
        let rule = Rule::new(filter, Waits::new(retries, *total, schedule.clone()));
        Self {
            attempt_timeout: TimeoutEach::new(Span::limit(*attempt_timeout)),
            breaker: breaker.as_ref().map(|breaker| Breaker::new(breaker, classifier)),
            retry: Retry::new(rule, (budget.clone(), GiveUpEarly)),
            total: TimeoutTotal::new(Span::limit(policy.deadline())),
            // Each of the observers has a name of its own.
            observe: (!observers.is_empty()).then(|| Observe::new("", observers.clone())),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn wrap<O: FutureOp<T, E> + Restart, T>(
        self,
        mut inner: O,
    ) -> Chain<WithPolicy<O, F, C, E>, T, E> {
        inner.expect_restarts();
        chain!(StopOnDrop { inner: Stack { inner, layer: self }, stop: None })
    }

    #[inline]
    fn stack<T>(&mut self, call: Call<'_, T, E>) -> impl Operator<Ok = T, Err = E> + Unpin {
        let stack = Stack { inner: call, layer: &mut self.attempt_timeout };
        let stack = Stack { inner: stack, layer: &mut self.breaker };
        let stack = Stack { inner: stack, layer: &mut self.retry };
        let stack = Stack { inner: stack, layer: &mut self.total };
        Stack { inner: stack, layer: &mut self.observe }
    }

    #[inline(never)]
    fn poll_call<T>(
        &mut self,
        call: Call<'_, T, E>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<E>,
    ) -> Signal<T> {
        Pin::new(&mut self.stack(call)).poll_op(state, scope, error)
    }

    #[inline(never)]
    fn stop_call<T>(&mut self, call: Call<'_, T, E>, why: Stop, observers: Observers) -> Option<E> {
        Pin::new(&mut self.stack(call)).stop(why, observers)
    }
}

impl<O, F, V, C, E> Layer<O> for PolicyLayers<F, C, E>
where
    O: Operator<Err = E, Shape = One>,
    F: FnMut(&Error<E>) -> V,
    V: Into<Verdict>,
    C: FnMut(&E) -> Class,
    E: Display,
{
    type Err = E;
    type Shape = One;

    fn poll(
        self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<E>,
    ) -> Signal<O::Ok> {
        self.get_mut().poll_call(inner, state, scope, error)
    }

    fn stop(
        self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        why: Stop,
        observers: Observers,
    ) -> Option<E> {
        self.get_mut().stop_call(inner, why, observers)
    }
}
