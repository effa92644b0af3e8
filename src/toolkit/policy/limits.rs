//! A policy's limits on load.

use std::pin::Pin;

use tokio::time::Instant;

use super::layers::{Action, Call, below};
use crate::engine::Shape;
use crate::guard::{AdmitToBoth, Bulkhead, BulkheadPermit, Guard, Outcome, RateLimiter};
use crate::ops::{Asking, Classified, Classifier, GuardState};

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

    pub(super) fn with_stack<T, E, S: Shape>(
        &mut self,
        call: Call<T, E, S>,
        classifier: impl Classifier<E> + Clone,
        action: Action<T, E, S>,
    ) {
        match self {
            Self::Rate(limiter, state) => ask(&*limiter, state, call, action),
            Self::Bulkhead(bulkhead, state) => {
                ask(Classified { bulkhead: &*bulkhead, classifier }, state, call, action);
            }
            Self::Both(limiter, bulkhead, state) => {
                ask(Both(limiter, Classified { bulkhead, classifier }), state, call, action);
            }
        }
    }
}

/// Puts `guard` below `call`.
pub(super) fn ask<G: Guard<E, Admit: Unpin>, T, E, S: Shape>(
    guard: G,
    state: &mut GuardState<G::Admit, G::Permit>,
    call: Call<T, E, S>,
    action: Action<T, E, S>,
) {
    below!(call, Some(Asking { guard, state: Pin::new(state) }));
    action(call);
}
