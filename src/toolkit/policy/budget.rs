//! Which retry budget a policy's calls use.

use std::sync::OnceLock;

use crate::budget::RetryBudget;

pub(crate) enum Budget {
    /// Made by the first call or clone, since a `const fn` cannot allocate.
    Own(OnceLock<RetryBudget>),
    Given(RetryBudget),
    Off,
}

impl Budget {
    #[inline]
    pub(crate) fn get(&self) -> Option<&RetryBudget> {
        match self {
            Self::Own(own) => Some(own.get_or_init(RetryBudget::of_a_policy)),
            _ => self.given(),
        }
    }

    #[inline]
    pub(crate) fn given(&self) -> Option<&RetryBudget> {
        if let Self::Given(budget) = self { Some(budget) } else { None }
    }
}

impl Clone for Budget {
    fn clone(&self) -> Self {
        match self {
            Self::Own(own) => Self::Own(own.get_or_init(RetryBudget::of_a_policy).clone().into()),
            Self::Given(budget) => Self::Given(budget.clone()),
            Self::Off => Self::Off,
        }
    }
}
