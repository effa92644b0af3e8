//! Sets of a policy's settings, to tell where each has come from.

use std::ops::{BitAnd, BitOr, Sub};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Parts(u32);

impl Parts {
    pub(crate) const NONE: Self = Self(0);
    pub(super) const TOTAL: Self = Self(1);
    pub(super) const ATTEMPT_TIMEOUT: Self = Self(1 << 1);
    pub(super) const IDLE_TIMEOUT: Self = Self(1 << 2);
    pub(super) const FIRST_ITEM_TIMEOUT: Self = Self(1 << 3);
    pub(super) const SCHEDULE: Self = Self(1 << 4);
    pub(super) const RETRIES: Self = Self(1 << 5);
    pub(super) const PROPAGATION: Self = Self(1 << 6);
    pub(super) const BUDGET: Self = Self(1 << 7);

    /// The parts from here on, which are those in a `Shared`.
    pub(super) const SHARED: Self = Self(u32::MAX << 8);
    /// All that a file cannot hold, and a reload therefore leaves alone.
    pub(super) const CODE: Self = Self(1 << 8);
    pub(super) const BREAKER: Self = Self(1 << 9);
    pub(super) const BREAKERS: Self = Self(1 << 10);
    pub(super) const BULKHEAD: Self = Self(1 << 11);
    pub(super) const RATE_LIMIT: Self = Self(1 << 12);
    pub(super) const BULKHEADS: Self = Self(1 << 13);
    pub(super) const RATE_LIMITS: Self = Self(1 << 14);

    pub(crate) const ALL: Self = Self(u32::MAX);

    /// The fields of a file that hold a guard.
    pub(super) const GUARDS: [(&str, Self); 6] = [
        ("breaker", Self::BREAKER),
        ("breakers", Self::BREAKERS),
        ("bulkhead", Self::BULKHEAD),
        ("bulkheads", Self::BULKHEADS),
        ("rate_limit", Self::RATE_LIMIT),
        ("rate_limits", Self::RATE_LIMITS),
    ];

    /// What a text states, if it has any field: the guards and the total that it names, and all the rest.
    #[cfg(feature = "serde")]
    pub(crate) fn stated_by(has_field: impl Fn(&str) -> bool) -> Self {
        let named = Self::GUARDS.into_iter().chain([("total", Self::TOTAL)]);
        let left_out = named.filter(|(field, _)| !has_field(field));
        left_out.fold(Self::ALL - Self::CODE, |stated, (_, part)| stated - part)
    }

    #[inline]
    pub(super) fn has(self, any_of: Self) -> bool {
        self.0 & any_of.0 != 0
    }
}

impl BitOr for Parts {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Parts {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Parts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
