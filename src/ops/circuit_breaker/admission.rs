//! What a breaker is told of a call. It judges the callee, never the caller.

use std::fmt::Display;
use std::mem;
use std::num::NonZeroU64;
use std::task::Waker;
use std::thread;
use std::time::Duration;

use tokio::time::Instant;

use super::Classifier;
use crate::base::{Cause, Deadline, Elapsed, Error, Span, Tick};
use crate::breaker::{CircuitBreaker, Class, Ticket, Watch};
use crate::engine::{Cut, Cx, Ending, PollState, Report, Signal, TimeAllowed};
use crate::observe::Event;

/// How long a call must run before a caller's deadline counts, if `slow_after` is not set.
const LONG_ENOUGH: Span = Span::of(Duration::from_secs(1));

/// A breaker, and the call that it has admitted.
pub struct Admission {
    pub(super) breaker: CircuitBreaker,
    ticket: Option<Ticket>,
    /// Held until the call is judged, or its stream gives an item.
    watch: Option<Watch>,
    /// `None` until the first attempt starts. A call that never got so far says nothing.
    call: Option<Call>,
    /// Set while the call waits to start, and is to be woken if the circuit opens.
    place: Option<NonZeroU64>,
}

#[derive(Clone, Copy)]
struct Call {
    /// Moved on by each stretch in which the call was ready to go on, and was not polled.
    started_at: Tick,
    /// The sum of those stretches in the latest attempt.
    unpolled: Span,
    /// When a retry's wait lets it go on, as of the latest poll.
    wait_ends_at: Tick,
    /// When a stream first connected. From there on it may be quiet, which is not slow.
    connected_at: Option<Tick>,
    /// Whether a stream's present connection has given an item.
    is_delivering: bool,
    /// What the latest attempt was given.
    allowed: TimeAllowed,
    /// As of the latest poll.
    inherited: Tick,
    /// Set by a deadline of this chain, unlike one of a chain within it.
    cut: Option<Cut>,
    /// How the latest attempt ended, while a retry or a fallback goes on from there.
    ended: Option<Ending>,
    /// What an error would show now.
    attempts: u32,
    began: Tick,
}

impl Call {
    fn cutoff(&self) -> Tick {
        self.allowed.cutoff.min(self.inherited)
    }

    fn resume(&mut self, woken_at: Option<Instant>, consumer_took: Span, state: &mut PollState) {
        let woken_at = woken_at.map(|instant| state.origin().tick_at(instant));
        let wait_ended_at =
            Some(self.wait_ends_at).filter(|&end| end != Tick::NEVER && end <= state.now());
        if let Some(since) = woken_at.into_iter().chain(wait_ended_at).min() {
            // A wake-up after the cutoff may itself be late, if something has blocked the runtime.
            let since = if self.ended.is_none() { since.min(self.cutoff()) } else { since };
            let unpolled = state.now().since(since);
            self.started_at = self.started_at.plus(unpolled);
            self.connected_at = self.connected_at.map(|time| time.plus(unpolled));
            self.unpolled = self.unpolled.plus(unpolled);
        }
        if !self.allowed.is_total {
            self.allowed.cutoff = self.allowed.cutoff.plus(consumer_took);
            self.unpolled = self.unpolled.minus(consumer_took);
        }
    }

    /// Whether a timeout that is met at `now` says something of the callee.
    fn blames_callee(&self, now: Tick, slow_after: Option<Span>) -> bool {
        let is_own = self.allowed.is_own && self.allowed.cutoff <= self.inherited;
        let slow = slow_after.unwrap_or(if is_own { Span::FOREVER } else { LONG_ENOUGH });
        let half = self.allowed.own_limit.half();
        let ran_for = now.min(self.cutoff()).since(self.started_at);
        match self.cut {
            None if now < self.cutoff() => true,
            Some(Cut::Again) => false,
            // The limit on a later item runs only while the consumer waits for it.
            _ if self.is_delivering => true,
            _ => ran_for >= half.min(slow) && self.unpolled <= half,
        }
    }
}

impl Admission {
    #[inline]
    pub(crate) fn new(breaker: CircuitBreaker) -> Self {
        Self { breaker, ticket: None, watch: None, call: None, place: None }
    }

