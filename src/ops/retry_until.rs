use std::pin::Pin;
use std::time::Duration;

use super::schedule_state::ScheduleState;
use crate::base::{Cause, StopReason, Tick};
use crate::engine::{Cx, Layer, Operator, Same, Signal, Stopping, inherit};
use crate::observe::Event;
use crate::schedule::Schedule;

pub struct RetryUntil<F, S> {
    is_done: F,
    schedule: S,
    waits: ScheduleState,
    /// When the first attempt began; `None` while idle.
    began: Option<Tick>,
    waiting_until: Option<Tick>,
}

inherit!(RetryUntil[F, S]: Restart, NoTotal);

impl<F, S> Unpin for RetryUntil<F, S> {}

impl<F, S: Schedule> RetryUntil<F, S> {
    pub(crate) fn new(is_done: F, schedule: S) -> Self {
        Self {
            is_done,
            schedule,
            waits: ScheduleState::default(),
            began: None,
            waiting_until: None,
        }
    }

    /// Begins the wait after a value that was not accepted.
    fn begin_wait<E>(&mut self, began: Tick, mut cx: Cx<E>) -> Result<(), StopReason> {
        let wait =
            self.waits.next_wait(&self.schedule, Duration::ZERO, began, cx.cutoff, cx.state)?;
        if !cx.fits(wait) {
            return Err(StopReason::NoTimeLeft);
        }
        if !cx.is_stopping() {
            cx.emit(|_| Event::RepeatScheduled { wait: wait.duration(), cause: None });
        }
        self.waiting_until = Some(cx.state.restart_after(wait));
        Ok(())
    }

    fn become_idle(&mut self) {
        (self.waits, self.began, self.waiting_until) = (ScheduleState::default(), None, None);
    }
}

impl<O: Operator, F: FnMut(&O::Ok) -> bool, S: Schedule> Layer<O> for RetryUntil<F, S> {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, mut inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let this = self.get_mut();
        let began = *this.began.get_or_insert_with(|| cx.state.now());
        while this.waiting_until.is_none_or(|until| cx.is_due(until)) {
            this.waiting_until = None;
            match inner.as_mut().poll_op(cx.reborrow()) {
                Signal::Pending => break,
                Signal::Value(value) if !cx.state.call_user(|| (this.is_done)(&value)) => {
                    drop(value)
                }
                last => {
                    this.become_idle();
                    return last;
                }
            }
            if let Err(reason) = this.begin_wait(began, cx.reborrow()) {
                this.become_idle();
                let failed = cx.interrupt(Cause::NotAccepted, None);
                cx.error.get().stop_reason = Some(reason);
                return failed;
            }
        }
        Signal::Pending
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        self.get_mut().become_idle();
        inner.stop(stop)
    }
}
