//! What a breaker is told of a call. It judges the callee, never the caller.

use std::fmt::Display;
use std::mem;
use std::time::Duration;

use super::Classifier;
use crate::base::{Cause, Deadline, Elapsed, Error, Span, Tick};
use crate::breaker::{CircuitBreaker, Class, Ticket};
use crate::engine::{Cx, Ending, PollState, Report, Signal, TimeAllowed};
use crate::observe::Event;

/// How long a call must run before a caller's deadline counts, if `slow_after` is not set.
const LONG_ENOUGH: Span = Span::of(Duration::from_secs(1));

/// A breaker, and the call that it has admitted.
pub(super) struct Admission {
    pub(super) breaker: CircuitBreaker,
    ticket: Option<Ticket>,
    /// `None` until the first attempt starts. A call that never got so far says nothing.
    call: Option<Call>,
}

#[derive(Clone, Copy)]
struct Call {
    started_at: Tick,
    /// When the latest attempt is cut.
    cutoff: Tick,
    /// Whether the call will by then have had a fair chance.
    is_fair: bool,
    /// Whether a deadline of this chain has passed, unlike one of a chain within it.
    was_cut: bool,
    /// How the latest attempt ended, while a retry or a fallback goes on from there.
    ended: Option<Ending>,
    /// What an error would show now.
    attempts: u32,
    began: Tick,
}

impl Call {
    /// Whether a timeout that is met at `now` says something of the callee.
    fn blames_callee(&self, now: Tick) -> bool {
        self.is_fair || !(self.was_cut || now >= self.cutoff)
    }
}

impl Admission {
    pub(super) fn new(breaker: CircuitBreaker) -> Self {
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
                cutoff: allowed.cutoff,
                is_fair: allowed.cutoff.since(started_at) >= self.fair_chance(allowed),
                was_cut: false,
                ended: None,
                attempts: *state.attempts(),
                began,
            });
        }
        let Some(call) = &mut self.call else { return };
        call.was_cut |= report.was_cut;
        call.ended = call.ended.or(match report.recovered_from {
            Some(Ending::Timeout(_)) if !call.blames_callee(state.now()) => Some(Ending::Other),
            ending => ending,
        });
    }

    /// How long a call must have run for a cut to count against the callee.
    fn fair_chance(&self, allowed: TimeAllowed) -> Span {
        let default = if allowed.is_own { Span::FOREVER } else { LONG_ENOUGH };
        allowed.own_limit.half().min(self.breaker.slow_after().unwrap_or(default))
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
        let Some(Call { cutoff, attempts, began, .. }) =
            self.call.filter(|_| self.ticket.is_some())
        else {
            self.release();
            return last_failure;
        };
        let elapsed = Elapsed::Fixed(cutoff.since(began));
        let mut error = Error::new(Cause::Timeout(deadline), attempts, elapsed, last_failure);
        self.judge(&mut error, classifier, &mut || cutoff);
        error.last_failure
    }

    fn judge<E: Display>(
        &mut self,
        error: &mut Error<E>,
        classifier: &mut dyn Classifier<E>,
        now: &mut dyn FnMut() -> Tick,
    ) {
        let Some(call) = self.call else { return self.release() };
        // A cut that finds no attempt running is judged by how the last one ended.
        let cause = match (&error.cause, call.ended) {
            (Cause::Failed, _) | (Cause::Timeout(_), Some(Ending::Failure)) => Cause::Failed,
            (Cause::Timeout(_), Some(Ending::Timeout(deadline))) => Cause::Timeout(deadline),
            (&Cause::Timeout(deadline), None) if call.blames_callee(now()) => {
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
