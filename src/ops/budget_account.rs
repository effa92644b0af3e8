use std::pin::Pin;

use crate::budget::RetryBudget;
use crate::engine::{Cx, Forkable};

/// A retry's or a hedge's part in a shared budget.
#[derive(Clone)]
pub struct BudgetAccount {
    pub(super) budget: RetryBudget,
    /// The round whose call has been counted. It outlives a restart, which is the same call.
    counted: Option<u32>,
}

impl BudgetAccount {
    #[inline]
    pub(crate) fn new(budget: RetryBudget) -> Self {
        Self { budget, counted: None }
    }

    /// Counts the call once, unless a layer below has the same budget.
    pub(super) fn record_call<E>(&mut self, cx: &Cx<E>) {
        if self.counted.replace(cx.round) != Some(cx.round)
            && !cx.budgets.iter().any(|below| below.is_same(&self.budget))
        {
            self.budget.record_call();
        }
    }
}

impl Forkable for Option<BudgetAccount> {
    fn fork(self: Pin<&mut Self>) -> Self {
        (*self).clone()
    }
}
