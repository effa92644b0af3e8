use std::cell::Cell;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::task::coop;

use super::reset::Reset;
use super::schedule_state::{Cursor, ScheduleState};
use crate::base::{Deadline, Error, Span, Tick};
use crate::engine::{
    Connection, Cx, Layer, Many, NoTotal, Operator, Same, Shape, Signal, Stack, Stop, Stopping,
    inherit,
};
use crate::observe::Event;
use crate::schedule::Schedule;

/// Which failed rounds a `repeat` goes on after. `()` is none.
pub trait Continues<E> {
    const EVER: bool = true;

    fn after(&mut self, error: &Error<E>) -> bool;

    /// Gives the failure that it has gone on after, unless a success has followed, and keeps `new`.
    #[inline]
    fn replace_failure(&mut self, _new: Option<E>) -> Option<E> {
        None
    }
}

impl<E> Continues<E> for () {
    const EVER: bool = false;

    fn after(&mut self, _: &Error<E>) -> bool {
        false
    }
}

pub struct ContinueWhen<F, E> {
    filter: F,
    last_failure: Option<E>,
}

impl<F: FnMut(&Error<E>) -> bool, E> Continues<E> for ContinueWhen<F, E> {
    fn after(&mut self, error: &Error<E>) -> bool {
        (self.filter)(error)
    }

    fn replace_failure(&mut self, new: Option<E>) -> Option<E> {
        mem::replace(&mut self.last_failure, new)
    }
}

pub struct Repeat<S, C = ()> {
    schedule: S,
    continues: C,
    pub(crate) is_fixed_rate: bool,
    waits: ScheduleState,
    phase: Phase,
    /// Outlives a failure, so that a retry below sees its attempts add up.
    round: Option<Round>,
    rounds: u32,
    pub(crate) reset: Reset,
}

inherit!(Repeat[S, C]: Restart);
// A total above belongs to one round, so a retry below does not restart it by mistake.
#[diagnostic::do_not_recommend]
impl<O, S, C> NoTotal for Stack<O, Repeat<S, C>> {}

impl<S, C> Unpin for Repeat<S, C> {}

#[derive(Clone, Copy)]
enum Phase {
    Idle,
    Running(Times),
    Waiting(Times),
    Spent,
}

#[derive(Clone, Copy)]
struct Times {
    /// When the schedule began.
    began: Tick,
    /// When the running round was due, or the next one is.
    due: Tick,
}

struct Round {
    began: Tick,
    attempts: u32,
    nested: i32,
    yielded: bool,
}

impl<S: Schedule> Repeat<S> {
    pub(crate) fn new(schedule: S) -> Self {
        Self {
            schedule,
            continues: (),
            is_fixed_rate: false,
            waits: ScheduleState::default(),
            phase: Phase::Idle,
            round: None,
            rounds: 0,
            // A round that ends is a success, and the count of them is what was asked for.
            reset: Reset::after(Span::FOREVER),
        }
    }

    pub(crate) fn continuing<F, E>(self, filter: F) -> Repeat<S, ContinueWhen<F, E>> {
        let continues = ContinueWhen { filter, last_failure: None };
        let Self { schedule, continues: (), is_fixed_rate, waits, phase, round, rounds, reset } =
            self;
        Repeat { schedule, continues, is_fixed_rate, waits, phase, round, rounds, reset }
    }
}

impl<S: Schedule, C> Repeat<S, C> {
    fn yielded(&self) -> bool {
        self.round.as_ref().is_some_and(|round| round.yielded)
    }

    /// Ready once a round is running. `None` is the end.
    fn poll_round<E>(&mut self, mut cx: Cx<E>) -> Poll<Option<Times>> {
        let times = match self.phase {
            Phase::Running(times) => times,
            Phase::Idle => Times { began: cx.state.now(), due: cx.state.now() },
            Phase::Waiting(Times { began, due }) => {
                // The wait may have passed while the consumer was busy with the item. A tick may be now.
                let over = due == Tick::ORIGIN
                    || ((self.yielded() || self.is_fixed_rate) && cx.state.now() >= due)
                    || cx.state.has_reached(due);
                if !over || !cx.may_start() {
                    return Poll::Pending;
                }
                ready!(coop::poll_proceed(&mut Context::from_waker(cx.state.waker())))
                    .made_progress();
                self.round = None;
                let had_no_wait = self.is_fixed_rate && due == Tick::ORIGIN;
                Times { began, due: if had_no_wait { cx.state.now() } else { due } }
            }
            Phase::Spent => {
                self.become_idle();
                return Poll::Ready(None);
            }
        };
        self.phase = Phase::Running(times);
        Poll::Ready(Some(times))
    }

