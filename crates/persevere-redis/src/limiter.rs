//! The public limiter and its builder.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use persevere::guard::{Claim, Outcome, Quota, RateLimiterBuilder};
use persevere::{Cost, ErrorKind, Guard, Refusal};
use tokio::time::Instant;

use crate::admit::{Permit, admit};
use crate::connection::{Connection, Reconnecting};
use crate::keys::{Key, key_of};
use crate::lane::Mode;
use crate::shared::{By, Options, Shared};
use crate::time::{after, nanos};

/// A [`RateLimiter`](persevere::RateLimiter) whose quota is shared by all processes that use its
/// name on one server. Give it to a chain's or a policy's `guard`, or use it on its own.
///
/// Make one in each process, and clone it: clones share a queue, and count as one process.
///
/// - Within a process, callers are served in order of arrival. Processes take turns, so one with a
///   large cost is not starved.
/// - A slot is spent at most 25 ms before its attempt starts. A caller that is dropped before
///   that spends nothing, and one that is dropped after it gives back what can still be used.
/// - A call that has its slot and then waits for another guard counts from its start. If the
///   server's answer is over 25 ms old by then, one trip checks the slot, and that check holds for
///   25 ms plus up to four times what it took. After a pause or a whole period, or if the server
///   has been lost or has returned, the call goes back to its place in this process's queue.
/// - A caller whose task is not polled when its slot comes can still use that slot for 250 ms, or
///   for `timeout` if that is longer, without a check.
/// - A waiter that comes up to 25 ms late for its turn does not delay those behind it.
/// - A waiter is not told when another process gives something back. It starts when it was to.
///   Unless costs are estimates, new callers are also refused until the time last heard.
/// - A wait must leave as much time before the deadline as attempts have lately taken, up to half
///   of the caller's time.
/// - Above a `hedge`, an extra attempt waits for one trip, and is left out if no slot is free then.
/// - Processes with different settings for one name, as during a deployment, each apply their own
///   to the same debt. Together they never pass the highest rate and burst among them.
/// - Each process can start one call as an outage begins. The server is then tried in the background
///   about once a second.
///
/// # Round trips
///
/// A process has one trip under way at a time, and all who come meanwhile share the next.
///
/// | A call that | Trips |
/// |---|---|
/// | Starts at once, or waits behind others of its process | At most one |
/// | Is the first in its process to wait | One just before it starts, which is how it learns of a pause. One more before that, if the process does not know the wait yet or others have lengthened it. |
/// | Has its slot, and then waits for another guard | One more when it is woken, if the server's answer is over 25 ms old |
/// | Is certain to be refused, as when the quota is known to be spent | None. Where costs are estimates it takes one, since another process may have settled. |
/// | Settles another cost than its estimate, or brings a demanded wait | One more, in the background |
#[derive(Clone)]
pub struct SharedRateLimiter {
    shared: Arc<Shared>,
    /// `None` if each call brings its own.
    key: Option<Key>,
}

/// The options of a [`SharedRateLimiter`], from its [`builder`](SharedRateLimiter::builder).
#[must_use = "call `build` to make the rate limiter"]
pub struct SharedRateLimiterBuilder {
    connection: Box<dyn Connection>,
    quota: Quota,
    options: Options,
    is_by_key: bool,
}

impl SharedRateLimiterBuilder {
    /// Gives each key a quota of its own, as [`RateLimiters`](persevere::RateLimiters) does. By
    /// default all calls share one, whatever their keys.
    pub fn by_key(self) -> Self {
        Self { is_by_key: true, ..self }
    }

    /// Limits each call to the server. One that takes longer starts an outage. The default is 250 ms.
    /// The connection's own limit also applies, which redis sets to 500 ms by default.
    ///
    /// # Panics
    /// If `limit` is zero.
    #[track_caller]
    pub fn timeout(mut self, limit: Duration) -> Self {
        assert!(!limit.is_zero(), "`timeout` must be more than zero");
        self.options.timeout = limit;
        self
    }

    /// In an outage, divides the rate among at least `count` processes. The default is 10. If the
    /// server had seen more in the minute before, it is divided among those.
    ///
    /// # Panics
    /// If `count` is zero.
    #[track_caller]
    pub fn processes(mut self, count: u32) -> Self {
        assert!(count > 0, "`processes` must be at least 1");
        self.options.processes = count;
        self
    }

    /// In an outage, refuses every call, with a `retry_after` of a second.
    pub fn refuse_when_down(mut self) -> Self {
        self.options.refuses_when_down = true;
        self
    }

    /// Makes the rate limiter. It does not call the server yet.
    ///
    /// # Panics
    /// Outside a tokio runtime. The limiter's tasks run on the one that it is made in.
    #[must_use]
    #[track_caller]
    pub fn build(self) -> SharedRateLimiter {
        let shared = Arc::new(Shared::new(self.connection, self.options, self.quota));
        SharedRateLimiter { shared, key: (!self.is_by_key).then_some(None) }
    }
}

impl SharedRateLimiter {
    /// One quota with these `settings`, for all who use this `name`. The name also stands in its
    /// refusals, in place of one in the settings.
    ///
    /// # Panics
    /// If `name` is empty or longer than 256 bytes, or outside a tokio runtime.
    #[track_caller]
    pub fn new(connection: impl Reconnecting, name: &str, settings: RateLimiterBuilder) -> Self {
        Self::builder(connection, name, settings).build()
    }

