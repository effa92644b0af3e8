//! A breaker's events and the listeners that receive them.

use std::{
    panic::{AssertUnwindSafe, RefUnwindSafe, UnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
};

use super::State;
use crate::base::Refusal;

/// What a breaker reports to its listeners.
///
/// Listeners run outside every lock, on the thread of a caller, so they should be quick. They may
/// use the breaker or its registry. One that panics disturbs neither the call nor other listeners.
///
/// A breaker's state changes arrive one at a time and in order, and a rejection arrives after the
/// change that caused it. Rejections on different threads arrive side by side. Two limits keep
/// this bounded: if a listener is stuck while 1,024 more events queue up, the oldest are dropped;
/// and a rejection that a listener causes while it handles another is not reported.
///
/// ```
/// use persevere::breaker::{CircuitBreaker, BreakerEvent, Trip};
///
/// let (log, lines) = std::sync::mpsc::channel();
/// let breaker = CircuitBreaker::builder(Trip::consecutive(1)).name("billing").build();
/// breaker.add_listener(move |event| {
///     if let BreakerEvent::StateChanged { name, from, to, .. } = event {
///         let _ = log.send(format!("{name} went from {from} to {to}"));
///     }
/// });
///
/// breaker.try_acquire()?.failure("connection refused");
/// assert_eq!(lines.try_recv()?, "billing went from closed to open");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum BreakerEvent<'a> {
    /// The circuit changed state. No task watches the clock, so the change to half-open is
    /// reported when the breaker is next used or looked at.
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
        /// The error that the caller got.
        rejection: &'a Refusal,
    },
}

#[derive(Clone)]
pub(super) struct Listener(Arc<dyn Fn(&BreakerEvent<'_>) + Send + Sync>);

// A listener's panic never leaves `call`, so a breaker may cross `catch_unwind`.
impl UnwindSafe for Listener {}
impl RefUnwindSafe for Listener {}

impl Listener {
    pub(super) fn new(listener: impl Fn(&BreakerEvent<'_>) + Send + Sync + 'static) -> Self {
        Self(Arc::new(listener))
    }

    pub(super) fn call(&self, event: &BreakerEvent<'_>) {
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
