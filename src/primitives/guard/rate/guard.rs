//! Rate limiters as guards, alone and together.

use std::slice;
use std::time::Duration;

use tokio::time::Instant;

use super::{Admit, RateLimiter, Slot};
use crate::base::Outcome;
use crate::guard::{Claim, Guard};

macro_rules! guard {
    ($(#[$doc:meta])* [$($generics:tt)*] $limiters:ty, $as_slice:expr, $admit:expr) => {
        $(#[$doc])*
        impl<E, $($generics)*> Guard<E> for $limiters {
            type Permit = Slot;
            type Admit = Admit;

            #[inline]
            fn admit(&self, deadline: Option<Instant>) -> Admit {
                $admit(self, &Claim::new(deadline))
            }

            #[inline]
            fn admit_claim(&self, claim: &Claim) -> Admit {
                $admit(self, claim)
            }

            #[inline]
            fn finish(&self, slot: Slot, outcome: Outcome<'_, E>) {
                slot.finish($as_slice(self), outcome);
            }

            fn give_back(&self, slot: Slot, _: Outcome<'_, E>) {
                slot.give_back($as_slice(self));
            }

            fn renew(&self, slot: &mut Slot) -> bool {
                slot.renew($as_slice(self))
            }

            fn pause(&self, _: &str, wait: Duration) {
                <[RateLimiter]>::iter($as_slice(self)).for_each(|it| RateLimiter::pause(it, wait));
            }
        }
    };
}

guard!([] RateLimiter, slice::from_ref, Admit::to_one);
guard!(
    /// Several quotas as one guard. An attempt starts at an instant at which all admit it, and
    /// spends none of them otherwise. Put a tenant's own quota before one that tenants share.
    [const N: usize] [RateLimiter; N], Self::as_slice, Admit::to_all
);
guard!(
    /// As for an array.
    [] [RateLimiter], std::convert::identity, Admit::to_all
);
