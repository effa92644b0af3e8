//! The breaker itself: the lock-free way through, the lock, and the calls to user code around it.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use super::{
    CircuitBreakerBuilder, Event, Permit, Rejection, Snapshot, State, Ticket, Trip,
    circuit::{Circuit, Frame},
    listen::{Listener, Listeners, Notice},
};
use crate::base::{Mutex, lock, one_line};

/// Rejects calls to a service that keeps failing. Clones share one circuit.
///
/// ```
/// use std::time::Duration;
/// use persevere::breaker::{CircuitBreaker, State, Trip};
///
/// # fn send() -> Result<(), &'static str> { Ok(()) }
/// let breaker = CircuitBreaker::builder(Trip::consecutive(5)).open_for(Duration::from_secs(30)).build();
///
/// match breaker.try_acquire() {
///     Ok(permit) => match send() {
///         Ok(()) => permit.success(),
///         Err(error) => permit.failure(error),
///     },
///     Err(rejection) => eprintln!("{rejection}"),
/// }
/// assert_eq!(breaker.state(), State::Closed);
/// ```
#[derive(Clone)]
pub struct CircuitBreaker {
    shared: Arc<Shared>,
}

struct Shared {
    frame: Frame,
    circuit: Mutex<Circuit>,
    listeners: Listeners,
    family: Option<Arc<Family>>,
}

/// What the breakers of one registry share.
#[derive(Default)]
pub(super) struct Family {
    pub(super) listeners: Listeners,
    /// Raised when one of them closes, so that the registry knows when looking for it is worthwhile.
    pub(super) one_recovered: AtomicBool,
}

impl CircuitBreaker {
    /// Starts the settings of a breaker that opens on `trip`, for one minute, and closes after one
    /// successful probe.
    pub fn builder(trip: Trip) -> CircuitBreakerBuilder {
        CircuitBreakerBuilder::new(trip)
    }

    pub(super) fn new(settings: CircuitBreakerBuilder, family: Option<Arc<Family>>) -> Self {
        let (circuit, frame) = Circuit::new(settings);
        Self {
            shared: Arc::new(Shared {
                frame,
                circuit: Mutex::new(circuit),
                listeners: Listeners::default(),
                family,
            }),
        }
    }

