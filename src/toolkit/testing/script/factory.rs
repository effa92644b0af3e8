//! Where a script gets a value or an error each time that an attempt needs it.

use std::{fmt, sync::Arc};

/// It carries its own way to copy, so that no other part of a script needs `Clone`.
pub(super) enum Factory<V> {
    Cloned(V, fn(&V) -> V),
    Closure(Arc<dyn Fn() -> V + Send + Sync>),
}

impl<V> Factory<V> {
    pub(super) fn cloning(value: &V) -> Self
    where
        V: Clone,
    {
        Self::Cloned(value.clone(), V::clone)
    }

    pub(super) fn make(&self) -> V {
        match self {
            Self::Cloned(value, copy) => copy(value),
            Self::Closure(make) => make(),
        }
    }
}

impl<V> Clone for Factory<V> {
    fn clone(&self) -> Self {
        match self {
            Self::Cloned(value, copy) => Self::Cloned(copy(value), *copy),
            Self::Closure(make) => Self::Closure(Arc::clone(make)),
        }
    }
}

impl<V: fmt::Debug> fmt::Debug for Factory<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cloned(value, _) => value.fmt(f),
            Self::Closure(_) => f.write_str(".."),
        }
    }
}
