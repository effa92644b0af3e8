//! All that an explorer sees of a run, in the order in which it happened.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::Instant;

use super::Fate;
use crate::base::lock;

/// One use of one script. Both count from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::toolkit::testing) struct Call {
    pub script: usize,
    pub number: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::toolkit::testing) enum Event {
    Start(Call),
    End(Call, Fate),
    /// The consumer of a stream got an item.
    Delivery,
    Draw,
    /// A timer fired, and nothing else showed.
    Wake,
    Output,
    Over,
}

/// Clones share the events.
#[derive(Debug, Clone)]
pub(in crate::toolkit::testing) struct Log {
    began: Instant,
    entries: Arc<Mutex<Entries>>,
}

#[derive(Debug, Default)]
struct Entries {
    events: Vec<(Event, Duration)>,
    depth: usize,
}

impl Log {
    pub fn new() -> Self {
        Self { began: Instant::now(), entries: Arc::default() }
    }

    pub fn note(&self, event: Event) {
        let mut entries = lock(&self.entries);
        if let Event::Start(call) = event {
            entries.depth = entries.depth.max(call.number + 1);
        }
        entries.events.push((event, self.began.elapsed()));
    }

    /// Notes a wake-up, unless something has happened at this instant.
    pub fn note_wake(&self) {
        let latest = lock(&self.entries).events.last().map(|&(_, time)| time);
        if latest < Some(self.began.elapsed()) {
            self.note(Event::Wake);
        }
    }

    /// How far the most used script has been played.
    pub fn depth(&self) -> usize {
        lock(&self.entries).depth
    }

    pub fn take(&self) -> Vec<(Event, Duration)> {
        std::mem::take(&mut lock(&self.entries).events)
    }
}
