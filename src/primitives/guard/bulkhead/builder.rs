use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::Bulkhead;
use super::rules::Rules;
use crate::base::{InvalidSetting, assert_valid, invalid, one_line};

/// The settings of a [`Bulkhead`], from [`Bulkhead::builder`].
///
/// ```
/// # use std::time::Duration;
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let bulkhead = persevere::Bulkhead::builder(1).name("db").max_wait(secs(2)).build();
/// let _busy = bulkhead.acquire().await.unwrap();
///
/// let refusal = bulkhead.acquire().await.unwrap_err();
/// assert_eq!(refusal.to_string(), "bulkhead 'db' refused the call: no permit came within 2s");
/// # }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use = "call `build` to make the bulkhead"]
pub struct BulkheadBuilder {
    pub(crate) limit: u32,
    /// The least and the greatest limit, if it adapts.
    pub(crate) bounds: Option<(u32, u32)>,
    pub(crate) max_queue: u32,
    pub(crate) max_wait: Option<Duration>,
    pub(crate) name: Arc<str>,
}

impl BulkheadBuilder {
    #[track_caller]
    pub(super) fn new(limit: u32) -> Self {
        Self { limit, bounds: None, max_queue: u32::MAX, max_wait: None, name: Arc::default() }
            .checked()
    }

    /// Refuses a caller who finds this many waiting already. With zero, nobody waits.
    ///
    /// By default the queue has no bound.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let bulkhead = persevere::Bulkhead::builder(1).max_queue(1).build();
    /// let call = || defer(|| tokio::time::sleep(secs(1))).bulkhead(&bulkhead);
    ///
    /// let (runs, waits, refused) = tokio::join!(call(), call(), call());
    /// assert!(runs.is_ok() && waits.is_ok() && refused.unwrap_err().is_rejected());
    /// # }
    /// ```
    #[doc(alias("QueueLimit", "LoadShed", "load_shed"))]
    pub fn max_queue(self, callers: u32) -> Self {
        Self { max_queue: callers, ..self }
    }

    /// Refuses a caller who has waited this long. With zero, nobody waits.
    ///
    /// By default a caller waits for as long as its deadline leaves it time to finish. If this wait
    /// ends before the deadline, the bulkhead does not try to foresee it and refuse on arrival.
    pub fn max_wait(self, wait: Duration) -> Self {
        Self { max_wait: Some(wait).filter(|&wait| wait < Duration::MAX), ..self }
    }

