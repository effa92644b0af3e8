use std::mem;
use std::sync::{Arc, Mutex};

use crate::base::lock;

/// A value that is owned until a hedge fires, and shared between its attempts after.
///
/// It is for what a fork needs in its destructor, when the hedge can no longer lend it.
pub(super) enum MaybeShared<T> {
    Owned(T),
    /// One chain polls its attempts in turn, so the lock is never contended.
    Shared(Arc<Mutex<T>>),
    /// Only while `fork` moves the value into its `Arc`.
    Moving,
}

impl<T> MaybeShared<T> {
    pub(super) fn with<R>(&mut self, call: impl FnOnce(&T) -> R) -> R {
        let guard;
        call(match self {
            Self::Owned(value) => value,
            Self::Shared(value) => {
                guard = lock(value);
                &guard
            }
            Self::Moving => unreachable!("`fork` puts the value back"),
        })
    }

    pub(super) fn fork(&mut self) -> Self {
        let shared = match mem::replace(self, Self::Moving) {
            Self::Owned(value) => Arc::new(Mutex::new(value)),
            Self::Shared(shared) => shared,
            Self::Moving => unreachable!("`fork` puts the value back"),
        };
        *self = Self::Shared(Arc::clone(&shared));
        Self::Shared(shared)
    }
}