    /// For a call that the breaker has just admitted.
    pub(crate) fn holding(breaker: CircuitBreaker, ticket: Ticket) -> Self {
        Self { breaker, ticket: Some(ticket), watch: Some(Watch::take()), call: None, place: None }
    }

    pub(crate) fn has_started(&self) -> bool {
        self.call.is_some()
    }

    pub(crate) fn has_connected(&self) -> bool {
        self.call.is_some_and(|call| call.connected_at.is_some())
    }

    /// Gives the signal to return if the call is not to start. A call that is still queued above
    /// is asked again if the circuit has changed.
    pub(super) fn admit<T, E>(&mut self, mut cx: Cx<E>) -> Option<Signal<T>> {
        if self.ticket.is_some_and(|ticket| self.call.is_some() || self.breaker.is_current(ticket))
        {
            return None;
        }
        if !cx.may_start() {
            return Some(Signal::Pending);
        }
        // The breaker may call its listeners.
        let admission = cx.state.call_user(|| self.breaker.admit());
        (self.ticket, self.call) = (admission.as_ref().ok().copied(), None);
        let Err(rejection) = admission else {
            self.watch.get_or_insert_with(Watch::take);
            return None;
        };
        cx.emit(|_| Event::Rejected { rejection: &rejection });
        Some(cx.interrupt(Cause::Rejected(rejection), None))
    }

    /// Leaves out the time since the previous poll that was not the callee's, and gives the waker
    /// for this one.
    #[inline]
    pub(super) fn resume(&mut self, consumer_took: Span, state: &mut PollState) -> Option<&Waker> {
        let watch = self.watch.as_ref()?;
        if let Some(call) = &mut self.call {
            call.resume(watch.take_wake_up(), consumer_took, state);
        }
        Some(watch.waker())
    }

    /// Call after every poll.
    #[inline]
    pub(super) fn forward_to(&mut self, task: &Waker) {
        if let Some(watch) = &mut self.watch {
            watch.forward_to(task);
        }
    }

    /// Call after each poll, with the task's waker if that is pending.
    #[inline]
    pub(super) fn watch_circuit(&mut self, pending: Option<&Waker>) {
        match (pending, self.ticket, self.call) {
            (Some(waker), Some(ticket), None) => {
                self.breaker.wake_on_change(ticket, &mut self.place, waker);
            }
            _ => self.place.take().into_iter().for_each(|place| self.breaker.stop_waking(place)),
        }
    }

    pub(super) fn is_queued(&self) -> bool {
        self.place.is_some()
    }

    /// Takes in what has happened above during a poll.
    pub(super) fn follow(&mut self, report: &Report, began: Tick, state: &mut PollState) {
        if let (Some(now), Some(allowed)) = (report.started_at, report.allowed) {
            let started_at = self.call.map_or(now, |call| call.started_at);
            self.call = Some(Call {
                started_at,
                unpolled: Span::ZERO,
                wait_ends_at: Tick::NEVER,
                connected_at: self.call.and_then(|call| call.connected_at),
                is_delivering: false,
                allowed,
                inherited: Tick::NEVER,
                cut: None,
                ended: None,
                attempts: *state.attempts(),
                began,
            });
        }
        let Some(call) = &mut self.call else { return };
        (call.cut, call.inherited) = (call.cut.or(report.cut), state.or_inherited(Tick::NEVER));
        // A wait that is over lasts until the timer says so. Its time so far is already left out.
        call.wait_ends_at = report.wait_ends_at.map_or(Tick::NEVER, |end| end.max(state.now()));
        call.ended = call.ended.or(match report.recovered_from {
            Some(Ending::Timeout(_))
                if !call.blames_callee(state.now(), self.breaker.slow_after()) =>
            {
                Some(Ending::Other)
            }
            ending => ending,
        });
    }

    pub(super) fn note_connected(&mut self, state: &mut PollState) {
        if let Some(call) = &mut self.call {
            call.connected_at.get_or_insert_with(|| state.now());
        }
    }