    /// As [`new`](Self::new), with options for keys and outages.
    ///
    /// # Panics
    /// If `name` is empty or longer than 256 bytes.
    #[track_caller]
    pub fn builder(
        connection: impl Reconnecting,
        name: &str,
        settings: RateLimiterBuilder,
    ) -> SharedRateLimiterBuilder {
        assert!((1..=256).contains(&name.len()), "`name` must have from 1 to 256 bytes");
        SharedRateLimiterBuilder {
            connection: Box::new(connection),
            quota: settings.quota(),
            options: Options {
                name: name.to_owned(),
                timeout: Duration::from_millis(250),
                processes: 10,
                refuses_when_down: false,
            },
            is_by_key: false,
        }
    }

    /// The limiter for calls with this `key`. Without [`by_key`](SharedRateLimiterBuilder::by_key),
    /// that is the same for all.
    #[must_use]
    pub fn get(&self, key: &str) -> Self {
        Self { shared: self.shared.clone(), key: Some(self.key_for(key)) }
    }

    /// Waits for a slot.
    ///
    /// # Errors
    /// As soon as it is known that the wait would be longer than `max_wait`. The refusal's
    /// `retry_after` has the least that it would be.
    ///
    /// # Cancel safety
    /// Dropping the future gives up its place.
    pub async fn acquire(&self) -> Result<(), Refusal> {
        self.acquire_many(1).await
    }

    /// Waits until `cost` fits.
    ///
    /// # Errors
    /// As for [`acquire`](Self::acquire), and at once if the cost can never fit.
    pub async fn acquire_many(&self, cost: impl Into<Cost>) -> Result<(), Refusal> {
        self.take(Claim::new(None).with_cost(cost)).await
    }

    /// Takes a slot, and waits only for the server's answer.
    ///
    /// # Errors
    /// If none is free.
    pub async fn try_acquire(&self) -> Result<(), Refusal> {
        self.try_acquire_many(1).await
    }

    /// Takes `cost`, and waits only for the server's answer.
    ///
    /// # Errors
    /// If it does not fit now.
    pub async fn try_acquire_many(&self, cost: impl Into<Cost>) -> Result<(), Refusal> {
        self.take(Claim::new(None).with_cost(cost).at_once()).await
    }

    /// Starts nothing for `wait`, or for `max_pause` if that is less, and then resumes at the rate.
    ///
    /// This process stops at once, and tells the server in the background. From 25 ms after that,
    /// no process admits a call. Chains and policies call this when a service demands a wait.
    pub fn pause(&self, wait: Duration) {
        _ = self.shared.update(self.key_for(""), By::Other, |lane, terms| {
            let wait = nanos(wait.min(terms.rules.quota.max_pause));
            (wait > 0).then(|| lane.pause(after(terms.now, 1, wait))).ok_or(())
        });
    }

    /// Changes this process's settings, for all clones and keys. What is spent stays spent.
    pub fn set_settings(&self, settings: RateLimiterBuilder) {
        self.shared.set_quota(settings.quota());
    }

    /// False during an outage: from a call to the server that failed until one that succeeds.
    pub fn is_shared(&self) -> bool {
        matches!(self.shared.lock().mode, Mode::Server)
    }

    fn key_for(&self, key: &str) -> Key {
        self.key.unwrap_or_else(|| key_of(key))
    }

    async fn take(&self, claim: Claim) -> Result<(), Refusal> {
        admit(self.shared.clone(), self.key_for(""), claim).await.map(drop)
    }
}

impl<E> Guard<E> for SharedRateLimiter {
    type Permit = Permit;
    type Admit = Pin<Box<dyn Future<Output = Result<Permit, Refusal>> + Send>>;

    fn admit(&self, deadline: Option<Instant>) -> Self::Admit {
        Guard::<E>::admit_claim(self, &Claim::new(deadline))
    }

    fn admit_claim(&self, claim: &Claim) -> Self::Admit {
        Box::pin(admit(self.shared.clone(), self.key_for(claim.key()), claim.clone()))
    }

    fn finish(&self, permit: Permit, outcome: Outcome<'_, E>) {
        match outcome {
            Outcome::Succeeded => permit.finish(&self.shared, false),
            Outcome::Interrupted(ErrorKind::TotalTimeout) => permit.finish(&self.shared, true),
            _ => {}
        }
    }

    fn give_back(&self, permit: Permit, _: Outcome<'_, E>) {
        permit.give_back(&self.shared);
    }

    fn renew(&self, permit: &mut Permit) -> bool {
        permit.renew(&self.shared)
    }

    fn pause(&self, key: &str, wait: Duration) {
        self.get(key).pause(wait);
    }

    fn is_remote(&self) -> bool {
        true
    }
}

/// Leaves out the connection, whose own text may have a password.
impl fmt::Debug for SharedRateLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quota = self.shared.lock().rules.quota.clone();
        f.debug_struct("SharedRateLimiter")
            .field("quota", &quota)
            .field("options", &self.shared.options)
            .field("is_shared", &self.is_shared())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for SharedRateLimiterBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedRateLimiterBuilder")
            .field("quota", &self.quota)
            .field("options", &self.options)
            .field("is_by_key", &self.is_by_key)
            .finish_non_exhaustive()
    }
}
