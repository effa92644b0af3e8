use std::{fmt, pin::Pin, task::Context};

use pin_project::pin_project;
use tokio::time::Instant;

use super::{
    Fault, Operator, Run, Scope, Shape, Signal, is_last,
    pace::Pace,
    timer::{Life, Timer},
};
use crate::base::Tick;

/// Polls a chain's operators, and owns what they share from one poll to the next.
#[pin_project]
pub(crate) struct Driver<S> {
    #[pin]
    timer: Timer,
    pace: Pace,
    attempts: u32,
    shape: S,
}

impl<S> Driver<S> {
    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        matches!(self.timer, Timer::Unarmed(Life::Finished))
    }
}

impl<S: Shape> Driver<S> {
    #[inline]
    pub(crate) fn new() -> Self {
        let timer = Timer::Unarmed(Life::Unpolled);
        Self { timer, pace: Pace::default(), attempts: 0, shape: S::NEW }
    }

    /// Polls `op` exactly once. A finished chain gives `End`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn poll<O: Operator>(
        self: Pin<&mut Self>,
        op: Pin<&mut O>,
        cx: &mut Context<'_>,
        fault: &mut Fault<O::Err>,
    ) -> Signal<O::Ok> {
        let mut this = self.project();
        let (mut now, mut reached, mut fired_by) = (None, Tick::ORIGIN, Tick::ORIGIN);
        match &*this.timer {
            Timer::Unarmed(Life::Unpolled) => {
                let origin = Life::Idle { instant: Instant::now(), tick: Tick::ORIGIN };
                this.timer.as_mut().set_unarmed(origin);
                now = Some(Tick::ORIGIN);
            }
            Timer::Unarmed(Life::Idle { .. }) => {}
            Timer::Unarmed(Life::Finished) => return Signal::End,
            &Timer::Armed { at, .. } => {
                if this.timer.has_fired() {
                    this.timer.as_mut().disarm();
                    fired_by = this.timer.read_clock();
                    // The timer of a runtime that has shut down fires early.
                    (now, reached) = (Some(fired_by), fired_by.min(at));
                }
            }
        }
        let mut run = Run {
            timer: &this.timer,
            now,
            reached,
            fired_by,
            wake_at: Tick::NEVER,
            pace: this.pace,
            attempts: this.attempts,
            connecting: false,
            failures: 0,
        };

        let signal = op.poll_op(cx, &mut run, Scope::ROOT, fault);

        let wake_at = run.wake_at;
        if is_last::<O>(&signal) {
            this.timer.set_unarmed(Life::Finished);
        } else if let Signal::Pending = signal {
            this.pace.note_pending();
            this.timer.arm(wake_at, this.shape, cx);
        } else {
            this.pace.note_item();
        }
        signal
    }
}

impl<S> fmt::Debug for Driver<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chain")
            .field("attempts", &self.attempts)
            .field("finished", &self.is_finished())
            .finish_non_exhaustive()
    }
}
