use std::cell::Cell;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::task::coop;

use super::reset::Reset;
use super::schedule_state::ScheduleState;
use crate::base::{Deadline, Span, Tick};
use crate::engine::{
    Connection, Cx, Layer, Many, NoTotal, Operator, Same, Shape, Signal, Stack, Stop, Stopping,
    inherit,
};
use crate::observe::Event;
use crate::schedule::Schedule;

pub struct Repeat<S> {
    schedule: S,
    waits: ScheduleState,
    phase: Phase,
    /// Outlives a failure, so that a retry below sees its attempts add up.
    round: Option<Round>,
    rounds: u32,
    pub(crate) reset: Reset,
}

inherit!(Repeat[S]: Restart);
// A total above belongs to one round, so a retry below does not restart it by mistake.
#[diagnostic::do_not_recommend]
impl<O, S> NoTotal for Stack<O, Repeat<S>> {}

impl<S> Unpin for Repeat<S> {}

#[derive(Clone, Copy)]
enum Phase {
    Idle,
    Running { began: Tick },
    Waiting { began: Tick, until: Tick },
    Spent,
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
            waits: ScheduleState::default(),
            phase: Phase::Idle,
            round: None,
            rounds: 0,
            // A round that ends is a success, and the count of them is what was asked for.
            reset: Reset::after(Span::FOREVER),
        }
    }

    fn yielded(&self) -> bool {
        self.round.as_ref().is_some_and(|round| round.yielded)
    }

    /// Ready once a round is running, with the time at which the first began. `None` is the end.
    fn poll_round<E>(&mut self, mut cx: Cx<E>) -> Poll<Option<Tick>> {
        let began = match self.phase {
            Phase::Running { began } => began,
            Phase::Idle => cx.state.now(),
            Phase::Waiting { began, until } => {
                // The wait may have passed while the consumer was busy with the item.
                let over = until == Tick::ORIGIN
                    || (self.yielded() && cx.state.now() >= until)
                    || cx.state.has_reached(until);
                if !over || !cx.may_start() {
                    return Poll::Pending;
                }
                ready!(coop::poll_proceed(&mut Context::from_waker(cx.state.waker())))
                    .made_progress();
                self.round = None;
                began
            }
            Phase::Spent => {
                self.become_idle();
                return Poll::Ready(None);
            }
        };
        self.phase = Phase::Running { began };
        Poll::Ready(Some(began))
    }

    fn end_round<E>(&mut self, mut began: Tick, mut cx: Cx<E>) {
        if self.reset.take() {
            (self.waits, began) = (ScheduleState::default(), cx.state.now());
        }
        let Ok(wait) =
            self.waits.next_wait(&self.schedule, Duration::ZERO, began, cx.cutoff, cx.state)
        else {
            self.phase = Phase::Spent;
            return;
        };
        if !cx.is_stopping() {
            cx.emit(|_| Event::RepeatScheduled { wait: wait.duration() });
        }
        // A round that yields is progress, not a spin: it only spends the cooperative budget.
        let at_once = wait == Span::ZERO && self.yielded();
        let until = if at_once { Tick::ORIGIN } else { cx.state.restart_after(wait) };
        self.phase = Phase::Waiting { began, until };
    }

    fn become_idle(&mut self) {
        if matches!(self.phase, Phase::Waiting { .. } | Phase::Spent) {
            self.round = None;
        }
        (self.waits, self.phase) = (ScheduleState::default(), Phase::Idle);
        self.reset.take();
        if let Some(round) = &mut self.round {
            round.yielded = false;
        }
    }
}

impl<O: Operator, S: Schedule> Layer<O> for Repeat<S> {
    type Values = Same;
    type Err = O::Err;
    type Shape = Many;

    fn poll(self: Pin<&mut Self>, mut inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let this = self.get_mut();
        if !O::runs_streams() && matches!(this.phase, Phase::Idle) {
            cx.reports.update(|report| report.connection = Some(Connection::Up));
        }
        loop {
            let Poll::Ready(began) = this.poll_round(cx.reborrow()) else { return Signal::Pending };
            let Some(began) = began else { return Signal::End };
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

            match signal {
                Signal::Pending => return signal,
                Signal::End => {
                    if O::runs_streams() {
                        cx.reports.update(|report| report.connection = Some(Connection::Down));
                    }
                    this.end_round(began, cx.reborrow());
                }
                Signal::Value(_) => {
                    round.yielded = true;
                    if !O::Shape::MANY {
                        this.end_round(began, cx.reborrow());
                    }
                    return signal;
                }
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
        inner.stop(stop)
    }
}
