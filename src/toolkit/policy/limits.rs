//! A policy's attempt timeout with its limits on load. These are out of line, since most have none.

use std::pin::Pin;

use tokio::time::Instant;

use crate::engine::{Cx, Layer, One, Operator, Same, Signal, Stack, Stopping};
use crate::guard::{AdmitToBoth, Bulkhead, BulkheadPermit, Guard, Outcome, RateLimiter};
use crate::ops::{Asking, Classified, Classifier, GuardState, TimeoutEach};

pub(super) type Call<'a, T, E> = Pin<&'a mut (dyn Operator<Ok = T, Err = E, Shape = One> + 'a)>;

pub(super) enum Limits {
    Rate(RateLimiter, StateOf<RateLimiter>),
    Bulkhead(Bulkhead, StateOf<Bulkhead>),
    Both(RateLimiter, Bulkhead, GuardState<AdmitToBoth, (Slot, BulkheadPermit)>),
}

type StateOf<G> = GuardState<<G as Guard<()>>::Admit, <G as Guard<()>>::Permit>;
type Slot = <RateLimiter as Guard<()>>::Permit;

struct Both<'a, C>(&'a RateLimiter, Classified<&'a Bulkhead, C>);

impl<C: Classifier<E> + Clone, E> Guard<E> for Both<'_, C> {
    type Permit = (Slot, BulkheadPermit);
    type Admit = AdmitToBoth;

    fn admit(&self, deadline: Option<Instant>) -> AdmitToBoth {
        AdmitToBoth::new(self.0, self.1.bulkhead, deadline)
    }

    fn finish(&self, (slot, permit): Self::Permit, outcome: Outcome<'_, E>) {
        self.0.finish(slot, outcome);
        self.1.finish(permit, outcome);
    }
}

impl Limits {
    pub(super) fn new(limiter: Option<RateLimiter>, bulkhead: Option<Bulkhead>) -> Option<Self> {
        Some(match (limiter, bulkhead) {
            (None, None) => return None,
            (Some(limiter), None) => Self::Rate(limiter, GuardState::Idle),
            (None, Some(bulkhead)) => Self::Bulkhead(bulkhead, GuardState::Idle),
            (Some(limiter), Some(bulkhead)) => Self::Both(limiter, bulkhead, GuardState::Idle),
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
        let (mut rate, mut permits, mut both) = (None, None, None);
        match self {
            Self::Rate(limiter, state) => {
                rate = Some(Asking { guard: &*limiter, state: Pin::new(state) });
            }
            Self::Bulkhead(bulkhead, state) => {
                let guard = Classified { bulkhead: &*bulkhead, classifier };
                permits = Some(Asking { guard, state: Pin::new(state) });
            }
            Self::Both(limiter, bulkhead, state) => {
                let guard = Both(limiter, Classified { bulkhead, classifier });
                both = Some(Asking { guard, state: Pin::new(state) });
            }
        }
        let stack = Stack { inner: Stack { inner: call, layer: timeout }, layer: rate };
        Stack { inner: Stack { inner: stack, layer: permits }, layer: both }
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
