//! All that an explorer sees of a run, in the order in which it happened.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    runtime::{Handle, RuntimeMetrics},
    task,
    time::Instant,
};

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
    runtime: RuntimeMetrics,
    /// The explorer's task, and how many tasks there were before the run.
    before: (Option<task::Id>, usize),
    entries: Arc<Mutex<Entries>>,
}

#[derive(Debug, Default)]
struct Entries {
    events: Vec<(Event, Duration)>,
    depth: usize,
    /// The most tasks of the run that were alive at once.
    most_tasks: usize,
    tasks_with_events: HashSet<task::Id>,
}

impl Log {
    pub fn new() -> Self {
        let runtime = Handle::current().metrics();
        let before = (task::try_id(), runtime.num_alive_tasks());
        Self { began: Instant::now(), runtime, before, entries: Arc::default() }
    }

    pub fn note(&self, event: Event) {
        self.count_tasks();
        let mut entries = lock(&self.entries);
        entries.tasks_with_events.extend(task::try_id().filter(|&id| Some(id) != self.before.0));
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

    pub fn count_tasks(&self) {
        let spawned = self.runtime.num_alive_tasks().saturating_sub(self.before.1);
        if spawned > 0 {
            let mut entries = lock(&self.entries);
            entries.most_tasks = entries.most_tasks.max(spawned);
        }
    }

    /// Whether the run has spawned a task of which no event tells.
    pub fn has_unseen_task(&self) -> bool {
        let entries = lock(&self.entries);
        entries.most_tasks > entries.tasks_with_events.len()
    }

    /// How far the most used script has been played.
    pub fn depth(&self) -> usize {
        lock(&self.entries).depth
    }

    pub fn take(&self) -> Vec<(Event, Duration)> {
        std::mem::take(&mut lock(&self.entries).events)
    }
}
