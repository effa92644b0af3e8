//! The filters of a retry, each with its schedule and its own count.

use std::cell::Cell;
use std::mem;
use std::pin::Pin;

use super::Verdict;
use crate::base::{Error, Span, StopReason, Tick};
use crate::engine::{Closure, Forkable, PollState};
use crate::ops::schedule_state::{Cursor, ScheduleState};
use crate::schedule::Schedule;

/// One rule, or a pair of the earlier rules and one more.
pub trait Rules<E>: AsDyn<E> {
    /// The wait that the first matching rule asks for, if one matches. A wait that is demanded goes
    /// into `error`. With no `timing`, only that demand is wanted.
    fn next_wait(
        &mut self,
        error: &mut Error<E>,
        timing: Option<&Timing>,
        state: &mut PollState,
    ) -> Option<Result<Span, StopReason>>;

    /// The schedule of the rule that follows `skip` others. It counts down those that it skips.
    fn cursor(&mut self, skip: &mut u32) -> Option<Cursor<'_>>;

    fn reset(&mut self);
}

/// Not in the trait, or it would be compiled for each filter.
impl<E> dyn Rules<E> + '_ {
    pub(super) fn cursor_of(&mut self, mut rule: u32) -> Cursor<'_> {
        self.cursor(&mut rule).expect("that rule has set a wait")
    }
}

pub struct Timing {
    /// When the first attempt began.
    pub(super) began: Tick,
    pub(super) cutoff: Tick,
    /// How long a circuit stays open. A shorter wait is not made, so the schedule does not count it.
    pub(super) open_for: Span,
    /// Set to the schedule's wait before this one.
    pub(super) previous: Cell<Span>,
    /// Counts the rules that have passed the error on.
    pub(super) passed: Cell<u32>,
    /// Set if the wait is left out, because the retry goes to an endpoint that has not been tried.
    pub(super) is_diverted: Cell<bool>,
}

/// Lets one copy of the failure path serve all rules, also those that are `dyn` already.
pub trait AsDyn<E> {
    fn as_dyn(&mut self) -> &mut dyn Rules<E>;
}

impl<R: Rules<E>, E> AsDyn<E> for R {
    fn as_dyn(&mut self) -> &mut dyn Rules<E> {
        self
    }
}

pub struct Rule<F, S> {
    closures: Closure<(F, S)>,
    waits: ScheduleState,
}

impl<F, S> Rule<F, S> {
    pub(crate) fn new(filter: F, schedule: S) -> Self {
        Self { closures: Closure(Some((filter, schedule))), waits: ScheduleState::default() }
    }
}

impl<F: FnMut(&Error<E>) -> V, V: Into<Verdict>, S: Schedule, E> Rules<E> for Rule<F, S> {
    fn next_wait(
        &mut self,
        error: &mut Error<E>,
        timing: Option<&Timing>,
        state: &mut PollState,
    ) -> Option<Result<Span, StopReason>> {
        let (filter, schedule) = self.closures.get();
        let verdict = state.call_user(|| filter(error).into());
        if is_up_to_schedule(verdict, error, timing) && self.waits.skip_instant(schedule) {
            return Some(Ok(Span::ZERO));
        }
        wait_after(verdict, schedule, &mut self.waits, error, timing, state)
    }

    fn cursor(&mut self, skip: &mut u32) -> Option<Cursor<'_>> {
        let is_wanted = mem::replace(skip, skip.saturating_sub(1)) == 0;
        is_wanted.then(|| Cursor { schedule: &self.closures.get().1, state: self.waits })
    }

    fn reset(&mut self) {
        self.waits = ScheduleState::default();
    }
}

/// Out of line, so that it is compiled once and not for each filter.
#[inline(never)]
fn wait_after<E>(
    verdict: Verdict,
    schedule: &impl Schedule,
    waits: &mut ScheduleState,
    error: &mut Error<E>,
    timing: Option<&Timing>,
    state: &mut PollState,
) -> Option<Result<Span, StopReason>> {
    verdict.note_demand(error, state);
    match verdict {
        Verdict::Pass | Verdict::NotBefore(_) => {
            timing.inspect(|timing| timing.passed.update(|passed| passed + 1));
            error.note_mismatch();
            return None;
        }
        Verdict::Stop => {
            error.note_mismatch();
            return Some(Err(StopReason::NotRetryable));
        }
        Verdict::Retry => error.note_match(None),
        Verdict::RetryAfter(wait) | Verdict::RetryExactly(wait) => error.note_match(Some(wait)),
    }
    let Some(&Timing { began, cutoff, open_for, ref previous, ref is_diverted, .. }) = timing
    else {
        return Some(Ok(Span::ZERO));
    };
    let (before, demand) = (*waits, error.retry_after.unwrap_or_default());
    previous.set(before.previous);
    let asked = if let Verdict::RetryExactly(_) = verdict {
        waits.exact_wait(schedule, demand, began, state)
    } else {
        waits.next_wait(schedule, demand, began, cutoff, state)
    };
    let Ok(wait) = asked else { return Some(asked) };
    if wait < open_for {
        *waits = before;
    }
    if error.setback().is_some_and(|setback| setback.divert(wait)) {
        is_diverted.set(true);
        return Some(Ok(Span::ZERO));
    }
    Some(Ok(wait))
}

/// Whether no demand, endpoint or open circuit has a say in the wait.
#[inline]
fn is_up_to_schedule<E>(verdict: Verdict, error: &Error<E>, timing: Option<&Timing>) -> bool {
    matches!((verdict, timing), (Verdict::Retry, Some(Timing { open_for: Span::ZERO, .. })))
        && error.trail.is_none()
        && error.retry_after.is_none()
}

impl<A: Rules<E>, B: Rules<E>, E> Rules<E> for (A, B) {
    fn next_wait(
        &mut self,
        error: &mut Error<E>,
        timing: Option<&Timing>,
        state: &mut PollState,
    ) -> Option<Result<Span, StopReason>> {
        self.0.next_wait(error, timing, state).or_else(|| self.1.next_wait(error, timing, state))
    }

    fn cursor(&mut self, skip: &mut u32) -> Option<Cursor<'_>> {
        self.0.cursor(skip).or_else(|| self.1.cursor(skip))
    }

    fn reset(&mut self) {
        self.0.reset();
        self.1.reset();
    }
}

impl<F, S> Forkable for Rule<F, S> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self { closures: Closure(None), waits: ScheduleState::default() }
    }

    fn swap_closures(mut self: Pin<&mut Self>, mut other: Pin<&mut Self>) {
        mem::swap(&mut self.closures, &mut other.closures);
    }
}
