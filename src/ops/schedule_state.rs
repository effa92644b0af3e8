use std::time::Duration;

use crate::base::{Span, StopReason, Tick};
use crate::engine::PollState;
use crate::schedule::{Internal, Schedule, Step, fresh_seed};

/// Where one call stands in a schedule.
#[derive(Clone, Copy, Default)]
pub(super) struct ScheduleState {
    /// Wider than a step's count, because padding here would make a chain slower to build.
    waits: u64,
    pub(super) previous: Span,
}

impl ScheduleState {
    /// Takes the next wait from `schedule`, raised to `at_least` and then spread out before `cutoff`.
    #[inline]
    pub(super) fn next_wait(
        &mut self,
        schedule: &impl Schedule,
        at_least: Duration,
        began: Tick,
        cutoff: Tick,
        state: &mut PollState,
    ) -> Result<Span, StopReason> {
        if !(at_least.is_zero() && self.skip_instant(schedule)) {
            self.waits += 1;
            let elapsed = state.now().since(began);
            self.previous = self.ask(schedule, at_least, elapsed, cutoff, state)?;
        }
        Ok(self.previous)
    }

    /// Takes the next wait if it is known to be zero.
    #[inline]
    pub(super) fn skip_instant(&mut self, schedule: &impl Schedule) -> bool {
        let is_instant = schedule.is_instant(self.waits + 1, Internal);
        if is_instant {
            *self = Self { waits: self.waits + 1, previous: Span::ZERO };
        }
        is_instant
    }

    /// Counts `wait` in place of the schedule's own, if the schedule has a retry and the time for it.
    #[cold]
    pub(super) fn exact_wait(
        &mut self,
        schedule: &dyn Schedule,
        wait: Duration,
        began: Tick,
        state: &mut PollState,
    ) -> Result<Span, StopReason> {
        self.waits += 1;
        let step = self.step(state.now().since(began));
        let mut allows =
            |wait| state.call_user(|| schedule.delay(&step.waiting_exactly(wait)).is_some());
        if allows(wait) {
            self.previous = Span::of(wait);
            Ok(self.previous)
        } else if allows(Duration::ZERO) {
            Err(StopReason::NoTimeLeft)
        } else {
            Err(StopReason::ScheduleSpent)
        }
    }

    #[inline]
    fn step(&self, elapsed: Span) -> Step {
        let retry = u32::try_from(self.waits).unwrap_or(u32::MAX);
        Step::new(retry, elapsed.duration(), self.previous.duration(), fresh_seed())
    }

    /// Out of line: a real wait follows, and every chain's poll is smaller for it.
    #[inline(never)]
    fn ask(
        &self,
        schedule: &impl Schedule,
        at_least: Duration,
        elapsed: Span,
        cutoff: Tick,
        state: &mut PollState,
    ) -> Result<Span, StopReason> {
        let step = self.step(elapsed);
        let demanding = step.waiting_at_least(at_least);
        match consult(schedule, state, || schedule.delay(&demanding)) {
            Some(wait) if wait > at_least || at_least.is_zero() => Ok(Span::of(wait)),
            Some(_) => {
                // Finite even with no deadline, so that the addition cannot make a wait endless.
                let time_left = Duration::from_nanos(cutoff.since(state.now()).nanos());
                Ok(Span::of(consult(schedule, state, || {
                    demanding.spread_wait(schedule, time_left)
                })))
            }
            None if !at_least.is_zero() && schedule.delay(&step).is_some() => {
                Err(StopReason::NoTimeLeft)
            }
            None => Err(StopReason::ScheduleSpent),
        }
    }
}

/// The library's own schedules cannot block, so they cost no new reading of the clock.
#[inline]
fn consult<R>(schedule: &impl Schedule, state: &mut PollState, ask: impl FnOnce() -> R) -> R {
    if schedule.runs_user_code(Internal) { state.call_user(ask) } else { ask() }
}

/// A schedule that has just set a wait, and where the call stands in it.
pub struct Cursor<'a> {
    pub(super) schedule: &'a dyn Schedule,
    pub(super) state: ScheduleState,
}

impl Cursor<'_> {
    /// Whether a retry that has been held up may still be made, after `wait` from now. The schedule
    /// is shown the same `previous` wait as when it allowed that retry.
    #[cold]
    pub(super) fn allows(
        &self,
        wait: Span,
        previous: Span,
        began: Tick,
        state: &mut PollState,
    ) -> bool {
        let step = ScheduleState { previous, ..self.state }.step(state.now().since(began));
        state.call_user(|| self.schedule.delay(&step.waiting_exactly(wait.duration()))).is_some()
    }

    /// Whether the schedule has another retry.
    #[cold]
    pub(super) fn has_next(mut self, began: Tick, state: &mut PollState) -> bool {
        self.state.waits += 1;
        let step = self.state.step(state.now().since(began));
        state.call_user(|| self.schedule.delay(&step)).is_some()
    }

    /// When the schedule would be spent, if the call retried now and each attempt failed at once.
    #[cold]
    pub(super) fn ends(mut self, began: Tick, cutoff: Tick, state: &mut PollState) -> Tick {
        const MOST_STEPS: u32 = 100;
        let mut time = state.now();
        for _ in 0..MOST_STEPS {
            self.state.waits += 1;
            let step = self.state.step(time.since(began));
            let Some(wait) = state.call_user(|| self.schedule.delay(&step)) else {
                return time;
            };
            self.state.previous = Span::of(wait);
            time = time.plus(self.state.previous);
            if time >= cutoff {
                break;
            }
        }
        Tick::NEVER
    }
}
