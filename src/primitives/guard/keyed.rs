//! Rate limiters and bulkheads by key.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::Instant;

use super::{Bulkhead, Claim, Guard, RateLimiter};
use crate::base::{Outcome, Refusal};
use crate::registry::{Member, Registry};

/// A rate limiter for each tenant or other key, made on first use. Clones share one registry.
///
/// When it is full, a new key takes the place of the one that has spent least. Keys that have come
/// more than once are spared while they fill at most half of it. A limiter that is in use, or whose
/// handle you keep, always stays, even if that takes the registry past its limit.
///
/// No quota is refilled by being forgotten. If the registry has had to drop a key that had spent
/// something, new keys start as if they had spent as much, until time has paid that back.
///
/// This is what one more new key met, once a second for 130 s of paused time, in a registry of
/// 1,000 keys with `burst(60)` on 60 a minute. In every row, a regular key still had all 60.
///
/// | New keys a minute | Each tries to spend | New keys that had to wait | Longest wait |
/// |---|---|---|---|
/// | 10,000 | 1 | None, and the last had 51 of its 60 | None |
/// | 60,000 | 1 | 55% | 1 s |
/// | 120,000 | 1 | 78% | 31 s |
/// | 900 | 60 | None | None |
/// | 1,200 | 60 | 62% | 11 s |
/// | 10,000 | 60 | 95% | 54 s |
///
/// ```
/// use persevere::{RateLimiter, RateLimiters};
/// use std::time::Duration;
///
/// let tenants = RateLimiters::<String>::new(RateLimiter::builder(1, Duration::from_secs(60)));
///
/// assert!(tenants.get("north").try_acquire().is_ok());
/// assert!(tenants.get("north").try_acquire().is_err());
/// assert!(tenants.get("south").try_acquire().is_ok());
/// ```
#[doc(alias("keyed", "PartitionedRateLimiter"))]
pub type RateLimiters<K> = Registry<K, RateLimiter>;

/// A bulkhead for each tenant or other key, made on first use. Clones share one registry.
///
/// When it is full, a new key takes the place of an idle one. A bulkhead that has permits out, or
/// whose handle you keep, always stays, even if that takes the registry past its limit.
///
/// ```
/// use persevere::{Bulkhead, Bulkheads};
///
/// let tenants = Bulkheads::<String>::new(Bulkhead::builder(1));
///
/// let _running = tenants.get("north").try_acquire().unwrap();
/// assert!(tenants.get("north").try_acquire().is_err());
/// assert!(tenants.get("south").try_acquire().is_ok());
/// ```
pub type Bulkheads<K> = Registry<K, Bulkhead>;

/// How many limits in use one eviction skips before the registry grows instead.
const MAX_SKIPPED: usize = 64;

/// What a registry needs of a limit. It keeps one more, the template, which new ones come from.
pub trait Limit: Clone {
    type Builder: Clone + Debug;

    const PLURAL: &str;

    fn build(settings: Self::Builder) -> Self;

    fn builder(&self) -> Self::Builder;

    /// Takes the settings of `other`.
    fn follow(&self, other: &Self);

    /// The limit for a new key.
    fn offspring(&self) -> Self;

    /// Keeps what must outlast a limit that the registry forgets.
    fn take_over(&self, _forgotten: &Self) {}

    /// The lowest is forgotten first.
    fn rank(&self) -> u64 {
        0
    }

    fn handles(&self) -> usize;

    /// Set once its key has come for a second time.
    fn is_regular(&self) -> &AtomicBool;
}

/// The limits of a registry, by the rank that each had when it was last looked at.
#[derive(Debug)]
pub struct Ranking<K, L> {
    visitors: BTreeMap<(u64, u64), (K, L)>,
    regulars: BTreeMap<(u64, u64), (K, L)>,
    /// Keeps equal ranks in order of arrival.
    pushed: u64,
}

impl<K, L> Default for Ranking<K, L> {
    fn default() -> Self {
        Self { visitors: BTreeMap::new(), regulars: BTreeMap::new(), pushed: 0 }
    }
}

impl<K, L: Limit> Ranking<K, L> {
    fn push(&mut self, rank: u64, key: K, limit: L) {
        let is_regular = limit.is_regular().load(Relaxed);
        let queue = if is_regular { &mut self.regulars } else { &mut self.visitors };
        self.pushed += 1;
        queue.insert((rank, self.pushed), (key, limit));
    }

