mod shared;
mod waiters;

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use pin_project::pin_project;
use shared::Registration;
use tokio::task::coop;
use tokio::time::{Instant, Sleep, sleep_until};

use super::Shape;
use crate::base::{Anchor, Span, Tick};
use crate::deadline;

/// A chain's one timer. While it is not armed, its room holds the chain's phase.
#[pin_project(project = TimerProjection)]
pub(super) enum Timer {
    Unarmed(Phase),
    /// The sleep's deadline and `at` are the anchor, so it takes no room of its own.
    Armed {
        #[pin]
        sleep: Sleep,
        at: Tick,
    },
    /// It waits for its thread's timer, which fires at `instant` or before, and then becomes `Armed`.
    Shared {
        registration: Registration,
        instant: Instant,
        at: Tick,
    },
}

/// Apart from [`Timer`], since two short branches cost a poll less than one four-way jump.
/// A tag of its own is quicker to read than one hidden in the instant.
#[repr(u8)]
pub(super) enum Phase {
    Unpolled,
    Idle { instant: Instant, tick: Tick },
    Finished,
}

impl Timer {
    /// Whether the timer has fired, and the poll that is beginning may act on that.
    ///
    /// With no cooperative budget left, an answered call would look pending and time out.
    #[inline]
    pub(super) fn has_fired(&self) -> bool {
        matches!(self, Self::Armed { sleep, .. } if sleep.is_elapsed())
            && coop::has_budget_remaining()
    }

    #[inline]
    pub(super) fn set_unarmed(mut self: Pin<&mut Self>, phase: Phase) {
        if !matches!(*self, Self::Unarmed(_)) {
            self.as_mut().drop_sleep();
        }
        if let TimerProjection::Unarmed(before) = self.project() {
            *before = phase;
        }
    }

    /// Out of line, to keep tokio's destructor out of every chain's poll.
    #[inline(never)]
    fn drop_sleep(mut self: Pin<&mut Self>) {
        self.set(Self::Unarmed(Phase::Finished));
    }

    pub(super) fn disarm(self: Pin<&mut Self>) {
        let Anchor { instant, tick } = self.anchor();
        self.set_unarmed(Phase::Idle { instant, tick });
    }

    #[inline]
    pub(super) fn anchor(&self) -> Anchor {
        match *self {
            Self::Armed { ref sleep, at } => Anchor { instant: sleep.deadline(), tick: at },
            Self::Shared { instant, at, .. } => Anchor { instant, tick: at },
            Self::Unarmed(Phase::Idle { instant, tick }) => Anchor { instant, tick },
            Self::Unarmed(_) => unreachable!("operators run between the first poll and the end"),
        }
    }

    /// Out of line, since every operator asks.
    #[inline(never)]
    pub(super) fn read_clock(&self) -> Tick {
        let now = Instant::now();
        self.anchor().tick_at(now)
    }

    /// Has the task woken at `wake_at` or before.
    #[inline]
    pub(super) fn arm<S: Shape>(
        mut self: Pin<&mut Self>,
        wake_at: Tick,
        shape: &mut S,
        cx: &mut Context<'_>,
    ) {
        match &*self {
            Self::Unarmed(_) if wake_at == Tick::NEVER => return,
            // Too early is left alone: one idle wake-up costs less than a move for each stream item.
            Self::Armed { sleep, at }
                if wake_at != Tick::NEVER
                    && (*at == wake_at || *at < wake_at && may_wake_early::<S>()) =>
            {
                if shape.has_registered(cx.waker()) && !sleep.is_elapsed() {
                    return;
                }
            }
            Self::Shared { registration, at, .. } if !S::MANY => {
                if *at > wake_at || !registration.set_waker(cx.waker()) {
                    self.as_mut().stop_sharing();
                    self.arm(wake_at, shape, cx);
                }
                return;
            }
            _ => {
                let (at, anchor) = (self.at_most_a_year_ahead(wake_at), self.anchor());
                let Some(instant) = anchor.instant_of(at) else { return self.disarm() };
                // Only a first timer is shared, so no chain is woken early twice. A stream keeps its
                // timer from item to item, and has nothing to gain.
                if !S::MANY
                    && anchor.tick == Tick::ORIGIN
                    && let Some(registration) =
                        Registration::new(instant, at.since(Tick::ORIGIN), cx.waker())
                {
                    return self.set(Self::Shared { registration, instant, at });
                }
                self.as_mut().move_to(instant, at);
            }
        }
        shape.note_registered(cx.waker());
        self.register(cx);
    }

    /// Call before [`has_fired`](Self::has_fired), which only a chain's own timer can answer.
    #[inline]
    pub(super) fn follow_shared(self: Pin<&mut Self>) {
        // An outer chain's timer may be about to drop this one, which must meet their deadline first.
        if let Self::Shared { ref registration, instant, .. } = *self
            && (registration.has_fired() || (deadline::may_be_set() && Instant::now() >= instant))
        {
            self.stop_sharing();
        }
    }

    #[cold]
    fn stop_sharing(mut self: Pin<&mut Self>) {
        let Self::Shared { ref registration, instant, at } = *self else { return };
        let sleep = registration.own_sleep(instant);
        self.set(Self::Armed { sleep, at });
        // Unlike a poll, this arms it without a panic if its runtime has shut down.
        self.move_to(instant, at);
    }

    #[inline]
    fn at_most_a_year_ahead(&self, time: Tick) -> Tick {
        if time <= Tick::ORIGIN.plus(Span::LONGEST_SLEEP) || time == Tick::NEVER {
            return time;
        }
        time.min(self.read_clock().plus(Span::LONGEST_SLEEP))
    }

    #[inline]
    fn register(self: Pin<&mut Self>, cx: &mut Context<'_>) {
        let TimerProjection::Armed { sleep, .. } = self.project() else { return };
        let fired = if sleep.is_elapsed() {
            // Its runtime may have shut down, and a poll would then panic.
            Poll::Ready(())
        } else if coop::has_budget_remaining() {
            sleep.poll(cx)
        } else {
            // An operation that uses up the budget must not hold off its own deadline.
            pin!(coop::unconstrained(sleep)).poll(cx)
        };
        if fired.is_ready() {
            cx.waker().wake_by_ref();
        }
    }

    fn move_to(mut self: Pin<&mut Self>, instant: Instant, tick: Tick) {
        if let TimerProjection::Armed { sleep, at } = self.as_mut().project() {
            *at = tick;
            sleep.reset(instant);
        } else {
            self.set(Self::Armed { sleep: sleep_until(instant), at: tick });
        }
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
