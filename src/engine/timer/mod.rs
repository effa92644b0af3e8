mod shared;
mod waiters;

use std::mem;
use std::pin::{Pin, pin};
use std::task::{Context, Waker};

use pin_project::pin_project;
use shared::Registration;
use tokio::task::coop;
use tokio::time::{Instant, Sleep, sleep_until};

use super::Shape;
use crate::base::{Origin, Span, Tick};
use crate::deadline;

/// A chain's clock and its one timer.
#[pin_project]
pub(super) struct Timer {
    #[pin]
    state: State,
    /// `None` until the first poll.
    origin: Option<Origin>,
    /// `None` unless it is armed or shared.
    at: Option<Tick>,
}

/// While the timer is not armed, its room holds the chain's phase.
#[pin_project(project = StateProjection, project_replace = Replaced)]
enum State {
    Armed(#[pin] Sleep),
    Unarmed(Phase),
}

/// Apart from [`State`], since two short branches cost a poll less than one jump of many ways.
#[repr(u8)]
enum Phase {
    Unpolled,
    Idle {
        has_waited: bool,
    },
    Finished,
    /// It waits for its thread's timer, which fires in time or before, and then becomes armed.
    Shared(Registration),
}

/// What a poll finds when it begins.
pub(super) enum Found {
    Nothing,
    /// The clock starts now.
    FirstPoll,
    Fired(Tick),
    Finished,
}

impl Timer {
    #[inline]
    pub(super) fn new() -> Self {
        Self { state: State::Unarmed(Phase::Unpolled), origin: None, at: None }
    }

    #[inline]
    pub(super) fn is_finished(&self) -> bool {
        matches!(self.state, State::Unarmed(Phase::Finished))
    }

