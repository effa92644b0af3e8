//! The filters of a retry, each with its schedule and its own count.

use super::{Twin, Verdict};
use crate::{
    base::{Error, Span, StopReason, Tick},
    engine::{Run, Share},
    ops::count::Count,
    schedule::Schedule,
};

/// One arm, or a pair of the earlier arms and one more.
pub trait Arms<E> {
    /// The wait that the first matching arm asks for. A wait that is demanded goes into `error`.
    fn next_wait(
        &mut self,
        error: &mut Error<E>,
        began: Tick,
        run: &mut Run,
    ) -> Result<Span, StopReason>;

    fn reset(&mut self);
}

pub struct Arm<F, S> {
    rule: Share<(F, S)>,
    count: Count,
}

impl<F, S> Arm<F, S> {
    #[inline]
    pub(crate) fn new(filter: F, schedule: S) -> Self {
        Self { rule: Share::Owned((filter, schedule)), count: Count::default() }
    }
}

impl<F: FnMut(&Error<E>) -> V, V: Into<Verdict>, S: Schedule, E> Arms<E> for Arm<F, S> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next_wait(
        &mut self,
        error: &mut Error<E>,
        began: Tick,
        run: &mut Run,
    ) -> Result<Span, StopReason> {
        self.rule.with(
            #[cfg_attr(not(debug_assertions), inline(always))]
            |(filter, schedule)| {
                let verdict = filter(error).into();
                run.user_code_ran();
                match verdict {
                    Verdict::Stop => return Err(StopReason::NotRetryable),
                    Verdict::Retry => {}
                    Verdict::RetryAfter(wait) => {
                        error.retry_after = error.retry_after.max(Some(wait))
                    }
                }
                self.count.next_wait(schedule, error.retry_after.unwrap_or_default(), began, run)
            },
        )
    }

    #[inline]
    fn reset(&mut self) {
        self.count = Count::default();
    }
}

impl<A: Arms<E>, B: Arms<E>, E> Arms<E> for (A, B) {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next_wait(
        &mut self,
        error: &mut Error<E>,
        began: Tick,
        run: &mut Run,
    ) -> Result<Span, StopReason> {
        match self.0.next_wait(error, began, run) {
            Err(StopReason::NotRetryable) => self.1.next_wait(error, began, run),
            decided => decided,
        }
    }

    #[inline]
    fn reset(&mut self) {
        self.0.reset();
        self.1.reset();
    }
}

impl<F, S> Twin for Arm<F, S> {
    fn twin(&mut self) -> Self {
        Self { rule: self.rule.fork(), count: Count::default() }
    }
}
