//! The calls that a breaker has admitted and that still wait in a queue above it.

use std::collections::BTreeMap;
use std::mem;
use std::num::NonZeroU64;
use std::task::Waker;

/// They are woken when the circuit changes, so that none is sent on an outdated admission.
#[derive(Default)]
pub(super) struct Waiting {
    wakers: BTreeMap<NonZeroU64, Waker>,
    joined: u64,
}

// Each gives back the wakers that it takes out, to be dropped or woken outside the circuit's lock.
impl Waiting {
    pub(super) fn set(&mut self, place: &mut Option<NonZeroU64>, waker: Waker) -> Option<Waker> {
        let place = place.get_or_insert_with(|| {
            self.joined += 1;
            NonZeroU64::MIN.saturating_add(self.joined)
        });
        self.wakers.insert(*place, waker)
    }

    pub(super) fn remove(&mut self, place: NonZeroU64) -> Option<Waker> {
        self.wakers.remove(&place)
    }

    pub(super) fn take_all(&mut self) -> impl Iterator<Item = Waker> + use<> {
        mem::take(&mut self.wakers).into_values()
    }
}
