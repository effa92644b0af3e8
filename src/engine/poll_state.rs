use std::pin::Pin;
use std::task::{Context, Waker};

use super::timer::runtime_has_passed;
use super::{Driver, Observers, Operator};
use crate::base::{Origin, Span, Tick};
use crate::deadline::Effects;
use crate::observe::Event;

/// What all the operators of a chain share during one poll: the task, the clock and the timer.
#[repr(C)] // Fields that start alike lie together, and are set together.
pub struct PollState<'a, 'b> {
    pub(super) cx: &'a mut Context<'b>,
    pub(super) driver: Pin<&'a mut Driver>,
    /// The earliest time that an operator is waiting for.
    pub(super) wake_at: Tick,
    /// The deadline that an enclosing chain has propagated to this one, or `NEVER`.
    pub(super) inherited: Tick,
    /// Deadlines and waits up to here are over.
    ///
    /// It moves when the timer fires, not whenever the clock is read, because only then has the
    /// runtime also delivered the answers that arrived in time.
    pub(super) reached: Tick,
    /// No time after this has come. After a late poll, the runtime may or may not have got through
    /// the stretch from `reached` to here.
    pub(super) horizon: Tick,
    /// The latest reading of the clock, until user code runs: that may block.
    pub(super) now: Option<Tick>,
    /// Set if the error on its way down is an attempt's failure that stands for this deadline.
    pub(crate) timed_out_by: Option<Tick>,
    /// The latest deadline that any error of this poll has stood for.
    pub(super) blamed: Option<Tick>,
    /// The longest wait that a filter has demanded in this poll, for a failure of the operation.
    pub(crate) demanded: Span,
    /// The effects of the inherited deadline, up to the attempt that is being polled.
    pub(super) seen: Effects,
    /// What the nearest failover has chosen, while it polls the operators above it.
    pub(crate) endpoint: Option<u32>,
}

impl PollState<'_, '_> {
    #[inline]
    pub(crate) fn origin(&self) -> Origin {
        self.driver.timer.origin()
    }

    /// What the chains inside failed attempts have made beyond one attempt each. Errors add it.
    #[inline]
    pub(crate) fn nested_attempts(&mut self) -> &mut i32 {
        self.driver.as_mut().project().nested_attempts
    }

    /// The count that numbers the attempts.
    #[inline]
    pub(crate) fn attempts(&mut self) -> &mut u32 {
        self.driver.as_mut().project().attempts
    }

    #[inline]
    pub(crate) fn now(&mut self) -> Tick {
        match self.now {
            Some(now) => now,
            None => *self.now.insert(self.driver.timer.read_clock()),
        }
    }

    #[inline]
    pub(super) fn user_code_ran(&mut self) {
        self.now = None;
    }

    /// Runs code of the user's, which may block, so the clock must be read again after it.
    #[inline]
    pub(crate) fn call_user<R>(&mut self, call: impl FnOnce() -> R) -> R {
        self.user_code_ran();
        call()
    }

    /// [`call_user`](Self::call_user) for a poll. Operators get the task's context only so.
    #[inline]
    pub(crate) fn poll_user<R>(&mut self, poll: impl FnOnce(&mut Context<'_>) -> R) -> R {
        self.user_code_ran();
        poll(self.cx)
    }

    #[inline]
    pub(crate) fn emit(&mut self, observers: Observers, event: &Event<'_>) {
        self.call_user(|| observers.emit(event));
    }

    #[inline]
    pub(crate) fn waker(&self) -> &Waker {
        self.cx.waker()
    }

    /// Tells the guards in `inner` of the wait that a filter has just demanded, if it has.
    #[inline]
    pub(crate) fn pass_demand_to(&mut self, inner: Pin<&mut impl Operator>) {
        let wait = self.demanded;
        if wait != Span::ZERO {
            self.call_user(|| inner.pause_guards(wait));
        }
    }

    /// Whether `time` has come. If not, the chain is woken when it does.
    #[inline]
    pub(crate) fn has_reached(&mut self, time: Tick) -> bool {
        !self.waits_for(time) && self.is_over(time)
    }

    /// Has the chain woken at `time`, if that is certain not to have come.
    #[inline]
    fn waits_for(&mut self, time: Tick) -> bool {
        let is_ahead = time > self.horizon;
        if is_ahead {
            self.wake_at = self.wake_at.min(time);
        }
        is_ahead
    }

    /// [`has_reached`](Self::has_reached) for a time up to the horizon.
    #[inline(never)]
    fn is_over(&mut self, time: Tick) -> bool {
        let is_over =
            time <= self.reached || self.origin().instant_of(time).is_some_and(runtime_has_passed);
        if !is_over {
            self.wake_at = self.wake_at.min(time);
        }
        is_over
    }

    /// The nearer of `time` and the inherited deadline.
    #[inline]
    pub(crate) fn or_inherited(&self, time: Tick) -> Tick {
        self.inherited.min(time)
    }

    #[inline]
    pub(super) fn may_start(&mut self, cutoff: Tick) -> bool {
        self.is_before(self.or_inherited(cutoff))
    }

    /// Whether `time` has come, and `cutoff` has not.
    #[inline]
    pub(super) fn comes_first(&mut self, time: Tick, cutoff: Tick) -> bool {
        !self.waits_for(time) && self.is_over_before(time, cutoff)
    }

    /// Out of line, since every operator asks.
    #[cold]
    #[inline(never)]
    fn is_over_before(&mut self, time: Tick, cutoff: Tick) -> bool {
        let cutoff = self.or_inherited(cutoff);
        self.is_over(time) && (cutoff == Tick::NEVER || self.now() < cutoff)
    }

    /// Asks the clock itself, not the timer, so it is for when no answer can be on its way.
    #[inline]
    pub(crate) fn is_before(&mut self, time: Tick) -> bool {
        if time == Tick::NEVER {
            return true;
        }
        let now = self.now();
        if now >= time {
            (self.reached, self.horizon) = (now, now);
        }
        now < time
    }

    /// When to start again after `wait`. For a zero wait that is usually a time already reached.
    #[inline]
    pub(crate) fn restart_after(&mut self, wait: Span) -> Tick {
        let now = self.now();
        match wait {
            Span::ZERO if self.driver.as_mut().project().spin_guard.may_restart(now) => {
                Tick::ORIGIN
            }
            Span::ZERO => now.plus(Span::TIMER_TICK),
            wait => now.plus(wait),
        }
    }

    /// Whether the chain's previous poll returned `Pending`.
    #[inline]
    pub(crate) fn was_pending(&self) -> bool {
        self.driver.spin_guard.was_pending()
    }
}