    pub(crate) fn is_delivering(&self) -> bool {
        self.call.is_some_and(|call| call.is_delivering)
    }

    pub(super) fn set_delivering(&mut self, is_delivering: bool) {
        if let Some(call) = &mut self.call {
            call.is_delivering = is_delivering;
        }
        if is_delivering && let Some(watch) = self.watch.take() {
            watch.give_back();
        }
    }

    fn take_ticket(&mut self) -> Option<Ticket> {
        if let Some(watch) = self.watch.take() {
            watch.give_back();
        }
        self.ticket.take()
    }

    /// Records nothing.
    fn release(&mut self) {
        if let Some(ticket) = self.take_ticket() {
            self.breaker.release(ticket);
        }
    }

    /// Records a call that its caller has ended. That says nothing, except that a connection which
    /// was delivering has done all that was wanted of it.
    pub(super) fn record_leave(&mut self) {
        match self.call {
            Some(call) if call.is_delivering => self.record_success(|| call.started_at),
            _ => self.release(),
        }
    }

    pub(super) fn record_success(&mut self, now: impl FnOnce() -> Tick) {
        let Some(Call { started_at, connected_at, .. }) = self.call else { return self.release() };
        let Some(ticket) = self.take_ticket() else { return };
        if self.breaker.slow_after().is_some() {
            let took = connected_at.unwrap_or_else(now).since(started_at);
            self.breaker.record_success_after(ticket, took);
        } else {
            self.breaker.record_success(ticket);
        }
    }

    /// Records a call that has ended with `error`.
    pub(super) fn record_error<E: Display>(
        &mut self,
        error: &mut Error<E>,
        classifier: &mut dyn Classifier<E>,
        state: &mut PollState,
    ) {
        self.judge(error, classifier, &mut || state.now());
    }

    /// Records a call that a deadline below has stopped, and gives its last failure back.
    pub(super) fn record_cut<E: Display>(
        &mut self,
        deadline: Deadline,
        last_failure: Option<E>,
        classifier: &mut dyn Classifier<E>,
    ) -> Option<E> {
        let Some(call @ Call { attempts, began, .. }) = self.call.filter(|_| self.ticket.is_some())
        else {
            self.release();
            return last_failure;
        };
        let elapsed = Elapsed::Fixed(call.cutoff().since(began));
        let mut error = Error::new(Cause::Timeout(deadline), attempts, elapsed, last_failure);
        self.judge(&mut error, classifier, &mut || call.cutoff());
        error.last_failure
    }

    fn judge<E: Display>(
        &mut self,
        error: &mut Error<E>,
        classifier: &mut dyn Classifier<E>,
        now: &mut dyn FnMut() -> Tick,
    ) {
        let Some(call) = self.call.filter(|_| self.ticket.is_some()) else { return self.release() };
        // A cut that finds no attempt running is judged by how the last one ended.
        let cause = match (&error.cause, call.ended) {
            (Cause::Failed, _) | (Cause::Timeout(_), Some(Ending::Failure)) => Cause::Failed,
            (Cause::Timeout(_), Some(Ending::Timeout(deadline))) => Cause::Timeout(deadline),
            (&Cause::Timeout(deadline), None)
                if call.blames_callee(now(), self.breaker.slow_after()) =>
            {
                Cause::Timeout(deadline)
            }
            (Cause::Cancelled, _) => return self.record_leave(),
            _ => return self.release(),
        };
        let real_cause = mem::replace(&mut error.cause, cause);
        let class = if error.lacks_failure() { Class::Ignored } else { classifier.classify(error) };
        let cause = mem::replace(&mut error.cause, real_cause);
        let text: &dyn Display = match (class, &cause, &error.last_failure) {
            (Class::Success, ..) => return self.record_success(now),
            (Class::Failure, Cause::Timeout(deadline), _) => deadline,
            (Class::Failure, _, Some(failure)) => failure,
            _ => return self.release(),
        };
        if let Some(ticket) = self.take_ticket() {
            classifier.record_failure(&self.breaker, ticket, text);
        }
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.watch_circuit(None);
        // A panic, in a classifier for one, says nothing.
        if thread::panicking() { self.release() } else { self.record_leave() }
    }
}
