use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::watch;

/// Wakes this process's schedulers of one queue before their next poll when there is new work.
#[derive(Default)]
pub(crate) struct Wakeups {
    pub jobs: watch::Sender<()>,
    pub notices: watch::Sender<()>,
    /// A job has been cancelled, perhaps one that is running.
    pub cancellations: watch::Sender<()>,
}

#[derive(Default)]
pub(super) struct WakeupsByQueue(Mutex<HashMap<String, Weak<Wakeups>>>);

impl WakeupsByQueue {
    pub fn get(&self, name: &str) -> Arc<Wakeups> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            if all.len() == all.capacity() {
                all.retain(|_, wakeups| wakeups.strong_count() > 0);
            }
            let wakeups = Arc::default();
            all.insert(name.to_owned(), Arc::downgrade(&wakeups));
            wakeups
        })
    }
}
