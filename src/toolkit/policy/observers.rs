//! A policy's observers, as one.

use std::{fmt, sync::Arc};

use crate::observe::{Event, Observer};

type Named = (Box<str>, Arc<dyn Observer + Send + Sync>);

#[derive(Clone)]
pub struct ObserverList(Option<Arc<Vec<Named>>>);

impl ObserverList {
    pub(super) const NONE: Self = Self(None);

    pub(super) fn add(&mut self, name: &str, observer: impl Observer + Send + Sync + 'static) {
        Arc::make_mut(self.0.get_or_insert_default()).push((name.into(), Arc::new(observer)));
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn iter(&self) -> impl Iterator<Item = &Named> {
        self.0.iter().flat_map(|observers| observers.iter())
    }
}

impl Observer for ObserverList {
    fn on_event(&self, _: &str, event: &Event<'_>) {
        self.iter().for_each(|(name, observer)| observer.on_event(name, event));
    }
}

impl fmt::Debug for ObserverList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(|(name, _)| name)).finish()
    }
}
