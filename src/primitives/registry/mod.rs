//! One guard for each key.

mod member;
mod table;

use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard};

pub(crate) use member::Member;
use table::Table;

use crate::base::lock;

/// A guard for each host, tenant or other key, made on first use. Clones share one registry.
///
/// Use it as [`CircuitBreakers`](crate::breaker::CircuitBreakers), [`RateLimiters`](crate::RateLimiters)
/// or [`Bulkheads`](crate::Bulkheads). Each says which key it forgets when it is full.
///
/// ```
/// use persevere::{Bulkhead, Bulkheads};
///
/// let tenants = Bulkheads::<String>::with_limit(Bulkhead::builder(8), 500);
/// assert_eq!(tenants.get("north").limit(), 8);
/// ```
pub struct Registry<K, G: Member> {
    shared: Arc<Shared<K, G>>,
}

struct Shared<K, G: Member> {
    limit: u32,
    /// Each entry has the number of those that were added before it.
    table: Table<K, (G::Entry<K>, u64)>,
    /// Locked before the table, for every change to it.
    keeper: Mutex<Keeper<K, G>>,
}

struct Keeper<K, G: Member> {
    template: G::Template,
    /// Counts the changes of the settings.
    version: u64,
    order: G::Order<K>,
    len: usize,
    added: u64,
}

impl<K, G: Member> Registry<K, G> {
    /// Makes a registry of 10,000 keys, whose guards have the `settings` of this builder.
    pub fn new(settings: G::Settings) -> Self {
        Self::with_limit(settings, 10_000)
    }

    /// Makes a registry of `limit` keys. Memory is taken as keys arrive.
    ///
    /// # Panics
    /// If `limit` is 0.
    #[track_caller]
    pub fn with_limit(settings: G::Settings, limit: u32) -> Self {
        assert!(limit > 0, "`limit` must be at least 1");
        let (template, order) = (G::template(settings), Default::default());
        let keeper = Mutex::new(Keeper { template, version: 0, order, len: 0, added: 0 });
        Self { shared: Arc::new(Shared { limit, table: Table::new(), keeper }) }
    }

    pub(crate) fn settings(&self) -> G::Settings {
        G::settings_of(&self.keeper().template)
    }

    /// Gives every key new settings, present and future. Each guard keeps its state, as it does in
    /// its own `set_settings`.
    ///
    /// ```
    /// use persevere::{Bulkhead, Bulkheads};
    ///
    /// let tenants = Bulkheads::<String>::new(Bulkhead::builder(8));
    /// let _running = tenants.get("north").try_acquire().unwrap();
    ///
    /// tenants.set_settings(Bulkhead::builder(1));
    /// assert!(tenants.get("north").try_acquire().is_err());
    /// ```
    pub fn set_settings(&self, settings: G::Settings) {
        let mut new = G::template(settings);
        let mut keeper = self.keeper();
        G::change(&mut keeper.template, &mut new);
        keeper.version += 1;
        // Again if another change has come meanwhile, which this one may have undone.
        loop {
            let (template, version) = (keeper.template.clone(), keeper.version);
            drop(keeper);
            let mut guards = self.shared.table.collect(|_, (entry, n)| (*n, G::of(entry).clone()));
            // Waiters wake in this order. That of the table would keep a seeded test from repeating.
            guards.sort_unstable_by_key(|&(number, _)| number);
            guards.into_iter().for_each(move |(_, guard)| guard.conform(&template));
            keeper = self.keeper();
            if keeper.version == version {
                return;
            }
        }
    }

    pub(crate) fn with_order<T>(&self, look: impl FnOnce(&G::Order<K>) -> T) -> T {
        look(&self.keeper().order)
    }

    fn keeper(&self) -> MutexGuard<'_, Keeper<K, G>> {
        lock(&self.shared.keeper)
    }
}

impl<K: Hash + Eq + Clone, G: Member> Registry<K, G> {
    /// The guard for `key`, made now if there is none. A `&str` finds a `String` without allocating.
    ///
    /// Ask for a breaker at each call rather than keeping its handle: after a
    /// [`reset`](Self::reset) or an eviction it still works, but is no longer the key's.
    #[inline]
    pub fn get<Q>(&self, key: &Q) -> G
    where
        K: Borrow<Q>,
        Q: Hash + Eq + fmt::Display + ToOwned<Owned = K> + ?Sized,
    {
        let found = self.shared.table.find(key, Self::look_up);
        found.unwrap_or_else(|| self.insert(key.to_owned(), &key))
    }

    #[inline]
    fn look_up((entry, _): &(G::Entry<K>, u64)) -> G {
        G::note_use(entry);
        G::of(entry).clone()
    }

    #[cold]
    fn insert(&self, key: K, name: &dyn fmt::Display) -> G {
        let Shared { limit, table, .. } = &*self.shared;
        // Dropped after the lock, since a guard may own listeners.
        let mut evicted = Vec::new();
        let Keeper { template, order, len, added, .. } = &mut *self.keeper();
        if let Some(guard) = table.find(&key, Self::look_up) {
            return guard;
        }
        if *len >= *limit as usize {
            let mut table = table.lock();
            // Two, so that a registry which had to grow past its limit comes back to it.
            while evicted.len() < 2
                && *len >= *limit as usize
                && let Some(key) = G::evict(order, template)
            {
                evicted.push(table.remove(&key));
                *len -= 1;
            }
        }
        let entry = G::add(order, template, key.clone(), name);
        let guard = G::of(&entry).clone();
        table.insert(key, (entry, *added));
        *added += 1;
        *len += 1;
        guard
    }

    /// Forgets `key`, which `unlist` takes out of the order.
    pub(crate) fn remove<Q>(
        &self,
        key: &Q,
        unlist: impl FnOnce(&mut G::Order<K>, &G::Entry<K>),
    ) -> Option<G::Entry<K>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let mut keeper = self.keeper();
        let (entry, _) = self.shared.table.lock().remove(key)?;
        unlist(&mut keeper.order, &entry);
        keeper.len -= 1;
        Some(entry)
    }
}

impl<K, G: Member> Clone for Registry<K, G> {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared) }
    }
}

impl<K, G: Member> fmt::Debug for Registry<K, G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let len = self.keeper().len;
        f.debug_struct(G::PLURAL)
            .field("settings", &self.settings())
            .field("limit", &self.shared.limit)
            .field("len", &len)
            .finish_non_exhaustive()
    }
}
