//! Settings that can be replaced while they are in use.

use std::sync::{Arc, OnceLock, PoisonError, RwLock};

/// Reading takes no lock until the value has been replaced for the first time.
pub(super) struct Live<T> {
    first: Arc<T>,
    later: OnceLock<Box<RwLock<Arc<T>>>>,
}

impl<T> Live<T> {
    pub(super) fn new(first: Arc<T>) -> Self {
        Self { first, later: OnceLock::new() }
    }

    /// `look` must not use this again, and should be quick.
    #[inline]
    pub(super) fn read<R>(&self, look: impl FnOnce(&Arc<T>) -> R) -> R {
        match self.later.get() {
            None => look(&self.first),
            Some(later) => look(&later.read().unwrap_or_else(PoisonError::into_inner)),
        }
    }

    pub(super) fn get(&self) -> Arc<T> {
        self.read(Arc::clone)
    }

    pub(super) fn set(&self, value: Arc<T>) {
        let later = self.later.get_or_init(|| Box::new(RwLock::new(self.first.clone())));
        *later.write().unwrap_or_else(PoisonError::into_inner) = value;
    }
}
