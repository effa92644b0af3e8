//! What a call takes from a quota.

use std::sync::{Arc, Mutex, MutexGuard};
use std::{fmt, mem};

use crate::base::lock;

/// How much of a quota each attempt of a call takes, such as its tokens. The default is 1.
///
/// Wherever a cost is asked for, a `u32` will do. If the true cost is known only afterwards, give
/// an [`estimate`](Self::estimate) and [`settle`](Self::settle) it:
///
/// ```
/// # use {persevere::prelude::*, std::time::Duration};
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use persevere::{Cost, RateLimiter};
///
/// let tokens = RateLimiter::builder(1000, Duration::from_secs(60)).burst(1000).build();
/// let cost = Cost::estimate(800);
///
/// let used = defer(|| async { 300 }).rate_limit(&tokens).cost(&cost).await.unwrap();
/// cost.settle(used);
/// assert!(tokens.try_acquire_many(700).is_ok());
/// # }
/// ```
#[doc(alias("weight", "tokens"))]
#[derive(Clone)]
pub struct Cost {
    amount: u32,
    /// `None` if the amount is final.
    charges: Option<Arc<Mutex<Charges>>>,
}

#[derive(Default)]
struct Charges {
    open: Vec<Box<dyn FnOnce(u32) + Send>>,
    /// Whether their attempt has ended, so that the next charge is a retry's.
    have_ended: bool,
}

impl Cost {
    pub(super) const ONE: Self = Self { amount: 1, charges: None };

    /// A cost that can be [settled](Self::settle), through any of its clones. Make one for each call.
    pub fn estimate(amount: u32) -> Self {
        Self { amount, charges: Some(Arc::default()) }
    }

    /// What an attempt is charged when it is admitted.
    #[inline]
    pub fn amount(&self) -> u32 {
        self.amount
    }

    /// Replaces the estimate with the `actual` cost, during the call or after it.
    ///
    /// What was charged too much goes back to the quota. What was charged too little is taken now,
    /// even if that overdraws the quota, and later calls wait for it.
    ///
    /// It settles the latest attempt and its hedges, once. Earlier attempts, and a call that is
    /// never settled, stay charged with the estimate.
    pub fn settle(&self, actual: u32) {
        let open = self.charges().map(|mut charges| mem::take(&mut charges.open));
        open.into_iter().flatten().for_each(|settle| settle(actual));
    }

    /// For a [`Guard`](super::Guard) that has just charged this cost: `correct` is called with the
    /// actual cost if that attempt is settled, and is otherwise dropped.
    pub fn on_settle(&self, correct: impl FnOnce(u32) + Send + 'static) {
        let Some(mut charges) = self.charges() else { return };
        let earlier = charges.have_ended.then(|| mem::take(&mut *charges));
        charges.open.push(Box::new(correct));
        // Their destructors are a guard's code, so the lock goes first.
        drop((charges, earlier));
    }

    /// Whether it was made by [`estimate`](Self::estimate), and so may be settled.
    #[inline]
    pub fn is_estimate(&self) -> bool {
        self.charges.is_some()
    }

    pub(crate) fn end_attempt(&self) {
        if let Some(mut charges) = self.charges() {
            charges.have_ended = true;
        }
    }

    fn charges(&self) -> Option<MutexGuard<'_, Charges>> {
        self.charges.as_deref().map(lock)
    }
}

impl Default for Cost {
    #[inline]
    fn default() -> Self {
        Self::ONE
    }
}

impl From<u32> for Cost {
    #[inline]
    fn from(amount: u32) -> Self {
        Self { amount, charges: None }
    }
}

impl From<&Cost> for Cost {
    fn from(cost: &Cost) -> Self {
        cost.clone()
    }
}

impl fmt::Debug for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cost")
            .field("amount", &self.amount)
            .field("is_estimate", &self.is_estimate())
            .finish()
    }
}