    /// Asks leave to make one call. It never waits.
    ///
    /// # Errors
    /// If the circuit is open, or half-open with all its probes out.
    #[inline]
    pub fn try_acquire(&self) -> Result<Permit<'_>, Rejection> {
        self.admit().map(|ticket| Permit { breaker: self, ticket })
    }

    /// The state now. An open circuit whose period is over is half-open.
    pub fn state(&self) -> State {
        if self.is_closed() { State::Closed } else { self.snapshot().state() }
    }

    /// The state now, with the story behind it.
    pub fn snapshot(&self) -> Snapshot {
        self.update(Circuit::snapshot)
    }

    /// The breaker's name, or its key in a registry. Empty if it has neither.
    pub fn name(&self) -> &str {
        &self.shared.frame.settings.name
    }

    /// Closes the circuit and forgets its failures. Permits that are still out change nothing.
    pub fn reset(&self) {
        self.update(Circuit::close);
    }

    /// Adds a listener for the rest of the breaker's life. [`Event`] says how it is called.
    ///
    /// A listener that owns a clone of its breaker keeps it from ever being freed.
    pub fn add_listener(&self, listener: impl Fn(&Event<'_>) + Send + Sync + 'static) {
        self.shared.listeners.add(Listener::new(listener));
    }

    /// Gives a ticket, to be handed to exactly one of `record_success`, `record_failure` and `release`.
    #[inline]
    pub(crate) fn admit(&self) -> Result<Ticket, Rejection> {
        self.shared.frame.gate.pass().map_or_else(|| self.admit_locked(), Ok)
    }

    #[inline]
    pub(crate) fn record_success(&self, ticket: Ticket) {
        if !self.shared.frame.gate.ignores_successes() {
            self.count_success(ticket);
        }
    }

    /// Spends the ticket even if `cause` panics.
    pub(crate) fn record_failure(&self, ticket: Ticket, cause: &dyn fmt::Display) {
        match catch_unwind(AssertUnwindSafe(|| one_line(cause))) {
            Ok(cause) => self.record_locked(ticket, Some(cause)),
            Err(panic) => {
                self.record_locked(ticket, Some("(its Display panicked)".into()));
                resume_unwind(panic);
            }
        }
    }

    #[inline]
    pub(crate) fn release(&self, ticket: Ticket) {
        if self.shared.frame.gate.is_probe(ticket) {
            self.release_locked(ticket);
        }
    }

    pub(crate) fn settings(&self) -> &CircuitBreakerBuilder {
        &self.shared.frame.settings
    }

    pub(super) fn is_closed(&self) -> bool {
        self.shared.frame.gate.pass().is_some()
    }

    /// Whether this is not the only handle.
    pub(super) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.shared) > 1
    }

    /// Calls no listener, so a registry may ask under its own lock.
    pub(super) fn unprobed_for(&self) -> Duration {
        lock(&self.shared.circuit).unprobed_for(&self.shared.frame)
    }

    #[cold]
    fn admit_locked(&self) -> Result<Ticket, Rejection> {
        let heard = self.listeners().next().is_some();
        let mut unannounced = None;
        let admission = self.update(|circuit, frame| {
            circuit.admit(frame).inspect_err(|rejection| match heard {
                true if circuit.outbox.holds_a_change() => {
                    circuit.outbox.post_rejection(rejection.clone())
                }
                true => {
                    unannounced = Some(Notice::Rejected { rejection: rejection.clone(), times: 1 })
                }
                false => {}
            })
        });
        if let Some(notice) = unannounced {
            self.announce(&notice);
        }
        admission
    }

    fn release_locked(&self, ticket: Ticket) {
        self.update(|circuit, frame| circuit.release(frame, ticket));
    }

    fn count_success(&self, ticket: Ticket) {
        let Frame { gate, clock, .. } = &self.shared.frame;
        if !gate.absorb_success(ticket, clock) {
            self.record_locked(ticket, None);
        }
    }

    fn record_locked(&self, ticket: Ticket, cause: Option<Arc<str>>) {
        self.update(|circuit, frame| circuit.record(frame, ticket, cause));
    }

    /// Runs `change` under the lock, then tells the listeners what it did.
    fn update<T>(&self, change: impl FnOnce(&mut Circuit, &Frame) -> T) -> T {
        let Shared { frame, circuit, family, .. } = &*self.shared;
        let mut locked = lock(circuit);
        let was_closed = self.is_closed();
        let result = change(&mut locked, frame);
        if let Some(family) = family
            && !was_closed
            && self.is_closed()
        {
            family.one_recovered.store(true, Ordering::Release);
        }
        let mut next = locked.outbox.volunteer();
        drop(locked);
        while let Some(notice) = next {
            self.announce(&notice);
            next = lock(circuit).outbox.take_next();
        }
        result
    }

    fn announce(&self, notice: &Notice) {
        notice.announce(self.name(), |event| {
            self.listeners().for_each(|listener| listener.tell(event))
        });
    }

    fn listeners(&self) -> impl Iterator<Item = &Listener> {
        let Shared { frame, listeners, family, .. } = &*self.shared;
        let of_registry = family.iter().flat_map(|family| family.listeners.iter());
        frame.settings.listeners.iter().chain(listeners.iter()).chain(of_registry)
    }
}

impl fmt::Debug for CircuitBreaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Not `state()`, which may call listeners.
        f.debug_struct("CircuitBreaker")
            .field("settings", &self.shared.frame.settings)
            .field("closed", &self.is_closed())
            .finish_non_exhaustive()
    }
}
