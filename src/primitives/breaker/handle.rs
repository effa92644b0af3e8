//! The breaker itself: the lock-free fast path, the locked path, and the calls to listeners.

use std::{
    fmt,
    num::NonZeroU64,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::Waker,
    time::Duration,
};

use tokio::time::Instant;

use super::{
    BreakerEvent, CircuitBreakerBuilder, Permit, Snapshot, State, Ticket, Trip, Watch,
    circuit::Circuit,
    context::Context,
    event_queue::QueuedEvent,
    listener::{Listener, Listeners},
};
use crate::base::Refusal;
use crate::base::{Mutex, Span, lock, one_line};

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
    cx: Context,
    circuit: Mutex<Circuit>,
    /// Those of its first settings.
    first_listeners: Vec<Listener>,
    listeners: Listeners,
    registry: Option<Arc<RegistryShared>>,
}

/// What the breakers of one registry share.
#[derive(Default)]
pub(super) struct RegistryShared {
    pub(super) listeners: Listeners,
    /// Set when one of them closes, so that eviction searches the tripped ones only if that can help.
    pub(super) any_recovered: AtomicBool,
}

impl CircuitBreaker {
    /// Starts the settings of a breaker that opens on `trip`, for one minute, and closes after one
    /// successful probe.
    pub fn builder(trip: Trip) -> CircuitBreakerBuilder {
        CircuitBreakerBuilder::new(trip)
    }

    pub(super) fn new(
        mut settings: CircuitBreakerBuilder,
        registry: Option<Arc<RegistryShared>>,
    ) -> Self {
        Watch::prepare();
        let first_listeners = std::mem::take(&mut settings.listeners);
        let (circuit, cx) = Circuit::new(settings);
        let (circuit, listeners) = (Mutex::new(circuit), Listeners::default());
        Self { shared: Arc::new(Shared { cx, circuit, first_listeners, listeners, registry }) }
    }