    /// Lets the bulkhead find its limit by itself, within `bounds`. It starts from the builder's.
    ///
    /// The limit grows while it is in use, unless that only makes calls slower. It shrinks when
    /// more than a tenth of the attempts time out or fail, unless that does not help. Use
    /// [`classify`](crate::Chain::classify) to say which errors are no sign of overload.
    ///
    /// ```
    /// use persevere::Bulkhead;
    ///
    /// let search = Bulkhead::builder(20).adaptive(2..=500).build();
    /// assert_eq!(search.limit(), 20);
    /// ```
    ///
    /// # How the limit moves
    ///
    /// A *loss* is an attempt that fails or times out. Every error counts, unless `.classify(..)`
    /// directly below `.bulkhead(..)` says otherwise. Policies and HTTP calls use their breaker's
    /// classifier. Without a chain, return each permit with `success()` or `overloaded()`. An
    /// attempt says nothing if it is dropped, or if a total ends it sooner than the service usually
    /// answers or after the queue took over a fifth of its time. Nor does a *stray hang*: a timeout
    /// that later attempts overtook, and that took over 1.6 times as long as answers lately have.
    ///
    /// The limit changes after each *round*, which is as many attempts as are running, and at
    /// least 20. The first row that matches applies:
    ///
    /// | In the round | The limit |
    /// |---|---|
    /// | Over a tenth of the attempts are losses. | Falls at once by 10%, and in further such rounds by 20%, 40% and 50% |
    /// | At most half of the limit is in use. | Stays |
    /// | Growth has mostly made calls slower. | Goes back to 10% below where it helped. If calls get no quicker, the growth goes on. |
    /// | Anything else | Rises. It doubles at first; after a fall it rises by 2%, and by more in each round. |
    ///
    /// After a deep fall, the limit doubles in shorter rounds up to half of where it was. If a fall
    /// has not halved the share of losses, and either it goes on at half the limit or 15% are
    /// still lost, the bulkhead takes them as usual for this service, goes back, and counts only
    /// those beyond them. It does the same with errors that still mix with answers at the lowest
    /// limit. A fall starts only on errors beyond their recent share, too, as long as that is at
    /// most 20 percentage points above the usual one.
    ///
    /// # Weak points
    ///
    /// These were seen in simulations. `ARCHITECTURE.md` has a survey of 200 workloads, with its command.
    ///
    /// - Clients do not see each other. If there are more of them than the service has workers, and
    ///   deadlines are tight, they can get far less done than with a fixed limit.
    /// - It needs some rounds to grow. When 200 calls a second suddenly take 800 ms in place of 50,
    ///   with a total of 1 s, many fail for up to 6 s. `cargo test --test limits rises_for_good` runs that.
    /// - Errors that have nothing to do with the load look like overload until a fall has failed to
    ///   cure them. After a cold start, a healthy service with many errors can be held back, and in
    ///   rare runs almost shut out.
    /// - The reverse happens too: a server's refusals can be taken as usual, and the server then has
    ///   to refuse most requests itself.
    /// - Hangs still look like overload if answers come close to the timeout, or if so many
    ///   attempts hang that none overtakes them. That too can almost shut out a healthy service.
    /// - A service that ignores its excess requests and answers the others quickly looks healthy,
    ///   so the excess times out there and is not refused here.
    /// - With a loose deadline, the limit can stay at several times what the service needs, and
    ///   calls then wait there.
    /// - Very uneven calls can hide that a queue is growing, so that the limit overshoots. In the
    ///   survey's worst case, one call in ten takes 250 times as long as the others.
    /// - Quick answers from a cache hide a server's queue, so an overload can be missed.
    ///
    /// # Panics
    /// If `bounds` begin at zero, or do not hold the limit to start from.
    #[doc(alias = "aimd")]
    #[track_caller]
    pub fn adaptive(self, bounds: RangeInclusive<u32>) -> Self {
        Self { bounds: Some(bounds.into_inner()), ..self }.checked()
    }

    /// Names the bulkhead in its refusals. The text is kept on one line, and cut to 256 bytes.
    pub fn name(self, name: impl Display) -> Self {
        Self { name: one_line(&name), ..self }
    }

    /// Makes the bulkhead. It needs no runtime.
    #[must_use]
    pub fn build(self) -> Bulkhead {
        Bulkhead::with_rules(Arc::new(Rules::new(self)))
    }

    pub(super) fn highest_limit(&self) -> u32 {
        self.bounds.map_or(self.limit, |(_, max)| max)
    }

    /// The longest that a caller waits.
    pub(crate) fn longest_wait(&self) -> Duration {
        if self.max_queue == 0 { Duration::ZERO } else { self.max_wait.unwrap_or(Duration::MAX) }
    }

    pub(crate) fn validate(&self) -> Result<(), InvalidSetting> {
        let limit = self.limit;
        match self.bounds.unwrap_or((limit, limit)) {
            _ if limit == 0 => invalid!(limit, "must be at least 1"),
            (min_limit @ 0, _) => invalid!(min_limit, "must be at least 1"),
            (min_limit, _) if min_limit > limit => invalid!(min_limit, "must not be above `limit`"),
            (_, max_limit) if max_limit < limit => invalid!(max_limit, "must not be below `limit`"),
            _ => Ok(()),
        }
    }

    #[track_caller]
    fn checked(self) -> Self {
        assert_valid(self.validate());
        self
    }
}
