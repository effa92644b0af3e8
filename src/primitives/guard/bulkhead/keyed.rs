//! A bulkhead in a registry. Each permit holds a handle, so one that can be forgotten is idle.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::{Bulkhead, BulkheadBuilder};
use crate::guard::keyed::Limit;

impl Limit for Bulkhead {
    type Builder = BulkheadBuilder;

    const PLURAL: &str = "Bulkheads";

    fn build(settings: BulkheadBuilder) -> Self {
        settings.build()
    }

    fn builder(&self) -> BulkheadBuilder {
        self.settings()
    }

    fn follow(&self, other: &Self) {
        self.set_rules(other.shared.rules.get());
    }

    fn offspring(&self) -> Self {
        Self::with_rules(self.shared.rules.get())
    }

    fn handles(&self) -> usize {
        Arc::strong_count(&self.shared)
    }

    #[inline]
    fn is_regular(&self) -> &AtomicBool {
        &self.shared.is_regular
    }
}
