//! One breaker for each key.

use std::{borrow::Borrow, fmt::Display, hash::Hash, mem, sync::Arc};

use super::{
    BreakerEvent, CircuitBreaker, CircuitBreakerBuilder, Snapshot,
    eviction::{Entry, Queues},
    listener::Listener,
};
use crate::base::one_line;
use crate::registry::{Member, Registry};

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
pub type CircuitBreakers<K> = Registry<K, CircuitBreaker>;

impl Member for CircuitBreaker {
    type Settings = CircuitBreakerBuilder;
    type Template = CircuitBreakerBuilder;
    type Entry<K> = Arc<Entry<K>>;
    type Order<K> = Queues<K>;

    const PLURAL: &str = "CircuitBreakers";

    fn template(settings: CircuitBreakerBuilder) -> CircuitBreakerBuilder {
        settings
    }

    fn settings_of(template: &CircuitBreakerBuilder) -> CircuitBreakerBuilder {
        template.clone()
    }

    fn change(template: &mut CircuitBreakerBuilder, new: &mut CircuitBreakerBuilder) {
        mem::swap(template, new);
    }

    fn conform(&self, template: &CircuitBreakerBuilder) {
        self.set_settings(template.clone());
    }

    fn add<K>(
        queues: &mut Queues<K>,
        template: &CircuitBreakerBuilder,
        key: K,
        name: &dyn Display,
    ) -> Arc<Entry<K>> {
        let settings = CircuitBreakerBuilder { name: one_line(&name), ..template.clone() };
        let entry = Arc::new(Entry::new(key, Self::new(settings, Some(queues.shared.clone()))));
        queues.push(entry.clone());
        entry
    }

    fn evict<K: Clone>(queues: &mut Queues<K>, _: &CircuitBreakerBuilder) -> Option<K> {
        Some(queues.evict()?.key.clone())
    }

    fn of<K>(entry: &Arc<Entry<K>>) -> &Self {
        &entry.breaker
    }

    fn note_use<K>(entry: &Arc<Entry<K>>) {
        entry.note_use();
    }
}

impl<K> CircuitBreakers<K> {
    /// Adds a listener to every breaker, present and future, whatever the settings become. The
    /// name in each [`BreakerEvent`] is the key's text.
    pub fn add_listener(&self, listener: impl Fn(&BreakerEvent<'_>) + Send + Sync + 'static) {
        self.with_order(|queues| queues.shared.listeners.add(Listener::new(listener)));
    }
}

impl<K: Hash + Eq + Clone> CircuitBreakers<K> {
    /// Forgets the breaker for `key`, so that the next call finds a closed one with the current
    /// settings. Says whether there was one.
    ///
    /// The forgotten breaker is closed too, so listeners are notified and nobody who holds it is still rejected.
    pub fn reset<Q>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let removed = self.remove(key, |queues, entry| queues.remove(entry));
        removed.inspect(|entry| entry.breaker.reset()).is_some()
    }

    /// Every key with a snapshot of its breaker, in no particular order.
    pub fn list(&self) -> Vec<(K, Snapshot)> {
        // A snapshot may call listeners, so the lock is released first.
        let entries: Vec<_> = self.with_order(|queues| queues.iter().cloned().collect());
        entries.iter().map(|entry| (entry.key.clone(), entry.breaker.snapshot())).collect()
    }
}
