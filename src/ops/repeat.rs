use std::{
    mem,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use pin_project::pin_project;
use tokio::task::coop;

use super::count::Count;
use crate::{
    base::{Deadline, Span, Tick},
    engine::{
        Audience, Fault, Many, NoTotal, Operator, Restart, Run, Scope, Shape, Signal, Stop, inherit,
    },
    observe::Event,
    schedule::Schedule,
};

#[pin_project]
pub struct Repeat<O, S> {
    #[pin]
    inner: O,
    rounds: Rounds<S>,
}

inherit!(Repeat[O, S]: Restart);
// A total above belongs to one round, so a retry below does not restart it by mistake.
#[diagnostic::do_not_recommend]
impl<O, S> NoTotal for Repeat<O, S> {}

struct Rounds<S> {
    schedule: S,
    count: Count,
    state: State,
    /// Outlives a failure, so that a retry below sees its attempts add up.
    current: Option<Round>,
}

#[derive(Clone, Copy)]
enum State {
    Idle,
    Running { began: Tick },
    Waiting { began: Tick, until: Tick },
    Spent,
}

struct Round {
    began: Tick,
    attempts: u32,
    yielded: bool,
}

impl<O: Restart, S> Repeat<O, S> {
    pub(crate) fn new(mut inner: O, schedule: S) -> Self {
        inner.expect_restarts();
        let rounds =
            Rounds { schedule, count: Count::default(), state: State::Idle, current: None };
        Self { inner, rounds }
    }
}

impl<S: Schedule> Rounds<S> {
    fn yielded(&self) -> bool {
        self.current.as_ref().is_some_and(|round| round.yielded)
    }

    fn end_round<E>(&mut self, began: Tick, run: &mut Run, scope: Scope<'_, E>) {
        let Ok(wait) = self.count.next_wait(&self.schedule, Duration::ZERO, began, run) else {
            self.state = State::Spent;
            return;
        };
        run.tell(scope.audience, || Event::RepeatScheduled { wait: wait.duration() });
        // A round that yields is progress, not a spin: it only spends the cooperative budget.
        let at_once = wait == Span::ZERO && self.yielded();
        let until = if at_once { Tick::ORIGIN } else { run.restart_after(wait) };
        self.state = State::Waiting { began, until };
    }

    fn become_idle(&mut self) {
        if matches!(self.state, State::Waiting { .. } | State::Spent) {
            self.current = None;
        }
        (self.count, self.state) = (Count::default(), State::Idle);
        if let Some(round) = &mut self.current {
            round.yielded = false;
        }
    }
}

impl<O: Operator, S: Schedule> Operator for Repeat<O, S> {
    type Ok = O::Ok;
    type Err = O::Err;
    type Shape = Many;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
        scope: Scope<'_, O::Err>,
        fault: &mut Fault<O::Err>,
    ) -> Signal<O::Ok> {
        let this = self.project();
        let (mut inner, rounds) = (this.inner, this.rounds);
        loop {
            let began = match rounds.state {
                State::Running { began } => began,
                State::Idle => {
                    run.connecting = true;
                    run.now()
                }
                State::Waiting { began, until } => {
                    // The wait may have passed while the consumer was busy with the item.
                    let over = until == Tick::ORIGIN
                        || (rounds.yielded() && run.now() >= until)
                        || run.has_reached(until);
                    if !over || !run.may_start(scope) {
                        return Signal::Pending;
                    }
                    let Poll::Ready(turn) = coop::poll_proceed(cx) else { return Signal::Pending };
                    turn.made_progress();
                    rounds.current = None;
                    began
                }
                State::Spent => {
                    rounds.become_idle();
                    return Signal::End;
                }
            };
            rounds.state = State::Running { began };

            // The operators above see this round's count and time, and those below the whole's.
            let round = rounds.current.get_or_insert_with(|| Round {
                began: run.now(),
                attempts: 0,
                yielded: false,
            });
            let overall = mem::replace(run.attempts, round.attempts);
            let signal =
                inner.as_mut().poll_op(cx, run, Scope { began: round.began, ..scope }, fault);
            let started = *run.attempts - round.attempts;
            round.attempts = mem::replace(run.attempts, overall.saturating_add(started));

            match signal {
                Signal::Pending => return signal,
                Signal::End => rounds.end_round(began, run, scope),
                Signal::Value(_) => {
                    round.yielded = true;
                    if !O::Shape::MANY {
                        rounds.end_round(began, run, scope);
                    }
                    return signal;
                }
                Signal::Failed => {
                    rounds.become_idle();
                    return signal;
                }
            }
        }
    }

    fn stop(self: Pin<&mut Self>, why: Stop, audience: Audience<'_, O::Err>) -> Option<O::Err> {
        let this = self.project();
        this.rounds.become_idle();
        // A total ends a loop wherever it happens to be, which says nothing about the callee.
        let why = if let Stop::Overdue(Deadline::Total(_)) = why { why.excused() } else { why };
        this.inner.stop(why, audience)
    }
}