    /// Begins the wait for the next round, of `at_least` that long. False if there is no such round.
    /// If this one has failed, its error is in the slot.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn end_round<E>(&mut self, times: Times, at_least: Span, mut cx: Cx<E>) -> bool {
        let Times { mut began, due } = times;
        if self.reset.take() {
            (self.waits, began) = (ScheduleState::default(), cx.state.now());
        }
        // A period counts from when the round was due, so the schedule is asked as of then.
        let from = if self.is_fixed_rate { began.plus(cx.state.now().since(due)) } else { began };
        let previous = self.waits.previous;
        let Ok(own) =
            self.waits.next_wait(&self.schedule, Duration::ZERO, from, cx.cutoff, cx.state)
        else {
            self.phase = Phase::Spent;
            return false;
        };
        let (tick, wait) = if self.is_fixed_rate && own != Span::ZERO {
            let now = cx.state.now();
            let tick = self.next_tick(due, own, now.plus(at_least));
            (Some(tick), tick.since(now))
        } else {
            (None, own.max(at_least))
        };
        let is_put_off =
            wait > own || (self.is_fixed_rate && cx.state.now().plus(wait) > due.plus(own));
        let cursor = Cursor { schedule: &self.schedule, state: self.waits };
        if is_put_off && !cursor.allows(wait, previous, began, cx.state) {
            self.phase = Phase::Spent;
            return false;
        }
        if !cx.is_stopping() {
            let wait = wait.duration();
            cx.emit(|error| Event::RepeatScheduled { wait, cause: error.view_if_failed() });
        }
        let due = match tick {
            Some(tick) => tick,
            // A round that yields is progress, not a spin: it only spends the cooperative budget.
            None if wait == Span::ZERO && self.yielded() => Tick::ORIGIN,
            None => cx.state.restart_after(wait),
        };
        self.phase = Phase::Waiting(Times { began, due });
        true
    }

    /// The first time from `earliest` on that is whole `period`s after the round was `due`.
    #[inline(never)]
    fn next_tick(&self, due: Tick, period: Span, earliest: Tick) -> Tick {
        let tick = match earliest.since(due).modulo(period) {
            Span::ZERO => earliest,
            past_tick => earliest.plus(period.minus(past_tick)),
        };
        // A round that took no time has used up the tick at which it began.
        let is_used = self.round.as_ref().is_some_and(|round| round.began >= tick) || due >= tick;
        if is_used { tick.plus(period) } else { tick }
    }

    /// Whether another round follows the one that has failed. If so, it takes the error.
    fn recover<E>(&mut self, times: Times, mut cx: Cx<E>) -> bool
    where
        C: Continues<E>,
    {
        let (earlier, error) = (self.continues.replace_failure(None), cx.error.get());
        error.last_failure = error.last_failure.take().or(earlier);
        if cx.error_is_final() || !cx.state.call_user(|| self.continues.after(cx.error.get())) {
            return false;
        }
        let demand = Span::of(cx.error.get().retry_after.unwrap_or_default());
        let goes_on = demand != Span::FOREVER && self.end_round(times, demand, cx.reborrow());
        if goes_on {
            self.continues.replace_failure(cx.error.recover(cx.reports));
            cx.reports.update(|report| report.connection = Some(Connection::Down));
        }
        goes_on
    }

    fn become_idle(&mut self) {
        if matches!(self.phase, Phase::Waiting(_) | Phase::Spent) {
            self.round = None;
        }
        (self.waits, self.phase) = (ScheduleState::default(), Phase::Idle);
        self.reset.take();
        if let Some(round) = &mut self.round {
            round.yielded = false;
        }
    }
}

impl<O: Operator, S: Schedule, C: Continues<O::Err>> Layer<O> for Repeat<S, C> {
    type Values = Same;
    type Err = O::Err;
    type Shape = Many;

    fn poll(self: Pin<&mut Self>, mut inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let this = self.get_mut();
        if !O::runs_streams() && matches!(this.phase, Phase::Idle) {
            cx.reports.update(|report| report.connection = Some(Connection::Up));
        }
        loop {
            let Poll::Ready(times) = this.poll_round(cx.reborrow()) else { return Signal::Pending };
            let Some(times) = times else { return Signal::End };
            let round = this.round.get_or_insert_with(|| {
                this.rounds = this.rounds.wrapping_add(1);
                Round { began: cx.state.now(), attempts: 0, nested: 0, yielded: false }
            });

            // The operators above see this round's count and time, and those below the whole's.
            let overall = mem::replace(cx.state.attempts(), round.attempts);
            let nested_before = mem::replace(cx.state.nested_attempts(), round.nested);
            let nested_before = nested_before.saturating_sub(round.nested);
            let report = cx.reports.prepend(Cell::default());
            let above = Cx {
                began: round.began,
                round: this.rounds,
                reports: report.list(),
                ..cx.reborrow()
            };
            let signal = inner.as_mut().poll_op(above);
            this.reset.follow(&signal, &report, cx.reborrow());
            let overall = overall.saturating_add(report.get().started);
            round.attempts = mem::replace(cx.state.attempts(), overall);
            round.nested = *cx.state.nested_attempts();
            *cx.state.nested_attempts() = nested_before.saturating_add(round.nested);

            if signal.is_last::<O::Shape>() && !matches!(signal, Signal::Failed) {
                this.continues.replace_failure(None);
            }
            match signal {
                Signal::Pending => return signal,
                Signal::End => {
                    if O::runs_streams() {
                        cx.reports.update(|report| report.connection = Some(Connection::Down));
                    }
                    this.end_round(times, Span::ZERO, cx.reborrow());
                }
                Signal::Value(_) => {
                    round.yielded = true;
                    if !O::Shape::MANY {
                        this.end_round(times, Span::ZERO, cx.reborrow());
                    }
                    return signal;
                }
                Signal::Failed if C::EVER && this.recover(times, cx.reborrow()) => {}
                Signal::Failed => {
                    this.become_idle();
                    return signal;
                }
            }
        }
    }

    fn stop(mut self: Pin<&mut Self>, inner: Pin<&mut O>, mut stop: Stopping) -> Option<O::Err> {
        self.become_idle();
        // A total ends a loop wherever it happens to be, which says nothing about the callee.
        if let Stop::TimedOut(Deadline::Total(_)) = stop.why {
            stop.why = stop.why.aborted();
        }
        inner.stop(stop).or(self.continues.replace_failure(None))
    }
}
