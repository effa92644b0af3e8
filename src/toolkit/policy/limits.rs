//! A policy's limits on load.

use std::cell::RefCell;
use std::pin::Pin;
use std::time::Duration;

use tokio::time::Instant;

use super::Shared;
use super::layers::{Action, Call, below};
use super::share::Share;
use crate::engine::Shape;
use crate::guard::{
    AdmitToBoth, Bulkhead, BulkheadPermit, Claim, Guard, Outcome, RateLimiter, Slot,
};
use crate::ops::{Asking, Classified, Classifier, GuardState};

type Permit = (Slot, Option<BulkheadPermit>);

/// What a call holds of the limits that are asked together.
pub(super) type State = GuardState<AdmitToBoth, Permit>;

/// The limits that are asked together. They are looked up at each use, since a hook can change the key.
#[derive(Clone)]
struct Limits<'a, 'b, C> {
    shared: &'a Shared,
    share: &'a RefCell<Share<'b>>,
    /// The key's bulkhead is asked first and alone if the policy has a shared one too.
    is_key_bulkhead: bool,
    classifier: C,
}

impl<C> Limits<'_, '_, C> {
    fn with<R>(&self, act: impl FnOnce(&[RateLimiter], Option<&Bulkhead>) -> R) -> R {
        let share = self.share.borrow();
        match self.is_key_bulkhead {
            true => act(&[], share.bulkhead()),
            false => {
                act(share.limiters(self.shared), self.shared.bulkhead.as_ref().or(share.bulkhead()))
            }
        }
    }
}

impl<C: Classifier<E> + Clone, E> Guard<E> for Limits<'_, '_, C> {
    type Permit = Permit;
    type Admit = AdmitToBoth;

    fn admit(&self, deadline: Option<Instant>) -> AdmitToBoth {
        Guard::<E>::admit_claim(self, &Claim::new(deadline))
    }

    fn admit_claim(&self, claim: &Claim) -> AdmitToBoth {
        let claim = self.share.borrow().claim(claim);
        self.with(|limiters, bulkhead| AdmitToBoth::new(limiters, bulkhead, &claim))
    }

    fn finish(&self, (slot, permit): Permit, outcome: Outcome<'_, E>) {
        self.with(|limiters, bulkhead| {
            slot.finish(limiters, outcome);
            if let Some((bulkhead, permit)) = bulkhead.zip(permit) {
                Classified { bulkhead, classifier: self.classifier.clone() }
                    .finish(permit, outcome);
            }
        });
    }

    fn renew(&self, (slot, _): &mut Permit) -> bool {
        self.with(|limiters, _| slot.renew(limiters))
    }

    fn give_back(&self, (slot, _permit): Permit, _: Outcome<'_, E>) {
        self.with(|limiters, _| slot.give_back(limiters));
    }

    fn pause(&self, _: &str, wait: Duration) {
        self.with(|limiters, _| limiters.iter().for_each(|limiter| limiter.pause(wait)));
    }
}

/// Puts the policy's limits below `call`. `of_key` is there if it has two bulkheads.
pub(super) fn with_stack<T, E, S: Shape>(
    shared: &Shared,
    share: &RefCell<Share>,
    (state, of_key): (&mut State, Option<&mut State>),
    classifier: impl Classifier<E> + Clone,
    call: Call<T, E, S>,
    action: Action<T, E, S>,
) {
    let limits = Limits { shared, share, is_key_bulkhead: false, classifier };
    let of_key = of_key.map(|state| Asking {
        guard: Limits { is_key_bulkhead: true, ..limits.clone() },
        state: Pin::new(state),
    });
    below!(call, shared.has_limits().then(|| Asking { guard: limits, state: Pin::new(state) }));
    below!(call, of_key);
    action(call);
}
