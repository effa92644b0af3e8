//! What a breaker is told of a call. It judges the callee, never the caller.

use std::fmt::Display;
use std::mem;
use std::time::Duration;

use super::Classifier;
use crate::base::{Cause, Deadline, Elapsed, Error, Span, Tick};
use crate::breaker::{CircuitBreaker, Class, Ticket};
use crate::engine::{Cut, Cx, Ending, PollState, Report, Signal, TimeAllowed};
use crate::observe::Event;

/// How long a call must run before a caller's deadline counts, if `slow_after` is not set.
const LONG_ENOUGH: Span = Span::of(Duration::from_secs(1));

/// A breaker, and the call that it has admitted.
pub struct Admission {
    pub(super) breaker: CircuitBreaker,
    ticket: Option<Ticket>,
    /// `None` until the first attempt starts. A call that never got so far says nothing.
    call: Option<Call>,
}

#[derive(Clone, Copy)]
struct Call {
    started_at: Tick,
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

    /// Whether a timeout that is met at `now` says something of the callee.
    fn blames_callee(&self, now: Tick, slow_after: Option<Span>) -> bool {
        let is_own = self.allowed.is_own && self.allowed.cutoff <= self.inherited;
        let slow = slow_after.unwrap_or(if is_own { Span::FOREVER } else { LONG_ENOUGH });
        // A poll that comes late is not the callee's doing.
        let ran_for = now.min(self.cutoff()).since(self.started_at);
        match self.cut {
            None if now < self.cutoff() => true,
            Some(Cut::Again) => false,
            _ => ran_for >= self.allowed.own_limit.half().min(slow),
        }
    }
}

impl Admission {
    #[inline]
    pub(crate) fn new(breaker: CircuitBreaker) -> Self {
        Self { breaker, ticket: None, call: None }
    }

    /// Gives the signal to return if the call is not to start.
    pub(super) fn admit<T, E>(&mut self, mut cx: Cx<E>) -> Option<Signal<T>> {
        if self.ticket.is_some() {
            return None;
        }
        if !cx.may_start() {
            return Some(Signal::Pending);
        }
        let admission = self.breaker.admit();
        // The breaker may have called its listeners.
        cx.state.user_code_ran();
        (self.ticket, self.call) = (admission.as_ref().ok().copied(), None);
        let rejection = admission.err()?;
        cx.emit(|_| Event::Rejected { rejection: &rejection });
        Some(cx.interrupt(Cause::Rejected(rejection), None))
    }

    /// Takes in what has happened above during a poll.
    pub(super) fn follow(&mut self, report: &Report, began: Tick, state: &mut PollState) {
        if let (Some(now), Some(allowed)) = (report.started_at, report.allowed) {
            let started_at = self.call.map_or(now, |call| call.started_at);
            self.call = Some(Call {
                started_at,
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
        call.ended = call.ended.or(match report.recovered_from {
            Some(Ending::Timeout(_))
                if !call.blames_callee(state.now(), self.breaker.slow_after()) =>
            {
                Some(Ending::Other)
            }
            ending => ending,
        });
    }

    pub(super) fn release(&mut self) {
        if let Some(ticket) = self.ticket.take() {
            self.breaker.release(ticket);
        }
    }

    pub(super) fn record_success(&mut self, now: impl FnOnce() -> Tick) {
        let Some(Call { started_at, .. }) = self.call else { return self.release() };
        let Some(ticket) = self.ticket.take() else { return };
        match self.breaker.slow_after() {
            Some(_) => self.breaker.record_success_after(ticket, now().since(started_at)),
            None => self.breaker.record_success(ticket),
        }
    }

    /// Records the success of a connection that has stayed up, which is never too slow.
    pub(super) fn record_uptime(&mut self) {
        match (self.call, self.ticket.take()) {
            (Some(_), Some(ticket)) => self.breaker.record_success(ticket),
            (None, Some(ticket)) => self.breaker.release(ticket),
            (_, None) => {}
        }
    }

    pub(super) fn limits_items(&self) -> bool {
        self.call.is_some_and(|call| call.allowed.limits_items)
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
        if let Some(ticket) = self.ticket.take() {
            self.breaker.record_failure(ticket, text);
        }
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.release();
    }
}
