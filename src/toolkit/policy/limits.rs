//! A policy's attempt timeout with its limits on load. These are out of line, since most have none.

use std::pin::Pin;

use crate::engine::{Cx, Layer, One, Operator, Same, Signal, Stack, Stopping};
use crate::guard::{Bulkhead, Guard, RateLimiter};
use crate::ops::{Asking, Classified, Classifier, GuardState, TimeoutEach};

pub(super) type Call<'a, T, E> = Pin<&'a mut (dyn Operator<Ok = T, Err = E, Shape = One> + 'a)>;

pub(super) struct Limits {
    rate_limit: Option<WithState<RateLimiter>>,
    bulkhead: Option<WithState<Bulkhead>>,
}

type WithState<G> = (G, GuardState<<G as Guard<()>>::Admit, <G as Guard<()>>::Permit>);

impl Limits {
    pub(super) fn new(limiter: Option<RateLimiter>, bulkhead: Option<Bulkhead>) -> Option<Self> {
        (limiter.is_some() || bulkhead.is_some()).then(|| Self {
            rate_limit: limiter.map(|it| (it, GuardState::Idle)),
            bulkhead: bulkhead.map(|it| (it, GuardState::Idle)),
        })
    }

    #[inline(never)]
    fn poll<T, E>(
        &mut self,
        call: Call<T, E>,
        timeout: &mut TimeoutEach,
        classifier: impl Classifier<E> + Clone,
        cx: Cx<E>,
    ) -> Signal<T> {
        Pin::new(&mut self.stack(call, timeout, classifier)).poll_op(cx)
    }

    fn stack<T, E>(
        &mut self,
        call: Call<T, E>,
        timeout: &mut TimeoutEach,
        classifier: impl Classifier<E> + Clone,
    ) -> impl Operator<Ok = T, Err = E> + Unpin {
        let rate_limit = (self.rate_limit.as_mut())
            .map(|(limiter, state)| Asking { guard: &*limiter, state: Pin::new(state) });
        let bulkhead = self.bulkhead.as_mut().map(|(bulkhead, state)| Asking {
            guard: Classified { bulkhead: &*bulkhead, classifier },
            state: Pin::new(state),
        });
        let stack = Stack { inner: call, layer: timeout };
        Stack { inner: Stack { inner: stack, layer: rate_limit }, layer: bulkhead }
    }
}

pub(super) struct Limited<'a, C> {
    pub(super) timeout: &'a mut TimeoutEach,
    pub(super) limits: Option<&'a mut Limits>,
    pub(super) classifier: C,
}

impl<T, E, C: Classifier<E> + Clone + Unpin> Layer<Call<'_, T, E>> for Limited<'_, C> {
    type Values = Same;
    type Err = E;
    type Shape = One;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, call: Pin<&mut Call<T, E>>, mut cx: Cx<E>) -> Signal<T> {
        let Self { timeout, limits, classifier } = self.get_mut();
        let Some(limits) = limits else { return Pin::new(timeout).poll(call, cx) };
        limits.poll(call.get_mut().as_mut(), timeout, classifier.clone(), cx.reborrow())
    }

    fn stop(self: Pin<&mut Self>, call: Pin<&mut Call<T, E>>, stop: Stopping) -> Option<E> {
        let Self { timeout, limits, classifier } = self.get_mut();
        let Some(limits) = limits else { return Pin::new(timeout).stop(call, stop) };
        Pin::new(&mut limits.stack(call.get_mut().as_mut(), timeout, classifier.clone())).stop(stop)
    }
}
