//! The one measure of a healthy connection, which schedules and breakers share.

use super::{Connection, Cx, PollState, Report, Signal};
use crate::base::{Span, Tick};

/// How far a connection is from having been up for long enough.
///
/// Only the time in which the consumer waits for it counts. That is the sum of its silences, except
/// one that ends in a timeout.
#[derive(Clone, Copy, PartialEq)]
pub enum Uptime {
    Down,
    /// The consumer has an item, or is about to wait for the first.
    Paused {
        left: Span,
    },
    /// The consumer waits. If that goes on until `due`, it may be enough.
    Silent {
        due: Tick,
    },
    /// It stays so if a retry or a fallback above goes on to another connection.
    Reached,
}

/// What a poll has done to a silence.
#[derive(Clone, Copy, PartialEq)]
enum Silence {
    GoesOn,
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
        report: &Report,
        cx: Cx<E>,
    ) {
        let has_changed = report.connection.is_some() || report.recovered_from.is_some();
        let silence = match (*self, signal) {
            (Self::Reached, _) => return,
            // An item that was ready costs no reading of the clock.
            (Self::Paused { .. }, Signal::Value(_)) if !has_changed => return,
            (_, Signal::Failed) if cx.error.get().is_timeout() => Silence::TimedOut,
            _ if report.recovered_from_timeout => Silence::TimedOut,
            (_, Signal::Pending) if !has_changed => Silence::GoesOn,
            _ => Silence::Ended,
        };
        *self = self.next(silence, cx.consumer_took, cx.state).with(report, needed);
        if let (Self::Paused { left }, Signal::Pending) = (*self, signal) {
            *self = Self::Silent { due: cx.state.now().plus(left) };
        }
    }

    #[inline(never)]
    fn next(self, silence: Silence, consumer_took: Span, state: &mut PollState) -> Self {
        let Self::Silent { due } = self else { return self };
        let due = due.plus(consumer_took);
        match silence {
            Silence::GoesOn => Self::Silent { due },
            Silence::Ended => Self::lacking(due.since(state.now())),
            Silence::TimedOut => Self::Down,
        }
    }

    #[inline(never)]
    fn with(self, report: &Report, needed: Span) -> Self {
        match (self, report.connection) {
            (Self::Reached, _) => self,
            (_, Some(Connection::Up)) => Self::lacking(needed),
            (_, Some(Connection::Down)) => Self::Down,
            (_, None) if report.recovered_from.is_some() => Self::Down,
            // A repeated future has no connection to make, so it is up once it runs.
            (Self::Down, None) if report.started > 0 => Self::lacking(needed),
            (_, None) => self,
        }
    }

    fn lacking(left: Span) -> Self {
        if left == Span::ZERO { Self::Reached } else { Self::Paused { left } }
    }
}
