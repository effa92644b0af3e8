//! The chains that wait for one shared timer. `tests/loom` explores the races.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use crate::base::{AtomicU64, Mutex, lock};

/// More chains than this keep timers of their own, so that a crowd costs no memory for each.
const MAX_WAITERS: usize = 4096;

/// The room that stays allocated once the timer has fired and its waiters have left.
const KEPT_SLOTS: usize = 256;

/// A waker is never woken or dropped under the lock, since either may drop a chain that waits here.
#[derive(Default)]
pub(crate) struct Waiters {
    slots: Mutex<Slots>,
    /// Counts the calls of `wake_all`, so that a poll can rule one out without the lock.
    firings: AtomicU64,
}

#[derive(Default)]
struct Slots {
    /// A slot that was woken is `None`, and stays its owner's until that leaves.
    wakers: Vec<Option<Waker>>,
    free: Vec<u16>,
}

pub(crate) struct Key {
    index: u16,
    /// How many calls of `wake_all` had begun when it was inserted. Any later one finds it.
    pub(crate) firings: u64,
}

impl Waiters {
    /// `None` if there is no room.
    pub(crate) fn insert(&self, waker: &Waker) -> Option<Key> {
        let waker = waker.clone();
        let mut slots = lock(&self.slots);
        let index = match slots.free.pop() {
            Some(index) => index,
            None if slots.wakers.len() == MAX_WAITERS => return None,
            None => {
                slots.wakers.push(None);
                (slots.wakers.len() - 1) as u16
            }
        };
        slots.wakers[usize::from(index)] = Some(waker);
        Some(Key { index, firings: self.firings.load(Relaxed) })
    }

    /// Whether a `wake_all` has begun since `key` was inserted.
    #[inline]
    pub(crate) fn has_fired(&self, key: &Key) -> bool {
        self.firings.load(Relaxed) != key.firings
    }

    /// False if the slot has been woken already. It is then not woken again.
    pub(crate) fn set_waker(&self, key: &Key, waker: &Waker) -> bool {
        let mut slots = lock(&self.slots);
        let Some(registered) = &mut slots.wakers[usize::from(key.index)] else { return false };
        let replaced =
            (!registered.will_wake(waker)).then(|| mem::replace(registered, waker.clone()));
        drop(slots);
        drop(replaced);
        true
    }

    pub(crate) fn remove(&self, key: &Key) {
        let mut slots = lock(&self.slots);
        let waker = slots.wakers[usize::from(key.index)].take();
        slots.free.push(key.index);
        if self.has_fired(key) {
            slots.shrink_if_empty();
        }
        drop(slots);
        drop(waker);
    }

    /// Wakes all who were inserted before, and perhaps some who are inserted meanwhile.
    pub(crate) fn wake_all(&self) {
        let mut slots = lock(&self.slots);
        self.firings.fetch_add(1, Relaxed);
        slots.shrink_if_empty();
        let count = slots.wakers.len();
        drop(slots);
        for index in 0..count {
            let waker = lock(&self.slots).wakers.get_mut(index).and_then(Option::take);
            waker.into_iter().for_each(Waker::wake);
        }
    }
}

impl Slots {
    #[cold]
    fn shrink_if_empty(&mut self) {
        let Self { wakers, free } = self;
        if free.len() == wakers.len() && wakers.len() > KEPT_SLOTS {
            wakers.truncate(KEPT_SLOTS);
            wakers.shrink_to_fit();
            free.retain(|&index| usize::from(index) < KEPT_SLOTS);
            free.shrink_to_fit();
        }
    }
}
