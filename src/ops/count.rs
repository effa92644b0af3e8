use std::time::Duration;

use crate::{
    engine::Run,
    error::StopReason,
    schedule::{Schedule, Step, fresh_seed},
    time::{Span, Tick},
};

/// Where one call stands in a schedule.
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(4))]
pub(super) struct Count {
    waits: u32,
    previous: Span,
}

impl Count {
    /// Takes the next wait from `schedule`, raised to `at_least`.
    ///
    /// `last_read` is a recent reading of the clock. User code may have run since.
    pub(super) fn next_wait(
        &mut self,
        schedule: &impl Schedule,
        at_least: Duration,
        (began, last_read): (Tick, Tick),
        run: &mut Run,
    ) -> Result<Span, StopReason> {
        self.waits = self.waits.saturating_add(1);
        let (retry, previous, seed) = (self.waits, self.previous.duration(), fresh_seed());
        let step = |now: Tick| Step::new(retry, now.since(began).duration(), previous, seed);
        let ask = |now| schedule.delay(&step(now).waiting_at_least(at_least));

        // One reading after the filter and the schedule serves both, unless either has blocked.
        let mut answer = ask(last_read);
        run.user_code_ran();
        let now = run.now();
        if now.since(last_read) >= Span::TIMER_TICK {
            answer = ask(now);
            run.user_code_ran();
        }

        match answer {
            Some(wait) => {
                self.previous = Span::of(wait.max(at_least));
                Ok(self.previous)
            }
            None if !at_least.is_zero() && schedule.delay(&step(now)).is_some() => {
                Err(StopReason::NoTimeLeft)
            }
            None => Err(StopReason::ScheduleSpent),
        }
    }
}
