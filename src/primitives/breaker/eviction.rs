//! Choosing which breaker a full registry forgets, in logarithmic time on average.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use super::{CircuitBreaker, handle::RegistryShared};

/// How long a circuit may wait for a probe before its key counts as gone. Without this, dead keys
/// would fill the registry for good, since only a call can close a circuit.
const ABANDONED_AFTER: Duration = Duration::from_secs(60 * 60);

/// How many breakers in use one eviction skips before it takes one anyway.
const MAX_SKIPPED: usize = 64;

#[allow(missing_debug_implementations, reason = "users can neither name nor hold it")]
pub struct Entry<K> {
    pub(super) key: K,
    pub(super) breaker: CircuitBreaker,
    /// Looked up since eviction last skipped it.
    referenced: AtomicBool,
    /// Its key in the queue that it is in. It changes only under the registry's lock.
    place: AtomicU64,
}

impl<K> Entry<K> {
    pub(super) fn new(key: K, breaker: CircuitBreaker) -> Self {
        Self { key, breaker, referenced: AtomicBool::new(false), place: AtomicU64::new(0) }
    }

    pub(super) fn note_use(&self) {
        // Reading first keeps the cache line shared between threads.
        if !self.referenced.load(Ordering::Relaxed) {
            self.referenced.store(true, Ordering::Relaxed);
        }
    }

    fn take_second_chance(&self) -> bool {
        self.referenced.swap(false, Ordering::Relaxed) || self.breaker.is_shared()
    }
}

/// Every entry is in one of two queues, by its state when it was last looked at.
#[allow(missing_debug_implementations, reason = "users can neither name nor hold it")]
pub struct Queues<K> {
    pub(super) shared: Arc<RegistryShared>,
    closed: BTreeMap<u64, Arc<Entry<K>>>,
    tripped: BTreeMap<u64, Arc<Entry<K>>>,
    last_place: u64,
}

impl<K> Default for Queues<K> {
    fn default() -> Self {
        let (closed, tripped) = Default::default();
        Self { shared: Arc::default(), closed, tripped, last_place: 0 }
    }
}

impl<K> Queues<K> {
    pub(super) fn push(&mut self, entry: Arc<Entry<K>>) {
        let queue = if entry.breaker.is_closed() { &mut self.closed } else { &mut self.tripped };
        self.last_place += 1;
        entry.place.store(self.last_place, Ordering::Relaxed);
        queue.insert(self.last_place, entry);
    }

    pub(super) fn remove(&mut self, entry: &Entry<K>) {
        for queue in [&mut self.closed, &mut self.tripped] {
            queue.remove(&entry.place.load(Ordering::Relaxed));
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Entry<K>>> {
        self.tripped.values().chain(self.closed.values())
    }

    pub(super) fn evict(&mut self) -> Option<Arc<Entry<K>>> {
        self.review_one_tripped()
            .or_else(|| self.evict_closed())
            .or_else(|| {
                if self.shared.any_recovered.swap(false, Ordering::AcqRel) {
                    std::mem::take(&mut self.tripped)
                        .into_values()
                        .for_each(|entry| self.push(entry));
                }
                self.evict_closed()
            })
            .or_else(|| self.tripped.pop_first().map(|(_, entry)| entry))
    }

    /// Evicts the next tripped entry if it is abandoned, and otherwise queues it again.
    fn review_one_tripped(&mut self) -> Option<Arc<Entry<K>>> {
        let (_, entry) = self.tripped.pop_first()?;
        if entry.breaker.unprobed_for() >= ABANDONED_AFTER && !entry.take_second_chance() {
            return Some(entry);
        }
        self.push(entry);
        None
    }

    fn evict_closed(&mut self) -> Option<Arc<Entry<K>>> {
        let mut skipped = 0;
        while let Some((_, entry)) = self.closed.pop_first() {
            if !entry.breaker.is_closed() {
                self.push(entry);
            } else if skipped < MAX_SKIPPED && entry.take_second_chance() {
                skipped += 1;
                self.push(entry);
            } else {
                return Some(entry);
            }
        }
        None
    }
}
