//! A bulkhead's settings, with its refusals. The bulkheads of a registry share these.

use super::BulkheadBuilder;
use crate::base::Refusal;
use crate::guard::interface::title;

pub(super) struct Rules {
    pub(super) settings: BulkheadBuilder,
    /// Made once, so that refusing is cheap just when there is most of it.
    pub(super) no_permit: Refusal,
    pub(super) queue_full: Refusal,
    pub(super) waited_too_long: Refusal,
    pub(super) too_little_time: Refusal,
}

impl Rules {
    pub(super) fn new(settings: BulkheadBuilder) -> Self {
        let refusal = |reason: &str| Refusal::new(title("bulkhead", &settings.name), reason);
        let longest_wait = settings.longest_wait();
        Self {
            no_permit: refusal("every permit is in use"),
            queue_full: refusal(&format!("its queue of {} is full", settings.max_queue)),
            waited_too_long: refusal(&format!("no permit came within {longest_wait:?}")),
            too_little_time: refusal("the wait leaves too little time before the deadline")
                .because_of_deadline(),
            settings,
        }
    }
}
