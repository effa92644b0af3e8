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

mod builder;
mod debt;
mod keyed;
mod turns;

use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, sync::Arc, sync::Weak, task::Waker, time::Duration};

pub use builder::RetryBudgetBuilder;
use debt::Debt;
use keyed::Keyed;
use tokio::time::Instant;
use turns::Queue;
pub(crate) use turns::{Answered, Failed, Member, News, Place, Standing, Terms};

use crate::base::{AtomicU64, Counts, Mutex, Stopwatch, Window, lock, saturate};

/// Allows retries as a share of recent calls, plus a floor for times with few calls.
///
/// Within any one window, it allows chains `percent` of their calls plus `floor_per_second` for each
/// second of the window. The default is 20% of the last 10 seconds of calls plus 10 a second, so a
/// new budget has 100 retries. Clones share one allowance, and threads never overdraw it.
///
/// A [`Policy`](crate::Policy) has a budget of its own, and [uses one more
/// carefully](crate::Policy::budget).
#[doc(alias = "TpsBudget")]
#[derive(Clone)]
pub struct RetryBudget {
    shared: Arc<Shared>,
}

struct Shared {
    /// Whether a policy made it for itself. It then saves up no more than the reserve.
    is_own: bool,
    /// 1 while an answer to a policy's call would change nothing.
    is_settled: AtomicU64,
    /// Each [`Member`] holds a clone.
    members: Arc<()>,
    clock: Stopwatch,
    ledger: Mutex<Ledger>,
    keyed: Mutex<Keyed>,
    /// The budget that keeps this one for a key.
    owner: Weak<Shared>,
}

struct Ledger {
    settings: RetryBudgetBuilder,
    /// The floor over a whole window.
    reserve: u128,
    /// The calls that have earned retries, and the retries of chains.
    recent: Window,
    debt: Debt,
    queue: Queue,
}

impl Ledger {
    fn allowance(&self) -> u128 {
        let calls = u128::from(self.recent.total().calls);
        self.reserve + calls * u128::from(self.settings.percent) / 100
    }

    fn left(&self) -> u128 {
        let spent = u128::from(self.recent.total().failures) + u128::from(self.debt.retries());
        self.allowance().saturating_sub(spent)
    }
}

impl RetryBudget {
    /// Starts from the default settings.
    pub const fn builder() -> RetryBudgetBuilder {
        RetryBudgetBuilder { percent: 20, floor_per_second: 10, window: Duration::from_secs(10) }
    }

    /// It has 100 retries, like the default, but time gives a dead callee only 2 more a second.
    pub(crate) fn of_a_policy() -> Self {
        Self::new(Self::builder().floor_per_second(2).window(Duration::from_secs(50)), true)
    }

    fn new(settings: RetryBudgetBuilder, is_own: bool) -> Self {
        let (reserve, recent) = (settings.reserve(), Window::new(settings.window));
        let (debt, queue) = (Debt::default(), Queue::default());
        let ledger = Mutex::new(Ledger { settings, reserve, recent, debt, queue });
        let (is_settled, clock) = (AtomicU64::new(is_own.into()), Stopwatch::default());
        let (members, keyed, owner) = (Arc::default(), Mutex::new(Keyed::default()), Weak::new());
        let shared = Shared { is_own, is_settled, members, clock, ledger, keyed, owner };
        Self { shared: Arc::new(shared) }
    }

    /// Counts a call, which earns its share of a retry. Count first attempts only, whatever their outcome.
    #[doc(alias = "deposit")]
    pub fn record_call(&self) {
        self.with_ledger(|ledger, _| ledger.recent.add(Counts { calls: 1, failures: 0 }));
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
        self.with_ledger(|ledger, _| {
            let allowed = ledger.left() > 0;
            ledger.recent.add(Counts { calls: 0, failures: allowed.into() });
            allowed
        })
    }

    /// Undoes a `try_retry` of a moment ago, whose attempt has not started.
    pub(crate) fn cancel_retry(&self) {
        self.with_ledger(|ledger, _| ledger.recent.remove_failure());
    }

    /// How many retries could be spent right now.
    pub fn remaining(&self) -> u32 {
        saturate(self.with_ledger(|ledger, _| ledger.left()))
    }

    /// How many calls of policies are waiting for a retry.
    pub fn waiting(&self) -> u32 {
        saturate(self.with_ledger(|ledger, _| ledger.queue.len()))
    }

    /// Whether both are handles to one allowance.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    /// Changes the numbers for all clones. What has been spent stays spent, up to the whole of the
    /// new allowance.
    ///
    /// ```
    /// let budget = persevere::RetryBudget::default();
    /// assert!(budget.try_retry());
    ///
    /// budget.set_settings(persevere::RetryBudget::builder().floor_per_second(1));
    /// assert_eq!(budget.remaining(), 10 - 1);
    /// ```
    pub fn set_settings(&self, settings: RetryBudgetBuilder) {
        self.with_ledger(|ledger, shared| {
            ledger.recent.set_period(settings.window, shared.clock.read());
            (ledger.reserve, ledger.settings) = (settings.reserve(), settings);
            ledger.debt.limit_to(ledger.allowance(), ledger.settings.window);
        });
    }

    /// Owes at least what `old` does, with the budgets of its keys, as far as the allowance goes.
    pub(crate) fn take_over_debt(&self, old: &Self) {
        let mut owed = Debt::default();
        for budget in old.of_all_keys() {
            budget.with_ledger(|ledger, _| owed.add(&ledger.debt));
        }
        self.with_ledger(|ledger, _| {
            owed.limit_to(ledger.allowance(), ledger.settings.window);
            ledger.debt.raise_to(&owed);
        });
    }

    pub(crate) fn settings(&self) -> RetryBudgetBuilder {
        lock(&self.shared.ledger).settings.clone()
    }

    #[cfg(feature = "tower")]
    pub(crate) fn is_own(&self) -> bool {
        self.shared.is_own
    }

    /// Runs `action` on the ledger as it stands now. Whatever time or `action` frees goes to waiters.
    fn with_ledger<T>(&self, action: impl FnOnce(&mut Ledger, &Shared) -> T) -> T {
        let (shared, mut woken) = (&*self.shared, Vec::new());
        let mut ledger = lock(&shared.ledger);
        let (now, front) = (Instant::now(), ledger.queue.front());
        ledger.recent.slide_to(shared.clock.reading_at(now));
        let Ledger { debt, settings, .. } = &mut *ledger;
        debt.move_to(now, settings);
        ledger.serve(&mut woken);
        let result = action(&mut ledger, shared);
        ledger.serve(&mut woken);
        woken.extend(ledger.queue.promoted_since(front));
        if shared.is_own {
            shared.is_settled.store(ledger.debt.is_settled().into(), Relaxed);
        }
        drop(ledger);
        woken.into_iter().for_each(Waker::wake);
        result
    }
}

impl Default for RetryBudget {
    fn default() -> Self {
        Self::builder().build()
    }
}

impl fmt::Debug for RetryBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RetryBudgetBuilder { percent, floor_per_second, window } = &self.settings();
        f.debug_struct("RetryBudget")
            .field("percent", percent)
            .field("floor_per_second", floor_per_second)
            .field("window", window)
            .field("remaining", &self.remaining())
            .finish()
    }
}
