//! Events, and their way from under a breaker's lock to its listeners.

use std::{
    cell::Cell,
    collections::VecDeque,
    panic::{AssertUnwindSafe, RefUnwindSafe, UnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
};

use super::{Rejection, State};
use crate::base::thread_local;

/// What a breaker tells its listeners.
///
/// Listeners run outside every lock, on the thread of a caller, so they should be quick. They may
/// use the breaker or its registry. One that panics disturbs neither the call nor other listeners.
///
/// A breaker's state changes arrive one at a time and in order, and a rejection arrives after the
/// change that caused it. Rejections on different threads arrive side by side. Two limits keep
/// this bounded: if a listener is stuck while 1,024 more events queue up, the oldest are dropped;
/// and a rejection that a listener earns while it hears of another is not announced.
///
/// ```
/// use persevere::breaker::{CircuitBreaker, Event, Trip};
///
/// let breaker = CircuitBreaker::builder(Trip::consecutive(5)).name("billing").build();
/// breaker.add_listener(|event| {
///     if let Event::StateChanged { name, from, to, .. } = event {
///         eprintln!("circuit '{name}' went from {from} to {to}");
///     }
/// });
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The circuit changed state. No task watches the clock, so the change to half-open is
    /// announced when the breaker is next used or looked at.
    #[non_exhaustive]
    StateChanged {
        /// The breaker's name, or its key in a registry.
        name: &'a str,
        /// The state it left.
        from: State,
        /// The state it entered.
        to: State,
        /// The text of the latest failure.
        last_failure: Option<&'a str>,
    },
    /// A call was refused.
    #[non_exhaustive]
    Rejected {
        /// The breaker's name, or its key in a registry.
        name: &'a str,
        /// What the caller was told.
        rejection: &'a Rejection,
    },
}

impl<'a> Event<'a> {
    /// The breaker's name, or its key in a registry. Empty if it has neither.
    pub fn name(&self) -> &'a str {
        match self {
            Self::StateChanged { name, .. } | Self::Rejected { name, .. } => name,
        }
    }
}

#[derive(Clone)]
pub(super) struct Listener(Arc<dyn Fn(&Event<'_>) + Send + Sync>);

// A listener's panic never leaves `tell`, so a breaker may cross `catch_unwind`.
impl UnwindSafe for Listener {}
impl RefUnwindSafe for Listener {}

impl Listener {
    pub(super) fn new(listener: impl Fn(&Event<'_>) + Send + Sync + 'static) -> Self {
        Self(Arc::new(listener))
    }

    pub(super) fn tell(&self, event: &Event<'_>) {
        // The panic hook has reported it. Unwinding further could lose a probe slot, or later events.
        let _ = catch_unwind(AssertUnwindSafe(|| (self.0)(event)));
    }
}

/// A list that only grows, so that reading it takes no lock.
#[derive(Default)]
pub(super) struct Listeners(OnceLock<Box<(Listener, Listeners)>>);

impl Listeners {
    pub(super) fn add(&self, listener: Listener) {
        let (mut end, mut node) = (self, Box::new((listener, Self::default())));
        while let Err(refused) = end.0.set(node) {
            node = refused;
            end = &end.0.wait().1;
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Listener> {
        std::iter::successors(self.0.get(), |node| node.1.0.get()).map(|node| &node.0)
    }
}

/// An event on its way out.
pub(super) enum Notice {
    Changed {
        from: State,
        to: State,
        last_failure: Option<Arc<str>>,
    },
    /// Rejections in a row share one notice, so that a flood of them takes no room.
    Rejected {
        rejection: Rejection,
        times: u64,
    },
}

impl Notice {
    pub(super) fn announce(&self, name: &str, tell: impl Fn(&Event<'_>)) {
        thread_local! {
            static HEARING_A_REJECTION: Cell<bool> = Cell::default();
        }
        match self {
            Self::Changed { from, to, last_failure } => {
                tell(&Event::StateChanged {
                    name,
                    from: *from,
                    to: *to,
                    last_failure: last_failure.as_deref(),
                });
            }
            // Otherwise a listener that calls through an open circuit would recurse without end.
            Self::Rejected { .. } if HEARING_A_REJECTION.with(|hearing| hearing.replace(true)) => {}
            Self::Rejected { rejection, times } => {
                (0..*times).for_each(|_| tell(&Event::Rejected { name, rejection }));
                HEARING_A_REJECTION.with(|hearing| hearing.set(false));
            }
        }
    }
}

const OUTBOX_LIMIT: usize = 1024;

/// Notices in order. Whoever finds some and no courier becomes the courier, until none is left.
#[derive(Default)]
pub(super) struct Outbox {
    queue: VecDeque<Notice>,
    courier: Courier,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Courier {
    #[default]
    Absent,
    WithChange,
    WithRejection,
}

impl Outbox {
    pub(super) fn post_change(&mut self, from: State, to: State, last_failure: Option<Arc<str>>) {
        self.post(Notice::Changed { from, to, last_failure });
    }

    /// Whether a rejection announced now would overtake a state change. If not, its own thread
    /// announces it, so that a flood of rejections cannot keep one courier busy for ever.
    pub(super) fn holds_a_change(&self) -> bool {
        self.courier == Courier::WithChange
            || self.queue.iter().any(|notice| matches!(notice, Notice::Changed { .. }))
    }

    pub(super) fn post_rejection(&mut self, rejection: Rejection) {
        match self.queue.back_mut() {
            Some(Notice::Rejected { times, .. }) => *times += 1,
            _ => self.post(Notice::Rejected { rejection, times: 1 }),
        }
    }

    fn post(&mut self, notice: Notice) {
        if self.queue.len() == OUTBOX_LIMIT {
            self.queue.pop_front();
        }
        self.queue.push_back(notice);
    }

    /// The first notice, unless there is a courier already.
    #[inline]
    pub(super) fn volunteer(&mut self) -> Option<Notice> {
        if self.courier == Courier::Absent && !self.queue.is_empty() {
            self.take_next()
        } else {
            None
        }
    }

    /// The courier's next notice. With `None`, it is the courier no longer.
    pub(super) fn take_next(&mut self) -> Option<Notice> {
        let next = self.queue.pop_front();
        self.courier = match next {
            Some(Notice::Changed { .. }) => Courier::WithChange,
            Some(Notice::Rejected { .. }) => Courier::WithRejection,
            None => Courier::Absent,
        };
        next
    }
}
