//! A policy's limits on load.

use std::pin::Pin;

use super::layers::{Action, Call, below};
use crate::engine::Shape;
use crate::guard::{Bulkhead, Guard, RateLimiter};
use crate::ops::{Asking, Classified, Classifier, GuardState};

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

    pub(super) fn with_stack<T, E, S: Shape>(
        &mut self,
        call: Call<T, E, S>,
        classifier: impl Classifier<E> + Clone,
        action: Action<T, E, S>,
    ) {
        let rate_limit = (self.rate_limit.as_mut())
            .map(|(limiter, state)| Asking { guard: &*limiter, state: Pin::new(state) });
        let bulkhead = self.bulkhead.as_mut().map(|(bulkhead, state)| Asking {
            guard: Classified { bulkhead: &*bulkhead, classifier },
            state: Pin::new(state),
        });
        below!(call, rate_limit);
        below!(call, bulkhead);
        action(call);
    }
}