    /// Each limit is ranked again only for having been used, so the work is constant on average.
    fn evict(&mut self) -> Option<(K, L)> {
        let mut in_use = Vec::new();
        let evicted = loop {
            let (visitor, regular) = (self.visitors.keys().next(), self.regulars.keys().next());
            let is_spared = self.regulars.len() <= self.visitors.len() + in_use.len();
            let takes_regular = visitor.is_none() || (!is_spared && regular < visitor);
            let queue = if takes_regular { &mut self.regulars } else { &mut self.visitors };
            let Some(((rank, _), (key, limit))) = queue.pop_first() else { break None };
            // The registry itself has two handles.
            if limit.handles() > 2 {
                let last = queue.last_key_value().map_or(rank, |(&(last, _), _)| last);
                in_use.push((last, key, limit));
                if in_use.len() == MAX_SKIPPED {
                    break None;
                }
            } else if limit.rank() > rank || limit.is_regular().load(Relaxed) != takes_regular {
                self.push(limit.rank(), key, limit);
            } else {
                break Some((key, limit));
            }
        };
        in_use.into_iter().for_each(|(rank, key, limit)| self.push(rank, key, limit));
        evicted
    }
}

impl<L: Limit> Member for L {
    type Settings = L::Builder;
    type Template = L;
    type Entry<K> = L;
    type Order<K> = Ranking<K, L>;

    const PLURAL: &str = L::PLURAL;

    fn template(settings: L::Builder) -> L {
        L::build(settings)
    }

    fn settings_of(template: &L) -> L::Builder {
        template.builder()
    }

    fn change(template: &mut L, new: &mut L) {
        template.follow(new);
    }

    fn conform(&self, template: &L) {
        self.follow(template);
    }

    fn add<K>(order: &mut Ranking<K, L>, template: &L, key: K, _: &dyn Display) -> L {
        let limit = template.offspring();
        order.push(limit.rank(), key, limit.clone());
        limit
    }

    fn evict<K: Clone>(order: &mut Ranking<K, L>, template: &L) -> Option<K> {
        let (key, limit) = order.evict()?;
        template.take_over(&limit);
        Some(key)
    }

    #[inline]
    fn of<K>(entry: &L) -> &L {
        entry
    }

    #[inline]
    fn note_use<K>(entry: &L) {
        // Reading first keeps the cache line shared between threads.
        if !entry.is_regular().load(Relaxed) {
            entry.is_regular().store(true, Relaxed);
        }
    }
}

/// Asks the limit of the call's [key](crate::Chain::limit_key).
impl<L: Limit + Guard<E, Admit: Unpin> + Unpin, E> Guard<E> for Registry<String, L> {
    type Permit = (L, L::Permit);
    type Admit = AdmitByKey<L, L::Admit>;

    fn admit(&self, deadline: Option<Instant>) -> Self::Admit {
        self.admit_claim(&Claim::new(deadline))
    }

    fn admit_claim(&self, claim: &Claim) -> Self::Admit {
        let limit = self.get(claim.key());
        AdmitByKey { admit: limit.admit_claim(claim), limit: Some(limit) }
    }

    fn finish(&self, (limit, permit): Self::Permit, outcome: Outcome<'_, E>) {
        limit.finish(permit, outcome);
    }

    fn give_back(&self, (limit, permit): Self::Permit, outcome: Outcome<'_, E>) {
        limit.give_back(permit, outcome);
    }

    fn renew(&self, (limit, permit): &mut Self::Permit) -> bool {
        limit.renew(permit)
    }

    fn pause(&self, key: &str, wait: Duration) {
        self.get(key).pause(key, wait);
    }
}

/// The wait for the limit of one key.
pub struct AdmitByKey<L, A> {
    limit: Option<L>,
    admit: A,
}

impl<L: Unpin, A: Future<Output = Result<P, Refusal>> + Unpin, P> Future for AdmitByKey<L, A> {
    type Output = Result<(L, P), Refusal>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let polled = Pin::new(&mut self.admit).poll(cx);
        polled.map_ok(|permit| (self.limit.take().expect("it has one answer"), permit))
    }
}

impl<L, A> Debug for AdmitByKey<L, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AdmitByKey").finish_non_exhaustive()
    }
}