    /// Tries to acquire a permit for one call. It never waits.
    ///
    /// # Errors
    /// If the circuit is open, or half-open with all its probes in flight.
    #[inline]
    pub fn try_acquire(&self) -> Result<Permit<'_>, Refusal> {
        let ticket = self.admit()?;
        let started = self.slow_limit().map(|_| Instant::now());
        Ok(Permit { breaker: self, ticket, started })
    }

    /// The state now. An open circuit whose period is over is half-open.
    pub fn state(&self) -> State {
        if self.is_closed() { State::Closed } else { self.snapshot().state() }
    }

    /// The state now, with the failures that led to it.
    pub fn snapshot(&self) -> Snapshot {
        self.update(Circuit::snapshot)
    }

    /// The breaker's name, or its key in a registry. Empty if it has neither.
    pub fn name(&self) -> &str {
        &self.shared.cx.name
    }

    /// Closes the circuit and forgets its failures. Earlier permits then record nothing.
    pub fn reset(&self) {
        self.update(Circuit::close);
    }

    /// Changes the trip, `open_for`, `probes` and `slow_after` for all clones. The name and the
    /// listeners stay as they are.
    ///
    /// An open circuit stays open until the new `open_for` has passed since it opened. A closed one
    /// keeps the failures that it has counted, unless the trip is of another kind.
    ///
    /// ```
    /// use persevere::breaker::{CircuitBreaker, State, Trip};
    ///
    /// let breaker = CircuitBreaker::builder(Trip::consecutive(50)).build();
    /// breaker.try_acquire()?.failure("connection refused");
    ///
    /// breaker.set_settings(CircuitBreaker::builder(Trip::consecutive(2)));
    /// breaker.try_acquire()?.failure("connection refused");
    /// assert_eq!(breaker.state(), State::Open);
    /// # Ok::<(), persevere::Refusal>(())
    /// ```
    pub fn set_settings(&self, settings: CircuitBreakerBuilder) {
        // Not `update`: callers hold locks of their own, so any event waits for the next use.
        lock(&self.shared.circuit).set_settings(&self.shared.cx, &settings);
    }

    /// Adds a listener for the rest of the breaker's life. [`BreakerEvent`] says how it is called.
    ///
    /// A listener that owns a clone of its breaker keeps it from ever being freed.
    pub fn add_listener(&self, listener: impl Fn(&BreakerEvent<'_>) + Send + Sync + 'static) {
        self.shared.listeners.add(Listener::new(listener));
    }

    /// Gives a ticket, to be handed to exactly one of `record_success`, `record_failure` and `release`.
    #[inline]
    pub(crate) fn admit(&self) -> Result<Ticket, Refusal> {
        self.shared.cx.atomic.ticket_if_closed().map_or_else(|| self.admit_locked(), Ok)
    }

    #[inline]
    pub(crate) fn record_success(&self, ticket: Ticket) {
        if !self.shared.cx.atomic.ignores_successes() {
            self.count_success(ticket);
        }
    }

    /// Records a success that ran for `ran_for`, as a failure if that is too slow.
    #[inline]
    pub(crate) fn record_success_after(&self, ticket: Ticket, ran_for: Span) {
        match self.slow_limit() {
            Some(limit) if ran_for >= limit => self.record_slow(ticket, ran_for, limit.duration()),
            _ => self.record_success(ticket),
        }
    }

    /// `None` if no call is too slow.
    #[inline]
    fn slow_limit(&self) -> Option<Span> {
        self.slow_after().filter(|&limit| limit != Span::FOREVER)
    }

    /// The setting of that name. `Some(Span::FOREVER)` is set, though no call is then too slow.
    #[inline]
    pub(crate) fn slow_after(&self) -> Option<Span> {
        self.shared.cx.slow_after.get()
    }

    /// For how long every call is certain to be rejected, short of a reset.
    pub(crate) fn stays_open_for(&self) -> Span {
        if self.is_closed() { Span::ZERO } else { Span::of(self.snapshot().retry_after) }
    }

    /// Whether a call would be admitted now. It takes no probe and calls no listener.
    pub(crate) fn would_admit(&self) -> bool {
        self.is_closed() || lock(&self.shared.circuit).would_admit(&self.shared.cx)
    }

    /// Consumes the ticket even if `cause` panics.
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
        if self.shared.cx.atomic.is_probe(ticket) {
            self.release_locked(ticket);
        }
    }

    /// Whether the circuit has stayed as it was since it gave out `ticket`.
    #[inline]
    pub(crate) fn is_current(&self, ticket: Ticket) -> bool {
        self.shared.cx.atomic.ticket() == ticket
    }

    /// What `is_current` compares with. It admits nothing.
    pub(crate) fn generation(&self) -> Ticket {
        self.shared.cx.atomic.ticket()
    }

    /// Has `waker` woken once `ticket` is no longer current.
    #[cold]
    pub(crate) fn wake_on_change(
        &self,
        ticket: Ticket,
        place: &mut Option<NonZeroU64>,
        waker: &Waker,
    ) {
        let clone = waker.clone();
        let _replaced = lock(&self.shared.circuit).waiting.set(place, clone);
        if !self.is_current(ticket) {
            waker.wake_by_ref();
        }
    }

    #[cold]
    pub(crate) fn stop_waking(&self, place: NonZeroU64) {
        let _waker = lock(&self.shared.circuit).waiting.remove(place);
    }

    /// They leave out the listeners.
    pub(crate) fn settings(&self) -> CircuitBreakerBuilder {
        lock(&self.shared.circuit).settings.clone()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.shared.cx.atomic.ticket_if_closed().is_some()
    }

    /// Whether both are handles of one circuit.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    /// Whether this is not the only handle.
    pub(super) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.shared) > 1
    }

    /// Calls no listener, so a registry may ask under its own lock.
    pub(super) fn unprobed_for(&self) -> Duration {
        lock(&self.shared.circuit).unprobed_for(&self.shared.cx)
    }

    #[cold]
    fn admit_locked(&self) -> Result<Ticket, Refusal> {
        let has_listeners = self.listeners().next().is_some();
        let mut emit_here = None;
        let admission = self.update(|circuit, cx| {
            circuit.admit(cx).inspect_err(|rejection| {
                if has_listeners {
                    emit_here = circuit.events.push_rejection(rejection.clone());
                }
            })
        });
        if let Some(event) = emit_here {
            self.emit(&event);
        }
        admission
    }

    #[cold]
    fn record_slow(&self, ticket: Ticket, ran_for: Span, limit: Duration) {
        // The nanoseconds of a real clock are noise to a reader.
        let took = Duration::from_millis(ran_for.timer_ticks()).max(limit);
        let cause = format!("slow call: took {took:?}, and `slow_after` is {limit:?}");
        self.record_locked(ticket, Some(cause.into()));
    }

    fn release_locked(&self, ticket: Ticket) {
        self.update(|circuit, cx| circuit.release(cx, ticket));
    }

    fn count_success(&self, ticket: Ticket) {
        let Context { atomic, clock, .. } = &self.shared.cx;
        if !atomic.try_record_success(ticket, clock) {
            self.record_locked(ticket, None);
        }
    }

    fn record_locked(&self, ticket: Ticket, cause: Option<Arc<str>>) {
        self.update(|circuit, cx| circuit.record(cx, ticket, cause));
    }

    /// Runs `change` under the lock, then emits the events that it queued.
    fn update<T>(&self, change: impl FnOnce(&mut Circuit, &Context) -> T) -> T {
        let Shared { cx, circuit, registry, .. } = &*self.shared;
        let mut locked = lock(circuit);
        let (was_closed, generation) = (self.is_closed(), cx.atomic.ticket());
        let result = change(&mut locked, cx);
        if let Some(registry) = registry
            && !was_closed
            && self.is_closed()
        {
            registry.any_recovered.store(true, Ordering::Release);
        }
        let mut next = locked.events.try_dispatch();
        let outdated = (!self.is_current(generation)).then(|| locked.waiting.take_all());
        drop(locked);
        outdated.into_iter().flatten().for_each(Waker::wake);
        while let Some(queued) = next {
            self.emit(&queued);
            next = lock(circuit).events.take_next();
        }
        result
    }

    fn emit(&self, queued: &QueuedEvent) {
        queued.emit(self.name(), |event| self.listeners().for_each(|it| it.call(event)));
    }

    fn listeners(&self) -> impl Iterator<Item = &Listener> {
        let Shared { first_listeners, listeners, registry, .. } = &*self.shared;
        let of_registry = registry.iter().flat_map(|shared| shared.listeners.iter());
        first_listeners.iter().chain(listeners.iter()).chain(of_registry)
    }
}

impl fmt::Debug for CircuitBreaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Not `state()`, which may call listeners.
        f.debug_struct("CircuitBreaker")
            .field("settings", &self.settings())
            .field("closed", &self.is_closed())
            .finish_non_exhaustive()
    }
}
