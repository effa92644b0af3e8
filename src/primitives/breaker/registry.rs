//! One breaker for each key.

use std::{
    borrow::Borrow,
    collections::HashMap,
    fmt,
    hash::Hash,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use super::{
    BreakerEvent, CircuitBreaker, CircuitBreakerBuilder, Snapshot,
    eviction::{Entry, Queues},
    handle::RegistryShared,
    listener::Listener,
};
use crate::base::{one_line, saturate};

/// A breaker for each host, tenant or other key, made on first use. Clones share one registry.
///
/// It holds a bounded number of keys. When it is full, a new key takes the place of a closed
/// breaker that has not been used lately. An open or half-open one goes only if none is closed, or
/// if it has waited an hour for a probe and nobody is asking for it.
///
/// ```
/// use persevere::breaker::{CircuitBreaker, CircuitBreakers, State, Trip};
///
/// let hosts = CircuitBreakers::<String>::new(CircuitBreaker::builder(Trip::consecutive(1)));
/// hosts.get("a.example.org").try_acquire()?.failure("read timed out");
///
/// assert_eq!(hosts.get("a.example.org").state(), State::Open);
/// assert_eq!(hosts.get("b.example.org").state(), State::Closed);
/// for (host, snapshot) in hosts.list() {
///     println!("{host}: {} after {} failures", snapshot.state(), snapshot.failures());
/// }
/// # Ok::<(), persevere::Refusal>(())
/// ```
#[doc(alias = "registry")]
pub struct CircuitBreakers<K> {
    shared: Arc<Shared<K>>,
}

struct Shared<K> {
    limit: u32,
    registry: Arc<RegistryShared>,
    table: RwLock<Table<K>>,
}

struct Table<K> {
    settings: CircuitBreakerBuilder,
    by_key: HashMap<K, Arc<Entry<K>>>,
    queues: Queues<K>,
}

impl<K> CircuitBreakers<K> {
    /// Makes a registry of at most 10,000 keys.
    pub fn new(settings: CircuitBreakerBuilder) -> Self {
        Self::with_limit(settings, 10_000)
    }

    /// Makes a registry of at most `limit` keys. Memory is taken as keys arrive.
    ///
    /// # Panics
    /// If `limit` is 0.
    #[track_caller]
    pub fn with_limit(settings: CircuitBreakerBuilder, limit: u32) -> Self {
        assert!(limit > 0, "`limit` must be at least 1");
        let table = RwLock::new(Table { settings, by_key: HashMap::new(), queues: Queues::new() });
        Self { shared: Arc::new(Shared { limit, registry: Arc::default(), table }) }
    }

    /// The settings that the next new breaker takes.
    pub(crate) fn settings(&self) -> CircuitBreakerBuilder {
        self.read().settings.clone()
    }

    /// Replaces the settings for new breakers, and [changes those](CircuitBreaker::set_settings) of
    /// the present ones. Open circuits stay open.
    ///
    /// ```
    /// use persevere::breaker::{CircuitBreaker, CircuitBreakers, State, Trip};
    ///
    /// let hosts = CircuitBreakers::<String>::new(CircuitBreaker::builder(Trip::consecutive(5)));
    /// hosts.get("old").try_acquire()?.success();
    /// hosts.set_settings(CircuitBreaker::builder(Trip::consecutive(1)));
    ///
    /// for host in ["old", "new"] {
    ///     hosts.get(host).try_acquire()?.failure("connection refused");
    /// }
    /// assert_eq!(
    ///     (hosts.get("old").state(), hosts.get("new").state()),
    ///     (State::Open, State::Open)
    /// );
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_settings(&self, settings: CircuitBreakerBuilder) {
        let mut table = self.write();
        table.queues.iter().for_each(|entry| entry.breaker.set_settings(settings.clone()));
        let _previous = std::mem::replace(&mut table.settings, settings);
        // Before `_previous` is dropped, since it owns listeners.
        drop(table);
    }

    /// Adds a listener to every breaker, present and future, whatever the settings become. The
    /// name in each [`BreakerEvent`] is the key's text.
    pub fn add_listener(&self, listener: impl Fn(&BreakerEvent<'_>) + Send + Sync + 'static) {
        self.shared.registry.listeners.add(Listener::new(listener));
    }

    fn read(&self) -> RwLockReadGuard<'_, Table<K>> {
        self.shared.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Table<K>> {
        self.shared.table.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<K: Hash + Eq + Clone> CircuitBreakers<K> {
    /// The breaker for `key`, made now if there is none. A `&str` finds a `String` without allocating.
    ///
    /// Ask for each call rather than keeping the handle: after a [`reset`](Self::reset) or an
    /// eviction it still works, but is no longer the key's breaker.
    pub fn get<Q>(&self, key: &Q) -> CircuitBreaker
    where
        K: Borrow<Q>,
        Q: Hash + Eq + fmt::Display + ToOwned<Owned = K> + ?Sized,
    {
        let found = self.read().by_key.get(key).map(|entry| entry.look_up());
        found.unwrap_or_else(|| self.insert(key.to_owned(), one_line(&key)))
    }

    fn insert(&self, key: K, name: Arc<str>) -> CircuitBreaker {
        let Shared { limit, registry, .. } = &*self.shared;
        let mut table = self.write();
        if let Some(entry) = table.by_key.get(&key) {
            return entry.look_up();
        }
        let is_full = saturate(table.by_key.len()) >= *limit;
        let evicted = if is_full { table.queues.evict(&registry.any_recovered) } else { None };
        if let Some(evicted) = &evicted {
            table.by_key.remove(&evicted.key);
        }
        let settings = CircuitBreakerBuilder { name, ..table.settings.clone() };
        let breaker = CircuitBreaker::new(settings, Some(Arc::clone(registry)));
        let entry = Arc::new(Entry::new(key.clone(), breaker.clone()));
        table.by_key.insert(key, Arc::clone(&entry));
        table.queues.push(entry);
        // Before `evicted` is dropped, since it may own listeners.
        drop(table);
        breaker
    }

    /// Forgets the breaker for `key`, so that the next call finds a closed one with the current
    /// settings. Says whether there was one.
    ///
    /// The forgotten breaker is closed too, so listeners are notified and nobody who holds it is still rejected.
    pub fn reset<Q>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let mut table = self.write();
        let Some(entry) = table.by_key.remove(key) else { return false };
        table.queues.remove(&entry);
        drop(table);
        entry.breaker.reset();
        true
    }

    /// Every key with a snapshot of its breaker, in no particular order.
    pub fn list(&self) -> Vec<(K, Snapshot)> {
        // A snapshot may call listeners, so the lock is released first.
        let entries: Vec<_> = self.read().queues.iter().cloned().collect();
        entries.iter().map(|entry| (entry.key.clone(), entry.breaker.snapshot())).collect()
    }
}

impl<K> Clone for CircuitBreakers<K> {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared) }
    }
}

impl<K> fmt::Debug for CircuitBreakers<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = self.read();
        let (settings, len) = (table.settings.clone(), table.by_key.len());
        drop(table);
        f.debug_struct("CircuitBreakers")
            .field("settings", &settings)
            .field("limit", &self.shared.limit)
            .field("len", &len)
            .finish_non_exhaustive()
    }
}
