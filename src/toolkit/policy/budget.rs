//! Which retry budget a policy's calls use.

use std::sync::OnceLock;

use crate::budget::RetryBudget;

pub(crate) enum Budget {
    /// Made by the first call or clone, since a `const fn` cannot allocate.
    Lazy(OnceLock<RetryBudget>),
    Own(RetryBudget),
    Given(RetryBudget),
    Off,
}

impl Budget {
    #[inline]
    pub(crate) fn get(&self) -> Option<&RetryBudget> {
        match self {
            Self::Lazy(own) => Some(own.get_or_init(RetryBudget::of_a_policy)),
            Self::Own(budget) | Self::Given(budget) => Some(budget),
            Self::Off => None,
        }
    }

    #[inline]
    pub(crate) fn given(&self) -> Option<&RetryBudget> {
        if let Self::Given(budget) = self { Some(budget) } else { None }
    }

    /// What takes this one's place in a reload, with its debt.
    pub(super) fn reloaded(&self, new: &Self, is_read: bool) -> Self {
        let next = match (self, new) {
            (Self::Lazy(_) | Self::Own(_), Self::Lazy(_) | Self::Own(_)) => return self.clone(),
            (Self::Given(ours), Self::Given(theirs)) => {
                ours.set_settings(theirs.settings());
                return self.clone();
            }
            (_, Self::Off) => Self::Off,
            (_, Self::Lazy(_) | Self::Own(_)) => Self::Own(RetryBudget::of_a_policy()),
            (_, Self::Given(theirs)) if is_read => Self::Given(theirs.settings().build()),
            (_, Self::Given(theirs)) => Self::Given(theirs.clone()),
        };
        if let (Some(old), Some(next)) = (self.get(), next.get()) {
            next.take_over_debt(old);
        }
        next
    }
}

impl Clone for Budget {
    fn clone(&self) -> Self {
        match self {
            Self::Lazy(own) => Self::Own(own.get_or_init(RetryBudget::of_a_policy).clone()),
            Self::Own(own) => Self::Own(own.clone()),
            Self::Given(budget) => Self::Given(budget.clone()),
            Self::Off => Self::Off,
        }
    }
}
