use std::{
    collections::HashSet,
    sync::{Arc, PoisonError, RwLock},
};

use opentelemetry::KeyValue;

/// The values that one attribute has had, up to a limit. A known one costs no allocation.
pub(crate) struct Names {
    attribute: &'static str,
    limit: usize,
    known: RwLock<HashSet<Arc<str>>>,
}

impl Names {
    pub(crate) fn new(attribute: &'static str, limit: u32) -> Self {
        Self { attribute, limit: limit as usize, known: RwLock::default() }
    }

    /// Overflow is an attribute of its own, so that no real name can be taken for it.
    pub(crate) fn attribute(&self, name: &str) -> KeyValue {
        match self.intern(name) {
            Some(name) => KeyValue::new(self.attribute, name),
            None => KeyValue::new("overflow", true),
        }
    }

    fn intern(&self, name: &str) -> Option<Arc<str>> {
        {
            let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
            let found = known.get(name);
            if found.is_some() || known.len() >= self.limit {
                return found.cloned();
            }
        }
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        if known.len() < self.limit {
            known.insert(name.into());
        }
        known.get(name).cloned()
    }
}
