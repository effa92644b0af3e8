//! The one measure of a healthy connection, which schedules and breakers share.

use super::{Connection, Cx, PollState, Report, Reported, Signal};
use crate::base::{Span, Tick};

/// More items than a greeting has. A connection that gives so many is busy, and need never be silent.
const BUSY: u8 = 100;

/// How far a connection is from having been up for long enough.
///
/// The time in which the consumer waits for it counts. That is the sum of its silences, except one
/// that ends in a timeout. The consumer's own time counts only up to each [`BUSY`]th item.
#[derive(Clone, Copy, PartialEq)]
pub enum Uptime {
    Down,
    /// The consumer has an item, or is about to wait for the first.
    Paused {
        left: Span,
        age: Age,
    },
    /// The consumer waits. If that goes on until `due`, it may be enough.
    Silent {
        due: Tick,
        age: Age,
    },
    /// It stays so if a retry or a fallback above goes on to another connection.
    Reached,
}

/// Packed, so that the tag of an [`Uptime`] fits beside it.
#[derive(Clone, Copy, PartialEq)]
#[repr(Rust, packed)]
pub struct Age {
    /// When the connection is old enough, if all of its time counts.
    enough_at: Tick,
    /// Since the last [`BUSY`]th.
    items: u8,
}

/// What a poll has done to a silence.
#[derive(Clone, Copy, PartialEq)]
enum Silence {
    GoesOn,
    /// By a beat or an event. It may yet end in a timeout.
    Interrupted,
    Ended,
    TimedOut,
}

impl Uptime {
    /// Takes in a poll of the operators above. A new connection must be up for `needed`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn follow<T, E>(
        &mut self,
        needed: Span,
        signal: &Signal<T>,
        report: &Reported,
        cx: Cx<E>,
    ) {
        let is_plain_item = matches!(signal, Signal::Value(_)) && report.value.get().is_none();
        match *self {
            Self::Paused { left, .. } if is_plain_item && left != Span::ZERO => {
                return self.count_item(cx.state);
            }
            Self::Reached => return,
            _ => {}
        }
        let report = &report.get();
        let has_changed = report.connection.is_some() || report.recovered_from.is_some();
        let is_item = matches!(signal, Signal::Value(_)) && !report.is_made_up;
        let silence = match signal {
            Signal::Failed if cx.error.get().is_timeout() => Silence::TimedOut,
            _ if report.recovered_from_timeout => Silence::TimedOut,
            Signal::Pending if !has_changed && !report.is_backed_up => Silence::GoesOn,
            Signal::Value(_) if !has_changed && !is_item => Silence::Interrupted,
            _ => Silence::Ended,
        };
        *self = self.next(silence, cx.consumer_took, cx.state);
        if has_changed || report.started > 0 {
            *self = self.with(report, needed, cx.state);
        }
        if is_item {
            self.count_item(cx.state);
        } else if let (Self::Paused { left, age }, Signal::Pending) = (*self, signal)
            && !report.is_backed_up
        {
            *self = Self::Silent { due: cx.state.now().plus(left), age };
        }
    }

    /// Most items cost no reading of the clock.
    #[inline]
    fn count_item(&mut self, state: &mut PollState) {
        let Self::Paused { age, .. } = self else { return };
        age.items += 1;
        if age.items == BUSY {
            *self = Self::lacking(age.enough_at.since(state.now()), Age { items: 0, ..*age });
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next(self, silence: Silence, consumer_took: Span, state: &mut PollState) -> Self {
        let (left, age) = match (self, silence) {
            (Self::Down | Self::Reached, _) => return self,
            (_, Silence::TimedOut) => return Self::Down,
            (Self::Silent { due, age }, Silence::GoesOn) => {
                return Self::Silent { due: due.plus(consumer_took), age };
            }
            (Self::Silent { due, age }, _) => (due.plus(consumer_took).since(state.now()), age),
            (Self::Paused { left, age }, _) => (left, age),
        };
        if silence == Silence::Ended {
            Self::lacking(left, age)
        } else {
            Self::Paused { left, age }
        }
    }

    /// Takes in a change of the connection, or the start of an attempt.
    #[inline(never)]
    fn with(self, report: &Report, needed: Span, state: &mut PollState) -> Self {
        let mut up =
            || Self::lacking(needed, Age { enough_at: state.now().plus(needed), items: 0 });
        match (self, report.connection) {
            (Self::Reached, _) => self,
            (_, Some(Connection::Up)) => up(),
            (_, Some(Connection::Down)) => Self::Down,
            (_, None) if report.recovered_from.is_some() => Self::Down,
            // A repeated future has no connection to make, so it is up once it runs.
            (Self::Down, None) => up(),
            (_, None) => self,
        }
    }

    #[inline]
    fn lacking(left: Span, age: Age) -> Self {
        if left == Span::ZERO { Self::Reached } else { Self::Paused { left, age } }
    }
}
