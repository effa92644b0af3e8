//! The budgets that a policy's own keeps for the keys of its calls.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use super::RetryBudget;
use crate::base::lock;

/// Fewer keys than this are not worth a search for idle ones.
const FEW_KEYS: usize = 64;

#[derive(Default)]
pub(super) struct Keyed {
    /// By the key's hash, which is secret, so that a key's size costs nothing.
    budgets: HashMap<u64, RetryBudget>,
    sweep_at: usize,
}

impl RetryBudget {
    /// The budget for `key`. One that the user has given is the same for all.
    pub(crate) fn for_key(&self, key: &str) -> Self {
        if let Some(shared) = self.shared.owner.upgrade() {
            return Self { shared }.for_key(key);
        }
        if !self.shared.is_own || key.is_empty() {
            return self.clone();
        }
        let Keyed { budgets, sweep_at } = &mut *lock(&self.shared.keyed);
        let hash = budgets.hasher().hash_one(key);
        if budgets.len() >= *sweep_at && !budgets.contains_key(&hash) {
            budgets.retain(|_, budget| !budget.is_as_new());
            *sweep_at = (budgets.len() * 2).max(FEW_KEYS);
            budgets.shrink_to(*sweep_at);
        }
        let new = || {
            let mut budget = Self::of_a_policy();
            Arc::get_mut(&mut budget.shared).expect("it is new").owner =
                Arc::downgrade(&self.shared);
            budget
        };
        budgets.entry(hash).or_insert_with(new).clone()
    }

    /// This budget, and those that it keeps for keys.
    pub(super) fn of_all_keys(&self) -> Vec<Self> {
        lock(&self.shared.keyed).budgets.values().chain([self]).cloned().collect()
    }

    /// Whether nobody else holds it, and a new one could take its place.
    fn is_as_new(&self) -> bool {
        Arc::strong_count(&self.shared) == 1
            && self.with_ledger(|ledger, _| ledger.debt.is_settled())
    }
}
