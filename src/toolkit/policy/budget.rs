//! Which retry budget a policy's calls use.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Mutex, OnceLock};

use crate::base::lock;
use crate::budget::RetryBudget;

/// Fewer keys than this are not worth a search for idle ones.
const FEW_KEYS: usize = 64;

pub(crate) enum Budget {
    /// Made by the first call or clone, since a `const fn` cannot allocate.
    Own(OnceLock<Own>),
    Given(RetryBudget),
    Off,
}

#[derive(Clone)]
pub(crate) struct Own {
    budget: RetryBudget,
    keyed: Arc<Mutex<Keyed>>,
}

#[derive(Default)]
struct Keyed {
    /// By the key's hash, which is secret, so that a key's size costs nothing.
    budgets: HashMap<u64, RetryBudget>,
    sweep_at: usize,
}

impl Default for Own {
    fn default() -> Self {
        Self { budget: RetryBudget::of_a_policy(), keyed: Arc::default() }
    }
}

impl Budget {
    #[inline]
    pub(crate) fn get(&self) -> Option<&RetryBudget> {
        match self {
            Self::Own(own) => Some(&own.get_or_init(Own::default).budget),
            Self::Given(budget) => Some(budget),
            Self::Off => None,
        }
    }

    pub(crate) fn given(&self) -> Option<&RetryBudget> {
        if let Self::Given(budget) = self { Some(budget) } else { None }
    }

    pub(super) fn select(&mut self, key: impl Hash) {
        let Self::Own(own) = self else { return };
        own.get_or_init(Own::default);
        if let Some(Own { budget, keyed }) = own.get_mut() {
            *budget = lock(keyed).get(key);
        }
    }
}

impl Keyed {
    fn get(&mut self, key: impl Hash) -> RetryBudget {
        let hash = self.budgets.hasher().hash_one(key);
        if self.budgets.len() >= self.sweep_at && !self.budgets.contains_key(&hash) {
            self.budgets.retain(|_, budget| !budget.is_as_new());
            self.sweep_at = (self.budgets.len() * 2).max(FEW_KEYS);
            self.budgets.shrink_to(self.sweep_at);
        }
        self.budgets.entry(hash).or_insert_with(RetryBudget::of_a_policy).clone()
    }
}

impl Clone for Budget {
    fn clone(&self) -> Self {
        match self {
            Self::Own(own) => Self::Own(own.get_or_init(Own::default).clone().into()),
            Self::Given(budget) => Self::Given(budget.clone()),
            Self::Off => Self::Off,
        }
    }
}
