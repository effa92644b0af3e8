use std::fmt;
use std::pin::Pin;
use std::task::Context;

use pin_project::pin_project;
use tokio::time::Instant;

use super::spin_guard::SpinGuard;
use super::timer::{Phase, Timer};
use super::{LatestInherited, PollState, Shape};
use crate::base::{Span, Tick};

/// What a chain's operators share from one poll to the next.
#[pin_project]
pub(crate) struct Driver {
    #[pin]
    pub(super) timer: Timer,
    pub(super) spin_guard: SpinGuard,
    pub(super) attempts: u32,
    pub(super) nested_attempts: i32,
    pub(super) latest_inherited: LatestInherited,
}

impl Driver {
    #[inline]
    pub(crate) fn new() -> Self {
        Self {
            timer: Timer::Unarmed(Phase::Unpolled),
            spin_guard: SpinGuard::default(),
            attempts: 0,
            nested_attempts: 0,
            latest_inherited: LatestInherited::default(),
        }
    }

    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        matches!(self.timer, Timer::Unarmed(Phase::Finished))
    }
}

/// The beginning and the end of a poll.
impl<'a, 'b> PollState<'a, 'b> {
    #[inline]
    pub(crate) fn new(driver: Pin<&'a mut Driver>, cx: &'a mut Context<'b>) -> Self {
        let (now, reached, fired_by, wake_at) = (None, None, None, None);
        let (inherited, timed_out_by, blamed, endpoint) = (None, None, None, None);
        Self {
            cx,
            driver,
            now,
            reached,
            fired_by,
            wake_at,
            inherited,
            timed_out_by,
            blamed,
            endpoint,
            demanded: Span::ZERO,
        }
    }

    /// False if the chain has finished.
    #[inline]
    pub(crate) fn begin<S: Shape>(&mut self) -> bool {
        // What is usual is inline: a future's first poll, a stream's next item, and an answer in time.
        match self.driver.timer {
            Timer::Unarmed(Phase::Idle { .. }) if S::MANY => {}
            Timer::Unarmed(Phase::Unpolled) if !S::MANY => self.start_clock(),
            Timer::Armed { ref sleep, .. } if !sleep.is_elapsed() => {}
            _ => return self.check_timer(),
        }
        true
    }

    #[inline]
    fn start_clock(&mut self) {
        let origin = Phase::Idle { instant: Instant::now(), tick: Tick::ORIGIN };
        self.driver.as_mut().project().timer.set_unarmed(origin);
        self.now = Some(Tick::ORIGIN);
    }

    #[cold]
    fn check_timer(&mut self) -> bool {
        self.driver.as_mut().project().timer.follow_shared();
        match self.driver.timer {
            Timer::Unarmed(Phase::Unpolled) => self.start_clock(),
            Timer::Unarmed(Phase::Finished) => return false,
            Timer::Armed { at, .. } if self.driver.timer.has_fired() => {
                self.driver.as_mut().project().timer.disarm();
                self.fired_by = Some(self.now());
                // The timer of a runtime that has shut down fires early.
                self.reached = self.fired_by.min(Some(at));
            }
            _ => {}
        }
        true
    }

    /// Arms the timer for the earliest time that an operator waits for. False if the inherited
    /// deadline has passed instead.
    #[inline(never)]
    pub(crate) fn end_pending(&mut self, shape: &mut impl Shape) -> bool {
        if self.inherited.is_some() && self.has_passed_inherited() {
            return false;
        }
        let driver = self.driver.as_mut().project();
        driver.spin_guard.note_pending();
        if self.inherited.is_none() {
            *driver.latest_inherited = LatestInherited::NEVER;
        }
        driver.timer.arm(self.wake_at.unwrap_or(Tick::NEVER), shape, self.cx);
        true
    }

    #[inline]
    pub(crate) fn note_item(&mut self) {
        self.driver.as_mut().project().spin_guard.note_item();
    }

    #[inline]
    pub(crate) fn end_finished(&mut self) {
        self.driver.as_mut().project().timer.set_unarmed(Phase::Finished);
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chain")
            .field("attempts", &self.attempts)
            .field("finished", &self.is_finished())
            .finish_non_exhaustive()
    }
}
