//! What the layer keeps for a machine from one poll to the next.

use std::mem::ManuallyDrop;
use std::time::Duration;

use super::Alarm;
use crate::base::{Error, Span, Tick};
use crate::engine::Cx;

/// After this many actions in a row that emit nothing, other tasks and the timer get a turn.
const SKIPS_IN_A_TURN: u8 = 128;

/// So many turns on a clock that stands still mean paused time, which moves only for a real wait.
const STILL_TURNS: u16 = 8192;

pub trait Keep<E> {
    fn with<R>(&mut self, run: impl FnOnce(&mut Stateful<E>) -> R) -> R;

    #[inline]
    fn is_ahead(&self) -> bool {
        false
    }
}

/// For a machine that answers each value at once, skips none and sets no alarm.
#[derive(Default)]
pub struct Stateless;

impl<E> Keep<E> for Stateless {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn with<R>(&mut self, run: impl FnOnce(&mut Stateful<E>) -> R) -> R {
        Skipping(0).with(run)
    }
}

/// For one that may skip. It keeps only the count of still turns.
#[derive(Default)]
pub struct Skipping(u16);

impl<E> Keep<E> for Skipping {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn with<R>(&mut self, run: impl FnOnce(&mut Stateful<E>) -> R) -> R {
        // Such a machine never puts a box in it. With no destructor, the compiler folds it away.
        let mut state = ManuallyDrop::new(Stateful::default());
        (state.phase, state.still_turns) = (Phase::Running, self.0);
        let answer = run(&mut state);
        self.0 = state.still_turns;
        answer
    }
}

pub struct Stateful<E> {
    pub(super) phase: Phase<E>,
    pub(super) alarm: Alarm,
    /// Whether the machine has had a value or an alarm since it last had nothing to flush.
    pub(super) may_hold: bool,
    /// Whether it has answered with `Hold`, so that what its alarm emits is no mere beat.
    pub(super) has_held: bool,
    pub(super) still_turns: u16,
    /// What the alarm has failed with, until the operators above have given up what they hold.
    pub(super) failure: Option<Box<E>>,
}

pub(super) enum Phase<E> {
    Idle,
    Running,
    /// The latest poll of the operators above found nothing.
    Waiting,
    /// After such a poll, the consumer has had a value from the alarm.
    Ahead {
        since: Tick,
    },
    /// An operator below will end the stream once the machine is flushed.
    Draining,
    /// This follows once the machine is flushed. `None` is a clean end.
    Ending(Option<Box<Error<E>>>),
}

impl<E> Default for Stateful<E> {
    #[inline]
    fn default() -> Self {
        Self {
            phase: Phase::Idle,
            alarm: Alarm::OFF,
            may_hold: false,
            has_held: false,
            still_turns: 0,
            failure: None,
        }
    }
}

impl<E> Keep<E> for Stateful<E> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn with<R>(&mut self, run: impl FnOnce(&mut Self) -> R) -> R {
        run(self)
    }

    #[inline]
    fn is_ahead(&self) -> bool {
        matches!(self.phase, Phase::Ahead { .. })
    }
}

impl<E> Stateful<E> {
    /// Whether the alarm goes before the next item. One that is being waited for may have come in time.
    #[inline]
    pub(super) fn is_alarm_past(&self) -> bool {
        !matches!(self.phase, Phase::Waiting) && self.failure.is_none() && self.alarm.is_past()
    }

    /// Whether the alarm's time came during a wait. The items that are ready then go first, for a turn.
    #[inline]
    pub(super) fn is_tie(&self) -> bool {
        matches!(self.phase, Phase::Waiting) && self.alarm.is_past()
    }

    /// Keeps the error in the slot, if any, for after a flushed value.
    pub(super) fn postpone_end(&mut self, cx: Cx<E>) {
        let error = cx.error.is_set().then(|| Box::new(cx.error.take()));
        let is_timeout = error.as_ref().is_some_and(|error| error.is_timeout());
        // The value must not make uptime of the silence.
        cx.reports.update(|report| report.recovered_from_timeout |= is_timeout);
        cx.error.clear_earlier();
        (self.phase, self.may_hold) = (Phase::Ending(error), true);
    }
}

/// The actions of one poll that have emitted nothing.
pub(super) struct Turn {
    skips: u8,
    midway: Tick,
}

impl Turn {
    pub(super) const NEW: Self = Self { skips: 0, midway: Tick::NEVER };

    /// Whether the operators above must wait for the next poll, which has been arranged.
    #[inline]
    pub(super) fn is_over(&self) -> bool {
        self.skips == SKIPS_IN_A_TURN
    }

    /// Gives the new count of still turns.
    #[inline]
    pub(super) fn skip<E>(&mut self, mut still_turns: u16, cx: Cx<E>) -> u16 {
        // To the operators above, the chain has now yielded an item, so a total asks the clock.
        cx.state.note_item();
        cx.reports.update(|report| report.is_made_up = false);
        self.skips += 1;
        if self.skips == SKIPS_IN_A_TURN / 2 {
            self.midway = cx.state.now();
        } else if self.is_over() {
            let now = cx.state.now();
            still_turns = if now == self.midway { still_turns.saturating_add(1) } else { 0 };
            let wait = Duration::from_millis(still_turns.saturating_sub(STILL_TURNS).into());
            if wait.is_zero() || cx.state.has_reached(now.plus(Span::of(wait))) {
                cx.requests.waker(cx.state.waker()).wake_by_ref();
            }
        }
        still_turns
    }
}
