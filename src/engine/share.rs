use std::{
    mem,
    sync::{Arc, Mutex, MutexGuard},
};

use crate::base::lock;

/// A user's closure or setting: owned until a hedge fires, and shared between its attempts after.
///
/// Cloning a closure instead would copy its state, and every hedge would pick the same replica.
pub(crate) enum Share<T> {
    Owned(T),
    Shared(Arc<Mutex<T>>),
    /// Only while `fork` moves the value into its `Arc`.
    Moving,
}

impl<T> Share<T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn with<R>(&mut self, call: impl FnOnce(&mut T) -> R) -> R {
        let mut guard;
        call(match self {
            Self::Owned(value) => value,
            Self::Shared(value) => {
                guard = lock_shared(value);
                &mut guard
            }
            Self::Moving => unreachable!("`fork` puts the value back"),
        })
    }

    pub(crate) fn fork(&mut self) -> Self {
        let shared = match mem::replace(self, Self::Moving) {
            Self::Owned(value) => Arc::new(Mutex::new(value)),
            Self::Shared(shared) => shared,
            Self::Moving => unreachable!("`fork` puts the value back"),
        };
        *self = Self::Shared(Arc::clone(&shared));
        Self::Shared(shared)
    }
}

/// Cold, since few calls get as far as a hedge. One chain polls its attempts in turn, so the lock
/// is never contended.
#[cold]
fn lock_shared<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    lock(value)
}
