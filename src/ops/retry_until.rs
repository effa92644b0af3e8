use std::cell::Cell;
use std::pin::Pin;
use std::time::Duration;

use super::schedule_state::ScheduleState;
use crate::base::Tick;
use crate::engine::{Cx, Layer, Operator, Signal, Stop, Stopping, inherit};
use crate::observe::Event;
use crate::schedule::Schedule;

pub struct RetryUntil<F, S, T> {
    is_done: F,
    schedule: S,
    waits: ScheduleState,
    /// When the first attempt began; `None` while idle.
    began: Option<Tick>,
    waiting_until: Option<Tick>,
    /// The latest value that was not accepted.
    last: Option<T>,
}

inherit!(RetryUntil[F, S, T]: Restart, NoTotal);

impl<F, S, T> Unpin for RetryUntil<F, S, T> {}

impl<F: FnMut(&T) -> bool, S: Schedule, T> RetryUntil<F, S, T> {
    pub(crate) fn new(is_done: F, schedule: S) -> Self {
        let waits = ScheduleState::default();
        Self { is_done, schedule, waits, began: None, waiting_until: None, last: None }
    }

    /// Begins the wait after `value`, unless that is to be the result.
    fn retries_after<E>(&mut self, value: &T, began: Tick, mut cx: Cx<E>) -> bool {
        let is_done = (self.is_done)(value);
        cx.state.user_code_ran();
        if is_done {
            return false;
        }
        let wait = self.waits.next_wait(&self.schedule, Duration::ZERO, began, cx.cutoff, cx.state);
        let Some(wait) = wait.ok().filter(|&wait| cx.fits(wait)) else { return false };
        if !cx.is_stopping() {
            cx.emit(|_| Event::RepeatScheduled { wait: wait.duration() });
        }
        self.waiting_until = Some(cx.state.restart_after(wait));
        true
    }

    fn become_idle(&mut self) -> Option<T> {
        (self.waits, self.began, self.waiting_until) = (ScheduleState::default(), None, None);
        self.last.take()
    }
}

impl<O, F, S: Schedule, T> Layer<O> for RetryUntil<F, S, T>
where
    O: Operator<Ok = T>,
    F: FnMut(&T) -> bool,
{
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, mut inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<T> {
        let this = self.get_mut();
        let began = *this.began.get_or_insert_with(|| cx.state.now());
        let limit = cx.deadline.nearer(cx.state.inherited_limit());
        while this.waiting_until.is_none_or(|until| cx.is_due(until)) {
            this.waiting_until = None;
            let report = cx.reports.prepend(Cell::default());
            match inner.as_mut().poll_op(Cx { reports: report.list(), ..cx.reborrow() }) {
                Signal::Pending => break,
                Signal::Value(value) if this.retries_after(&value, began, cx.reborrow()) => {
                    this.last = Some(value);
                }
                signal => {
                    let ended_by = report.value.get().gave_up_for.or(cx.state.timed_out_by);
                    let ran_out = matches!(signal, Signal::Failed)
                        && limit.due != Tick::NEVER
                        && ended_by == Some(limit.due);
                    let Some(last) = this.become_idle().filter(|_| ran_out) else { return signal };
                    cx.error.recover(cx.reports);
                    return Signal::Value(last);
                }
            }
        }

        // The deadline below would end the chain in this poll, and the last value with it.
        if this.last.is_none() || !cx.state.may_reach(limit.due) {
            return Signal::Pending;
        }
        cx.emit(|_| Event::DeadlinePassed { kind: limit.deadline().kind() });
        inner.stop(cx.stopping(Stop::TimedOut(limit.deadline())));
        cx.error.clear_earlier();
        cx.state.user_code_ran();
        this.become_idle().map_or(Signal::Pending, Signal::Value)
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        self.get_mut().become_idle();
        inner.stop(stop)
    }
}
