use std::{sync::Arc, time::Duration};

use persevere::{
    Policy,
    observe::{Event, Observer},
};

pub struct Settings {
    /// Applies to every call but the watch.
    pub policy: Policy,
    /// The longest that one request may take, a long poll included.
    pub read_timeout: Duration,
    pub watch_observer: Arc<dyn Observer + Send + Sync>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            policy: Policy::default(),
            read_timeout: Duration::from_secs(30),
            watch_observer: Arc::new(|_: &str, _: &Event<'_>| {}),
        }
    }
}
