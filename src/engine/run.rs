use super::{
    Audience, Scope,
    pace::Pace,
    timer::{Timer, runtime_has_passed},
};
use crate::{
    base::{Anchor, Cause, Elapsed, Error, Span, Tick},
    observe::Event,
};

/// What all the operators of a chain share during one poll: the clock, the timer and the counts.
pub struct Run<'a> {
    pub(super) timer: &'a Timer,
    /// The latest reading of the clock, until user code runs: that may block.
    pub(super) now: Option<Tick>,
    /// Deadlines and waits up to here are over.
    ///
    /// It moves when the timer fires, not whenever the clock is read, because only then has the
    /// runtime also delivered the answers that arrived in time.
    pub(super) reached: Tick,
    /// The time at which this poll found the timer fired. After a late poll, the runtime may or may
    /// not have got through the stretch from `reached` to here.
    pub(super) fired_by: Tick,
    /// The earliest time that an operator is waiting for.
    pub(super) wake_at: Tick,
    pub(super) pace: &'a mut Pace,
    pub(crate) attempts: &'a mut u32,
    /// A stream was starting, connecting or waiting to in this poll, so it was not up before now.
    pub(crate) connecting: bool,
    /// How often the operation has failed in this poll, by which a hedge knows its latest failure.
    pub(crate) failures: u32,
}

impl Run<'_> {
    #[inline]
    pub(crate) fn anchor(&self) -> Anchor {
        self.timer.anchor()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn now(&mut self) -> Tick {
        match self.now {
            Some(now) => now,
            None => *self.now.insert(self.timer.read_clock()),
        }
    }

    /// Call after anything of the user's has run: a closure, a poll, a destructor.
    #[inline]
    pub(crate) fn user_code_ran(&mut self) {
        self.now = None;
    }

    /// Whether `time` has come. If not, the chain is woken when it does.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn has_reached(&mut self, time: Tick) -> bool {
        let reached = time <= self.reached
            || (time <= self.fired_by
                && self.anchor().instant_of(time).is_some_and(runtime_has_passed));
        if !reached {
            self.wake_at = self.wake_at.min(time);
        }
        reached
    }

    /// Whether to act on `time`: it has come, and no deadline further down has, which would win.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn is_turn<E>(&mut self, time: Tick, scope: Scope<'_, E>) -> bool {
        self.has_reached(time) && self.lies_ahead(scope.cutoff)
    }

    /// Whether there is time left to start something.
    ///
    /// If not, return `Pending`: the operator whose deadline has passed ends you in this same poll.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn may_start<E>(&mut self, scope: Scope<'_, E>) -> bool {
        self.is_before(scope.cutoff)
    }

    /// Asks the clock itself, not the timer, so it is for when no answer can be on its way.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn is_before(&mut self, time: Tick) -> bool {
        let before = self.lies_ahead(time);
        if !before {
            self.reached = self.now();
        }
        before
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn lies_ahead(&mut self, time: Tick) -> bool {
        time == Tick::NEVER || self.now() < time
    }

    /// When to start again after `wait`. For a zero wait that is usually a time already reached.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn restart_after(&mut self, wait: Span) -> Tick {
        let now = self.now();
        match wait {
            Span::ZERO if self.pace.may_restart(now) => Tick::ORIGIN,
            Span::ZERO => now.plus(Span::TIMER_TICK),
            wait => now.plus(wait),
        }
    }

    /// Whether the chain's previous poll returned `Pending`.
    #[inline]
    pub(crate) fn was_pending(&self) -> bool {
        self.pace.was_pending()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn tell<'e, E>(
        &mut self,
        audience: Audience<'_, E>,
        event: impl FnOnce() -> Event<'e>,
    ) {
        if audience.listeners.is_some() {
            audience.tell(event);
            self.user_code_ran();
        }
    }

    /// An error of the operation's own that happens now.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn failure<E>(&mut self, scope: Scope<'_, E>, failure: E) -> Error<E> {
        self.failures = self.failures.wrapping_add(1);
        self.error(scope, Some(failure))
    }

    /// Any other error that happens now.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn interruption<E>(
        &mut self,
        scope: Scope<'_, E>,
        cause: Cause,
        last_failure: Option<E>,
    ) -> Error<E> {
        Error { cause, ..self.error(scope, last_failure) }
    }

    /// User code has led to every error, if only a destructor.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn error<E>(&mut self, scope: Scope<'_, E>, last_failure: Option<E>) -> Error<E> {
        self.user_code_ran();
        let anchor = self.anchor();
        let began = anchor.instant_of(scope.began).unwrap_or(anchor.instant);
        Error {
            cause: Cause::Failed,
            attempts: *self.attempts,
            elapsed: Elapsed::RunningSince(began),
            stop_reason: None,
            retry_after: None,
            last_failure,
        }
    }
}
