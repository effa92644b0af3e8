//! A shared allowance of retries, so that an outage is not made worse by the retries it causes.
//!
//! A schedule limits the retries of one call. When every call fails, three retries each still
//! make four times the load. A [`RetryBudget`] limits the retries of all calls together.
//!
//! ```
//! # use persevere::{prelude::*, schedule::*};
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let budget = persevere::RetryBudget::builder().percent(20).floor_per_second(0).build();
//! let mut attempts = 0;
//!
//! for _ in 0..100 {
//!     let call =
//!         defer(|| async { Err::<(), _>(503) }).retry_when(|_| true, immediate().retries(3));
//!     attempts += call.budget(&budget).await.unwrap_err().attempts();
//! }
//! assert_eq!(attempts, 120); // and not 400
//! # }
//! ```

use std::{fmt, sync::Arc, time::Duration};

use crate::base::{Counts, Mutex, Span, Stopwatch, Window, lock, saturate};

/// Allows retries as a share of recent calls, plus a floor for times with few calls.
///
/// Within any one window, it allows `percent` of the calls plus `floor_per_second` for each second
/// of the window. The default is 20% of the last 10 seconds of calls plus 10 a second, so a new
/// budget has 100 retries. Clones share one allowance, and threads never overdraw it.
///
/// ```
/// use persevere::RetryBudget;
///
/// let budget = RetryBudget::builder().percent(20).floor_per_second(0).build();
/// for _ in 0..5 {
///     budget.record_call();
/// }
/// assert!(budget.try_retry());
/// assert!(!budget.try_retry());
/// ```
#[doc(alias = "TpsBudget")]
#[derive(Clone)]
pub struct RetryBudget {
    shared: Arc<Shared>,
}

struct Shared {
    settings: RetryBudgetBuilder,
    /// The floor over a whole window.
    reserve: u128,
    clock: Stopwatch,
    recent: Mutex<Window>,
}

impl RetryBudget {
    /// Starts from the default settings.
    pub const fn builder() -> RetryBudgetBuilder {
        RetryBudgetBuilder { percent: 20, floor_per_second: 10, window: Duration::from_secs(10) }
    }

    /// Counts a call, which earns its share of a retry. Count first attempts only, whatever their outcome.
    ///
    /// ```
    /// let budget = persevere::RetryBudget::builder().percent(50).floor_per_second(0).build();
    /// budget.record_call();
    /// assert_eq!(budget.remaining(), 0);
    /// budget.record_call();
    /// assert_eq!(budget.remaining(), 1);
    /// ```
    #[doc(alias = "deposit")]
    pub fn record_call(&self) {
        self.with_window(|window| window.add(Counts { calls: 1, failures: 0 }));
    }

    /// Spends one retry, or returns `false` if none is left.
    ///
    /// ```
    /// # fn send() -> Result<(), u16> { Err(503) }
    /// // A retry loop of your own, on a service that is down.
    /// let budget = persevere::RetryBudget::default();
    /// let mut retries = 0;
    ///
    /// budget.record_call();
    /// while send().is_err() && retries < 3 && budget.try_retry() {
    ///     retries += 1;
    /// }
    /// assert_eq!(budget.remaining(), 100 - 3);
    /// ```
    #[doc(alias = "withdraw")]
    #[must_use = "retry only if this is true"]
    pub fn try_retry(&self) -> bool {
        self.with_window(|window| {
            let allowed = self.left(window) > 0;
            window.add(Counts { calls: 0, failures: allowed.into() });
            allowed
        })
    }

    /// How many retries could be spent right now.
    pub fn remaining(&self) -> u32 {
        saturate(self.with_window(|window| self.left(window)))
    }

    /// Whether both are handles to one allowance.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    pub(crate) fn settings(&self) -> &RetryBudgetBuilder {
        &self.shared.settings
    }

    fn with_window<T>(&self, action: impl FnOnce(&mut Window) -> T) -> T {
        let now = self.shared.clock.read();
        let mut window = lock(&self.shared.recent);
        window.slide_to(now);
        action(&mut window)
    }

    fn left(&self, window: &Window) -> u128 {
        let Counts { calls, failures: retries } = window.total();
        let earned = u128::from(calls) * u128::from(self.shared.settings.percent) / 100;
        (self.shared.reserve + earned).saturating_sub(retries.into())
    }
}

impl Default for RetryBudget {
    fn default() -> Self {
        Self::builder().build()
    }
}

impl fmt::Debug for RetryBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RetryBudgetBuilder { percent, floor_per_second, window } = &self.shared.settings;
        f.debug_struct("RetryBudget")
            .field("percent", percent)
            .field("floor_per_second", floor_per_second)
            .field("window", window)
            .field("remaining", &self.remaining())
            .finish()
    }
}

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
    ///
    /// ```
    /// let budget = persevere::RetryBudget::builder().percent(200).floor_per_second(0).build();
    /// budget.record_call();
    /// assert_eq!(budget.remaining(), 2);
    /// ```
    pub const fn percent(mut self, percent: u32) -> Self {
        self.percent = percent;
        self
    }

    /// The retries allowed however few calls there are. The default is 10; it may be 0.
    ///
    /// A whole window's worth, rounded up, can be spent at once.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// let budget = persevere::RetryBudget::builder().floor_per_second(3).window(secs(10)).build();
    /// assert_eq!(budget.remaining(), 30);
    /// ```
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
        let window = u128::from(Span::of(self.window).nanos());
        let reserve = (window * u128::from(self.floor_per_second))
            .div_ceil(Duration::from_secs(1).as_nanos());
        let recent = Mutex::new(Window::new(self.window));
        let shared = Shared { settings: self, reserve, clock: Stopwatch::default(), recent };
        RetryBudget { shared: Arc::new(shared) }
    }
}

impl Default for RetryBudgetBuilder {
    fn default() -> Self {
        RetryBudget::builder()
    }
}
