//! Carries events from under a breaker's lock to its listeners, in order.

use std::{cell::Cell, collections::VecDeque, sync::Arc};

use super::{BreakerEvent, State};
use crate::base::Refusal;
use crate::base::thread_local;

/// An event that has not reached the listeners yet.
pub(super) enum QueuedEvent {
    Changed {
        from: State,
        to: State,
        last_failure: Option<Arc<str>>,
    },
    /// Rejections in a row share one entry, so that a flood of them takes no room.
    Rejected {
        rejection: Refusal,
        times: u64,
    },
}

impl QueuedEvent {
    pub(super) fn emit(&self, name: &str, deliver: impl Fn(&BreakerEvent<'_>)) {
        thread_local! {
            static EMITTING_REJECTION: Cell<bool> = Cell::default();
        }
        match self {
            &Self::Changed { from, to, ref last_failure } => {
                let last_failure = last_failure.as_deref();
                deliver(&BreakerEvent::StateChanged { name, from, to, last_failure });
            }
            // Otherwise a listener that calls through an open circuit would recurse without end.
            Self::Rejected { .. } if EMITTING_REJECTION.with(|flag| flag.replace(true)) => {}
            Self::Rejected { rejection, times } => {
                (0..*times).for_each(|_| deliver(&BreakerEvent::Rejected { name, rejection }));
                EMITTING_REJECTION.with(|flag| flag.set(false));
            }
        }
    }
}

const MAX_QUEUED: usize = 1024;

/// Events in order. A thread that finds events and no dispatcher dispatches them all.
#[derive(Default)]
pub(super) struct EventQueue {
    queue: VecDeque<QueuedEvent>,
    dispatcher: Dispatcher,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Dispatcher {
    #[default]
    Idle,
    EmittingChange,
    EmittingRejection,
}

impl EventQueue {
    /// Queues a rejection that would otherwise overtake a state change. Any other is given back for
    /// its own thread to emit, so that a flood of them cannot keep one dispatcher busy for ever.
    pub(super) fn push_rejection(&mut self, rejection: Refusal) -> Option<QueuedEvent> {
        let follows_change = self.dispatcher == Dispatcher::EmittingChange
            || self.queue.iter().any(|event| matches!(event, QueuedEvent::Changed { .. }));
        match self.queue.back_mut() {
            _ if !follows_change => return Some(QueuedEvent::Rejected { rejection, times: 1 }),
            Some(QueuedEvent::Rejected { times, .. }) => *times += 1,
            _ => self.push(QueuedEvent::Rejected { rejection, times: 1 }),
        }
        None
    }

    pub(super) fn push(&mut self, queued: QueuedEvent) {
        if self.queue.len() == MAX_QUEUED {
            self.queue.pop_front();
        }
        self.queue.push_back(queued);
    }

    /// Becomes the dispatcher and takes the first event, unless there is a dispatcher already.
    #[inline]
    pub(super) fn try_dispatch(&mut self) -> Option<QueuedEvent> {
        if self.dispatcher == Dispatcher::Idle && !self.queue.is_empty() {
            self.take_next()
        } else {
            None
        }
    }

    /// Takes the dispatcher's next event. After `None`, the caller is no longer the dispatcher.
    pub(super) fn take_next(&mut self) -> Option<QueuedEvent> {
        let next = self.queue.pop_front();
        self.dispatcher = match next {
            Some(QueuedEvent::Changed { .. }) => Dispatcher::EmittingChange,
            Some(QueuedEvent::Rejected { .. }) => Dispatcher::EmittingRejection,
            None => Dispatcher::Idle,
        };
        next
    }
}
