use std::time::Duration;

use super::RetryBudget;
use crate::base::Span;

/// The settings of a [`RetryBudget`], from [`RetryBudget::builder`].
///
/// ```
/// # use std::time::Duration;
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// let budget =
///     persevere::RetryBudget::builder().percent(10).floor_per_second(1).window(secs(5)).build();
/// assert_eq!(budget.remaining(), 5);
///
/// for _ in 0..20 {
///     budget.record_call();
/// }
/// assert_eq!(budget.remaining(), 5 + 2);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "call `build` to make the budget"]
pub struct RetryBudgetBuilder {
    pub(crate) percent: u32,
    pub(crate) floor_per_second: u32,
    pub(crate) window: Duration,
}

impl RetryBudgetBuilder {
    /// The retries earned by every hundred calls. The default is 20; it may be 0, or over 100.
    pub const fn percent(mut self, percent: u32) -> Self {
        self.percent = percent;
        self
    }

    /// The retries allowed however few calls there are. The default is 10; it may be 0.
    ///
    /// A whole window's worth, rounded up, can be spent at once.
    pub const fn floor_per_second(mut self, retries: u32) -> Self {
        self.floor_per_second = retries;
        self
    }

    /// How long calls and retries are remembered. The default is 10 seconds.
    ///
    /// The window slides in steps of a twentieth, so they may be forgotten up to 5% early.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let budget = persevere::RetryBudget::builder().floor_per_second(1).window(secs(1)).build();
    /// assert!(budget.try_retry() && !budget.try_retry());
    ///
    /// tokio::time::sleep(secs(1)).await;
    /// assert!(budget.try_retry());
    /// # }
    /// ```
    pub const fn window(mut self, window: Duration) -> Self {
        self.window = window;
        self
    }

    /// Makes a budget with its whole floor unspent.
    #[must_use]
    pub fn build(self) -> RetryBudget {
        RetryBudget::new(self, false)
    }

    /// The floor over a whole window.
    pub(super) fn reserve(&self) -> u128 {
        let window = u128::from(Span::of(self.window).nanos());
        (window * u128::from(self.floor_per_second)).div_ceil(Duration::from_secs(1).as_nanos())
    }
}

impl Default for RetryBudgetBuilder {
    fn default() -> Self {
        RetryBudget::builder()
    }
}