    /// Answers for what is usual: a future's first poll, a stream's next item, and an answer in time.
    /// For `None`, ask [`look`](Self::look).
    #[inline]
    pub(super) fn glance<S: Shape>(self: Pin<&mut Self>) -> Option<Found> {
        match self.state {
            State::Unarmed(Phase::Idle { .. }) if S::MANY => Some(Found::Nothing),
            State::Unarmed(Phase::Unpolled) if !S::MANY => Some(self.start()),
            State::Armed(ref sleep) if !sleep.is_elapsed() => Some(Found::Nothing),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn look(mut self: Pin<&mut Self>, waker: &Waker) -> Found {
        if let State::Unarmed(Phase::Shared(registration)) = &self.state
            // An outer chain's timer may be about to drop this one, which must meet their deadline first.
            && (registration.has_fired()
                || (deadline::may_be_set() && Some(self.read_clock()) >= self.at))
        {
            self.as_mut().stop_sharing();
        }
        match (&self.state, self.at) {
            (State::Unarmed(Phase::Unpolled), _) => self.start(),
            (State::Unarmed(Phase::Finished), _) => Found::Finished,
            (State::Armed(sleep), Some(at)) if sleep.is_elapsed() => {
                // With no cooperative budget left, an answered call would look pending and time out.
                if !coop::has_budget_remaining() {
                    waker.wake_by_ref();
                    return Found::Nothing;
                }
                self.disarm();
                Found::Fired(at)
            }
            _ => Found::Nothing,
        }
    }

    #[inline]
    fn start(self: Pin<&mut Self>) -> Found {
        let this = self.project();
        if let StateProjection::Unarmed(phase @ Phase::Unpolled) = this.state.project() {
            *phase = Phase::Idle { has_waited: false };
        }
        *this.origin = Some(Origin(Instant::now()));
        Found::FirstPoll
    }

    #[inline]
    pub(super) fn finish(mut self: Pin<&mut Self>) {
        match self.as_mut().project().state.project() {
            StateProjection::Unarmed(phase @ Phase::Idle { .. }) => *phase = Phase::Finished,
            _ => self.drop_and_finish(),
        }
    }

    /// Out of line, to keep tokio's destructor out of every chain's poll.
    #[inline(never)]
    fn drop_and_finish(self: Pin<&mut Self>) {
        let (mut state, finished) = (self.project().state, State::Unarmed(Phase::Finished));
        match *state {
            // This drops the timer in place, with one call less than `set`.
            State::Armed(_) => mem::forget(state.project_replace(finished)),
            State::Unarmed(_) => state.set(finished),
        }
    }

    fn disarm(self: Pin<&mut Self>) {
        let mut this = self.project();
        *this.at = None;
        this.state.set(State::Unarmed(Phase::Idle { has_waited: true }));
    }

    #[inline]
    pub(super) fn origin(&self) -> Origin {
        self.origin.expect("operators run only once the chain is polled")
    }

    /// Out of line, since every operator asks.
    #[inline(never)]
    pub(super) fn read_clock(&self) -> Tick {
        let now = Instant::now();
        self.origin().tick_at(now)
    }

    /// Has the task woken at `wake_at` or before.
    #[inline(always)]
    pub(super) fn arm<S: Shape>(
        self: Pin<&mut Self>,
        wake_at: Tick,
        shape: &mut S,
        cx: &mut Context<'_>,
    ) {
        match self.at {
            None if wake_at == Tick::NEVER => {}
            // Seldom, and in place it would have each pending item save registers.
            None if S::MANY => self.arm_seldom(wake_at, shape, cx),
            None => self.arm_anew(wake_at, shape, cx),
            // Too early is left alone: one idle wake-up costs less than a move for each stream item.
            Some(at)
                if at <= wake_at && wake_at != Tick::NEVER && shape.has_registered(cx.waker()) => {}
            Some(at) => self.rearm(at, wake_at, shape, cx),
        }
    }

    #[inline(never)]
    fn arm_seldom(
        self: Pin<&mut Self>,
        wake_at: Tick,
        shape: &mut impl Shape,
        cx: &mut Context<'_>,
    ) {
        self.arm_anew(wake_at, shape, cx);
    }

    #[inline(always)]
    fn arm_anew<S: Shape>(
        mut self: Pin<&mut Self>,
        wake_at: Tick,
        shape: &mut S,
        cx: &mut Context<'_>,
    ) {
        // A stream keeps its timer from item to item, and has nothing to gain by sharing.
        if !S::MANY && shared::is_in_task() && self.as_mut().share(wake_at, cx.waker()) {
            return;
        }
        let sleep = sleep_until(self.as_mut().aim_at(wake_at));
        let mut state = self.project().state;
        // What it replaces is idle, and its destructor would be a call.
        mem::forget(state.as_mut().project_replace(State::Armed(sleep)));
        if let StateProjection::Armed(sleep) = state.project() {
            shape.note_registered(cx.waker());
            register(sleep, cx);
        }
    }

    /// Joins the thread's timer, if it can. Only a first wait does, so no chain is woken early twice.
    #[inline(never)]
    fn share(self: Pin<&mut Self>, wake_at: Tick, waker: &Waker) -> bool {
        let (origin, at) = (self.origin(), self.at_most_a_year_ahead(wake_at));
        let this = self.project();
        if let StateProjection::Unarmed(phase @ Phase::Idle { has_waited: false }) =
            this.state.project()
            && let Some(registration) = Registration::new(origin, at, waker)
        {
            (*phase, *this.at) = (Phase::Shared(registration), Some(at));
        }
        this.at.is_some()
    }

    #[inline(never)]
    fn rearm<S: Shape>(
        mut self: Pin<&mut Self>,
        at: Tick,
        wake_at: Tick,
        shape: &mut S,
        cx: &mut Context<'_>,
    ) {
        if let State::Unarmed(Phase::Shared(registration)) = &self.state {
            if at <= wake_at && registration.set_waker(cx.waker()) {
                return;
            }
            self.as_mut().stop_sharing();
        }
        if wake_at == Tick::NEVER {
            return self.disarm();
        }
        let stays = at == wake_at || at < wake_at && may_wake_early::<S>();
        let moved = (!stays).then(|| self.as_mut().aim_at(wake_at));
        let StateProjection::Armed(mut sleep) = self.project().state.project() else { return };
        if let Some(instant) = moved {
            sleep.as_mut().reset(instant);
        }
        shape.note_registered(cx.waker());
        if sleep.is_elapsed() {
            // Its runtime may have shut down, and a poll would then panic.
            return cx.waker().wake_by_ref();
        }
        register(sleep, cx);
    }

    /// Notes when the timer is to fire.
    #[inline(always)]
    fn aim_at(self: Pin<&mut Self>, wake_at: Tick) -> Instant {
        let at = self.at_most_a_year_ahead(wake_at);
        let origin = self.origin();
        *self.project().at = Some(at);
        origin.plus(at)
    }

    #[cold]
    fn stop_sharing(self: Pin<&mut Self>) {
        let (State::Unarmed(Phase::Shared(registration)), Some(at)) = (&self.state, self.at) else {
            return;
        };
        let instant = self.origin().plus(at);
        let sleep = registration.own_sleep(instant);
        let mut state = self.project().state;
        state.set(State::Armed(sleep));
        // Unlike a poll, this arms it without a panic if its runtime has shut down.
        if let StateProjection::Armed(sleep) = state.project() {
            sleep.reset(instant);
        }
    }

    #[inline]
    fn at_most_a_year_ahead(&self, time: Tick) -> Tick {
        if time <= Tick::ORIGIN.plus(Span::LONGEST_SLEEP) {
            return time;
        }
        time.min(self.read_clock().plus(Span::LONGEST_SLEEP))
    }
}

#[inline(always)]
fn register(sleep: Pin<&mut Sleep>, cx: &mut Context<'_>) {
    let fired = if coop::has_budget_remaining() {
        sleep.poll(cx)
    } else {
        // An operation that uses up the budget must not hold off its own deadline.
        pin!(coop::unconstrained(sleep)).poll(cx)
    };
    if fired.is_ready() {
        cx.waker().wake_by_ref();
    }
}

/// Whether the runtime has fired its timers, and so delivered its answers, as far as `instant`.
#[cold]
pub(super) fn runtime_has_passed(instant: Instant) -> bool {
    let probe = pin!(coop::unconstrained(sleep_until(instant)));
    probe.poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

/// The explorer takes each wake-up for an event, and idle ones would multiply its runs. A stream
/// would have to ask for each item, so it does not.
#[inline]
fn may_wake_early<S: Shape>() -> bool {
    #[cfg(feature = "test-util")]
    if !S::MANY && crate::schedule::is_steered() {
        return false;
    }
    true
}
