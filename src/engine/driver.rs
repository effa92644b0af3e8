use std::{
    fmt,
    pin::{Pin, pin},
    task::Context,
};

use pin_project::pin_project;
use tokio::{
    task::coop,
    time::{Instant, Sleep, sleep_until},
};

use super::{Fault, Operator, Run, Scope, Signal, is_last, pace::Pace};
use crate::time::Tick;

/// Polls a chain's operators, and owns what outlives a poll: above all their one timer.
#[pin_project]
pub(crate) struct Driver {
    #[pin]
    timer: Option<Sleep>,
    life: Life,
    pace: Pace,
    attempts: u32,
}

#[derive(Debug, Clone, Copy)]
enum Life {
    Unpolled,
    Running { since: Instant },
    Finished,
}

impl Driver {
    #[inline]
    pub(crate) fn new() -> Self {
        Self { timer: None, life: Life::Unpolled, pace: Pace::default(), attempts: 0 }
    }

    pub(crate) fn is_finished(&self) -> bool {
        matches!(self.life, Life::Finished)
    }

    /// Polls `op` exactly once. A finished chain gives `End`.
    #[inline(always)]
    pub(crate) fn poll<O: Operator>(
        self: Pin<&mut Self>,
        op: Pin<&mut O>,
        cx: &mut Context<'_>,
        fault: &mut Fault<O::Err>,
    ) -> Signal<O::Ok> {
        let mut this = self.project();
        let (origin, now) = match *this.life {
            Life::Unpolled => {
                let since = Instant::now();
                *this.life = Life::Running { since };
                (since, Some(Tick::ORIGIN))
            }
            Life::Running { since } => (since, None),
            Life::Finished => return Signal::End,
        };
        let mut run = Run {
            origin,
            now,
            reached: Tick::ORIGIN,
            wake_at: Tick::NEVER,
            pace: this.pace,
            attempts: this.attempts,
            connecting: false,
        };
        // With no cooperative budget left, an answered call would look pending and time out.
        if (*this.timer).as_ref().is_some_and(Sleep::is_elapsed) && coop::has_budget_remaining() {
            this.timer.set(None);
            run.reached = run.now();
        }

        let signal = op.poll_op(cx, &mut run, Scope::ROOT, fault);

        let pending = matches!(signal, Signal::Pending);
        run.pace.end_poll(pending);
        if pending {
            arm(this.timer, run.wake_at.instant(origin), cx);
        } else if is_last::<O>(&signal) {
            *this.life = Life::Finished;
            this.timer.set(None);
        }
        signal
    }
}

/// Has the task woken at `wake_at` or before.
fn arm(mut timer: Pin<&mut Option<Sleep>>, wake_at: Option<Instant>, cx: &mut Context<'_>) {
    let Some(wake_at) = wake_at else { return timer.set(None) };
    match timer.as_mut().as_pin_mut() {
        None => timer.set(Some(sleep_until(wake_at))),
        Some(sleep) if wake_at < sleep.deadline() => sleep.reset(wake_at),
        // Too early is left alone: one idle wake-up costs less than a move for each stream item.
        Some(_) => {}
    }
    // Unconstrained, so that an operation that uses up the budget cannot hold off its deadline.
    let Some(sleep) = timer.as_pin_mut() else { return };
    let fired = if coop::has_budget_remaining() {
        sleep.poll(cx)
    } else {
        pin!(coop::unconstrained(sleep)).poll(cx)
    };
    if fired.is_ready() {
        cx.waker().wake_by_ref();
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chain")
            .field("state", &self.life)
            .field("attempts", &self.attempts)
            .finish_non_exhaustive()
    }
}
