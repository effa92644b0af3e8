use std::{fmt, pin::Pin, task::Context};

use pin_project::pin_project;
use tokio::time::Instant;

use super::{
    Fault, Operator, Run, Scope, Signal, is_last,
    pace::Pace,
    timer::{Life, Timer},
};
use crate::time::{Anchor, Tick};

/// Polls a chain's operators, and owns what they share from one poll to the next.
#[pin_project]
pub(crate) struct Driver {
    #[pin]
    timer: Timer,
    pace: Pace,
    attempts: u32,
}

impl Driver {
    #[inline]
    pub(crate) fn new() -> Self {
        Self { timer: Timer::Unarmed(Life::Unpolled), pace: Pace::default(), attempts: 0 }
    }

    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        matches!(self.timer, Timer::Unarmed(Life::Finished))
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
        let (anchor, now) = match &*this.timer {
            Timer::Unarmed(Life::Unpolled) => {
                let anchor = Anchor { instant: Instant::now(), tick: Tick::ORIGIN };
                this.timer.as_mut().idle(anchor);
                (anchor, Some(Tick::ORIGIN))
            }
            &Timer::Unarmed(Life::Idle { instant, tick }) => (Anchor { instant, tick }, None),
            Timer::Armed { sleep, at } => (Anchor { instant: sleep.deadline(), tick: *at }, None),
            Timer::Unarmed(Life::Finished) => return Signal::End,
        };
        let mut run = Run {
            anchor,
            now,
            reached: Tick::ORIGIN,
            fired_by: Tick::ORIGIN,
            wake_at: Tick::NEVER,
            pace: this.pace,
            attempts: this.attempts,
            connecting: false,
            failures: 0,
        };
        if this.timer.has_fired() {
            this.timer.as_mut().idle(anchor);
            run.fired_by = run.now();
            // The timer of a runtime that has shut down fires early.
            run.reached = run.fired_by.min(anchor.tick);
        }

        let signal = op.poll_op(cx, &mut run, Scope::ROOT, fault);

        let pending = matches!(signal, Signal::Pending);
        run.pace.end_poll(pending);
        if pending {
            this.timer.arm(run.wake_at, anchor, cx);
        } else if is_last::<O>(&signal) {
            this.timer.set(Timer::Unarmed(Life::Finished));
        }
        signal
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
