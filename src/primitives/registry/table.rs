//! A map in shards, so that threads who look up different keys seldom share a lock.

use std::borrow::Borrow;
use std::collections::hash_map::{Entry, HashMap, RandomState};
use std::hash::{BuildHasher, BuildHasherDefault, Hash, Hasher};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

const SHARDS: usize = 16;

pub(super) struct Table<K, V> {
    /// Secret, since keys may come from outside.
    hasher: RandomState,
    shards: [Padded<RwLock<Shard<K, V>>>; SHARDS],
}

#[repr(align(128))]
struct Padded<T>(T);

/// By the key's hash, so that one hashing finds both the shard and the value.
struct Shard<K, V> {
    by_hash: HashMap<u64, (K, V), BuildHasherDefault<Hashed>>,
    /// Those whose hash was taken. It stays empty unless the key's `Hash` is poor.
    collided: Vec<(K, V)>,
}

/// The whole table, which nobody else can read meanwhile.
pub(super) struct Locked<'a, K, V> {
    hasher: &'a RandomState,
    shards: [RwLockWriteGuard<'a, Shard<K, V>>; SHARDS],
}

impl<K, V> Table<K, V> {
    pub(super) fn new() -> Self {
        let shard = |_| Shard { by_hash: HashMap::default(), collided: Vec::new() };
        let shards = std::array::from_fn(|index| Padded(RwLock::new(shard(index))));
        Self { hasher: RandomState::new(), shards }
    }

    pub(super) fn collect<T>(&self, mut copy: impl FnMut(&K, &V) -> T) -> Vec<T> {
        let mut all = Vec::new();
        for index in 0..SHARDS {
            let Shard { by_hash, collided } = &*self.read(index);
            all.extend(by_hash.values().chain(collided).map(|(key, value)| copy(key, value)));
        }
        all
    }

    pub(super) fn lock(&self) -> Locked<'_, K, V> {
        Locked { hasher: &self.hasher, shards: std::array::from_fn(|index| self.write(index)) }
    }

    #[inline]
    fn read(&self, index: usize) -> RwLockReadGuard<'_, Shard<K, V>> {
        self.shards[index].0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, index: usize) -> RwLockWriteGuard<'_, Shard<K, V>> {
        self.shards[index].0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<K: Hash + Eq, V> Table<K, V> {
    #[inline]
    pub(super) fn find<Q, T>(&self, key: &Q, copy: impl FnOnce(&V) -> T) -> Option<T>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let hash = self.hasher.hash_one(key);
        let Shard { by_hash, collided } = &*self.read(shard_of(hash));
        let is_it = |(it, _): &&(K, V)| it.borrow() == key;
        let found = by_hash.get(&hash).filter(is_it).or_else(|| collided.iter().find(is_it));
        found.map(|(_, value)| copy(value))
    }

    /// The key must be new.
    pub(super) fn insert(&self, key: K, value: V) {
        let hash = self.hasher.hash_one(&key);
        let Shard { by_hash, collided } = &mut *self.write(shard_of(hash));
        match by_hash.entry(hash) {
            Entry::Vacant(place) => _ = place.insert((key, value)),
            Entry::Occupied(_) => collided.push((key, value)),
        }
    }
}

impl<K, V> Locked<'_, K, V> {
    pub(super) fn remove<Q>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let hash = self.hasher.hash_one(key);
        let Shard { by_hash, collided } = &mut *self.shards[shard_of(hash)];
        let is_it = |(it, _): &(K, V)| it.borrow() == key;
        let (_, value) = match by_hash.entry(hash) {
            Entry::Occupied(place) if is_it(place.get()) => place.remove(),
            _ => collided.swap_remove(collided.iter().position(is_it)?),
        };
        Some(value)
    }
}

/// From the middle bits, since the map uses those at both ends.
#[inline]
fn shard_of(hash: u64) -> usize {
    (hash >> 40) as usize % SHARDS
}

/// Passes on a hash.
#[derive(Default)]
struct Hashed(u64);

impl Hasher for Hashed {
    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("the map's keys are `u64`")
    }

    #[inline]
    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }
}
