//! Where a script gets a value or an error each time that an attempt needs it.

use std::{fmt, sync::Arc};

/// It carries its own way to copy, so that no other part of a script needs `Clone`.
pub(super) enum Supply<V> {
    Copies(V, fn(&V) -> V),
    Made(Arc<dyn Fn() -> V + Send + Sync>),
}

impl<V> Supply<V> {
    pub(super) fn copies(value: &V) -> Self
    where
        V: Clone,
    {
        Self::Copies(value.clone(), V::clone)
    }

    pub(super) fn one(&self) -> V {
        match self {
            Self::Copies(value, copy) => copy(value),
            Self::Made(make) => make(),
        }
    }
}

impl<V> Clone for Supply<V> {
    fn clone(&self) -> Self {
        match self {
            Self::Copies(value, copy) => Self::Copies(copy(value), *copy),
            Self::Made(make) => Self::Made(Arc::clone(make)),
        }
    }
}

impl<V: fmt::Debug> fmt::Debug for Supply<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Copies(value, _) => value.fmt(f),
            Self::Made(_) => f.write_str(".."),
        }
    }
}
