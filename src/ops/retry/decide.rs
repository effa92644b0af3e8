//! Whether a failure is retried, and after how long.

use std::mem;

use super::{Rules, Settings, Timing};
use crate::base::{Cause, Span, StopReason, Tick};
use crate::breaker::CircuitBreaker;
use crate::budget::RetryBudget;
use crate::engine::{Cx, ErrorSlot, PollState};
use crate::observe::Event;

/// The wait before a retry.
#[derive(Clone, Copy)]
pub struct Wait {
    pub(super) length: Span,
    /// The part of it that must end before the deadline, or the retry gives up at once.
    pub(super) must_fit: Option<Span>,
    /// Which rule set it, from 0.
    pub(super) rule: u32,
    /// That rule's wait before this one, with which its schedule is asked again.
    pub(super) previous: Span,
    /// Whether the retry is an endpoint's first attempt. That adds to no storm, so it costs no budget.
    pub(super) is_diverted: bool,
}

/// The wait after the error in the slot, for a retry whose first attempt `began`.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn next_wait<E>(
    began: Tick,
    rules: &mut dyn Rules<E>,
    settings: &mut impl Settings<E>,
    cx: &mut Cx<E>,
) -> Result<Wait, StopReason> {
    if cx.error_is_final() {
        let is_timeout = cx.error.get().is_timeout();
        return Err(if is_timeout { StopReason::NoTimeLeft } else { StopReason::NotRetryable });
    }
    if settings.reset().is_some_and(|reset| reset.forbids_retry()) {
        return Err(StopReason::NotRetryable);
    }
    if cx.error.earlier.is_some() {
        add_earlier_demands(rules, cx.error, cx.state);
    }
    let cutoff = cx.state.or_inherited(cx.cutoff);
    let mut breaker =
        settings.breaker().filter(|_| !matches!(cx.error.get().cause, Cause::Rejected(_)));
    let wait = loop {
        let open_for = breaker.map_or(Span::ZERO, CircuitBreaker::stays_open_for);
        let (previous, passed, is_diverted) = Default::default();
        let timing = Timing { began, cutoff, open_for, previous, passed, is_diverted };
        let matched = rules.next_wait(cx.error.get(), Some(&timing), cx.state);
        let wait = matched.unwrap_or(Err(StopReason::NotRetryable))?;
        let demand = cx.error.get().retry_after.map(Span::of);
        let must_fit = if settings.gives_up_early() { Some(wait) } else { demand };
        check_fit(must_fit, cx)?;
        let (rule, is_diverted) = (timing.passed.get(), timing.is_diverted.get());
        let previous = timing.previous.get();
        match breaker.take() {
            Some(breaker) if wait < open_for => reject_now(breaker, cx),
            _ => break Wait { length: wait, must_fit, rule, previous, is_diverted },
        }
    };
    if let Some(account) = settings.account()
        && !wait.is_diverted
        && leads_to_retry(wait, cx)
        && !account.budget.try_retry()
    {
        return Err(StopReason::BudgetSpent);
    }
    Ok(wait)
}

/// False if a deadline or a `stop_on` will cut the wait. It then costs no budget and runs no `before_retry`.
#[inline]
pub(super) fn leads_to_retry<E>(wait: Wait, cx: &mut Cx<E>) -> bool {
    !cx.is_stopping() && cx.state.now().plus(wait.length) < cx.state.or_inherited(cx.cutoff)
}

/// Tells hooks and observers of the wait that begins now, and gives its length.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn announce<E, X: Settings<E>>(
    wait: Wait,
    began: Tick,
    rules: &mut dyn Rules<E>,
    settings: &mut X,
    cx: &mut Cx<E>,
) -> Result<Span, StopReason> {
    // Past the deadline there is no coming wait to announce.
    if (X::HAS_LISTENER || !cx.observers.is_empty()) && cx.may_start() {
        let before = cx.state.now();
        settings.before_wait(cx.error.get(), wait.length, cx.state);
        // A hook may have blocked.
        if cx.state.now() != before {
            check_again(wait, began, rules, cx)?;
        }
        cx.emit(|error| Event::RetryScheduled {
            wait: wait.length.duration(),
            cause: error.view(),
            budget_left: settings.budget().map(RetryBudget::remaining),
        });
    }
    Ok(wait.length)
}

/// Whether the deadline and the schedule's `within` still allow a wait that hooks have held up.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn check_again<E>(
    wait: Wait,
    began: Tick,
    rules: &mut dyn Rules<E>,
    cx: &mut Cx<E>,
) -> Result<(), StopReason> {
    check_fit(wait.must_fit, cx)?;
    let is_allowed = rules.cursor_of(wait.rule).allows(wait.length, wait.previous, began, cx.state);
    is_allowed.then_some(()).ok_or(StopReason::ScheduleSpent)
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn check_fit<E>(wait: Option<Span>, cx: &mut Cx<E>) -> Result<(), StopReason> {
    wait.is_none_or(|wait| cx.fits(wait)).then_some(()).ok_or(StopReason::NoTimeLeft)
}

/// Replaces the error with the rejection that the retry would have met after its wait.
#[cold]
fn reject_now<E>(breaker: &CircuitBreaker, cx: &mut Cx<E>) {
    let admission = cx.state.call_user(|| breaker.admit());
    match admission {
        // It was reset in between.
        Ok(ticket) => breaker.release(ticket),
        Err(rejection) => {
            cx.emit(|_| Event::Rejected { rejection: &rejection });
            cx.error.change_cause(Cause::Rejected(rejection));
        }
    }
}

/// Shows the filters the attempts of a hedge that failed before the last, for the waits they demand.
#[cold]
fn add_earlier_demands<E>(
    rules: &mut dyn Rules<E>,
    slot: &mut ErrorSlot<E>,
    state: &mut PollState,
) {
    let mut all = slot.earlier.take();
    let error = slot.get();
    for earlier in all.iter_mut().flatten() {
        let borrows = earlier.lacks_failure();
        if borrows {
            mem::swap(&mut earlier.last_failure, &mut error.last_failure);
        }
        if !earlier.lacks_failure() {
            let _ = rules.next_wait(earlier, None, state);
        }
        if borrows {
            mem::swap(&mut earlier.last_failure, &mut error.last_failure);
        }
        error.retry_after = error.retry_after.max(earlier.retry_after);
    }
    slot.earlier = all;
}
