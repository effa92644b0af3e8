use std::fmt;
use std::pin::Pin;
use std::task::Context;

use pin_project::pin_project;

use super::spin_guard::SpinGuard;
use super::timer::{Found, Timer};
use super::{LatestInherited, PollState, Shape};
use crate::base::{Span, Tick};
use crate::deadline::Effects;

/// What a chain's operators share from one poll to the next.
#[pin_project]
#[repr(C)] // Zeros that follow the timer's padding would be built on the stack and copied.
pub(crate) struct Driver {
    pub(super) spin_guard: SpinGuard,
    pub(super) attempts: u32,
    pub(super) nested_attempts: i32,
    pub(super) latest_inherited: LatestInherited,
    #[pin]
    pub(super) timer: Timer,
}

impl Driver {
    #[inline]
    pub(crate) fn new() -> Self {
        Self {
            timer: Timer::new(),
            spin_guard: SpinGuard::default(),
            attempts: 0,
            nested_attempts: 0,
            latest_inherited: LatestInherited::default(),
        }
    }

    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        self.timer.is_finished()
    }
}

/// The beginning and the end of a poll.
impl<'a, 'b> PollState<'a, 'b> {
    #[inline]
    pub(crate) fn new(driver: Pin<&'a mut Driver>, cx: &'a mut Context<'b>) -> Self {
        Self {
            cx,
            driver,
            wake_at: Tick::NEVER,
            inherited: Tick::NEVER,
            reached: Tick::ORIGIN,
            horizon: Tick::ORIGIN,
            now: None,
            seen: Effects::default(),
            timed_out_by: None,
            blamed: None,
            demanded: Span::ZERO,
            endpoint: None,
        }
    }

    /// False if the chain has finished.
    #[inline]
    pub(crate) fn begin<S: Shape>(&mut self) -> bool {
        match self.driver.as_mut().project().timer.glance::<S>() {
            Some(found) => self.take_in(found),
            None => self.check_timer(),
        }
    }

    #[cold]
    fn check_timer(&mut self) -> bool {
        let found = self.driver.as_mut().project().timer.look(self.cx.waker());
        self.take_in(found)
    }

    #[inline]
    fn take_in(&mut self, found: Found) -> bool {
        match found {
            Found::Nothing => {}
            Found::FirstPoll => self.now = Some(Tick::ORIGIN),
            Found::Fired(at) => {
                self.horizon = self.now();
                // The timer of a runtime that has shut down fires early.
                self.reached = self.horizon.min(at);
            }
            Found::Finished => return false,
        }
        true
    }

    /// Arms the timer for the earliest time that an operator waits for. False if the inherited
    /// deadline has passed instead.
    #[inline(never)]
    pub(crate) fn end_pending(&mut self, shape: &mut impl Shape) -> bool {
        if self.inherited != Tick::NEVER {
            return self.end_pending_under_inherited(shape);
        }
        *self.driver.as_mut().project().latest_inherited = LatestInherited::NEVER;
        self.wait(shape);
        true
    }

    #[cold]
    #[inline(never)]
    fn end_pending_under_inherited(&mut self, shape: &mut impl Shape) -> bool {
        let has_time = !self.has_reached(self.inherited);
        if has_time {
            self.wait(shape);
        }
        has_time
    }

    #[inline(always)]
    fn wait(&mut self, shape: &mut impl Shape) {
        let driver = self.driver.as_mut().project();
        driver.spin_guard.note_pending();
        driver.timer.arm(self.wake_at, shape, self.cx);
    }

    #[inline]
    pub(crate) fn note_item(&mut self) {
        self.driver.as_mut().project().spin_guard.note_item();
    }

    #[inline]
    pub(crate) fn end_finished(&mut self) {
        self.driver.as_mut().project().timer.finish();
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
