use std::cell::Cell;

use super::TimeAllowed;
use super::list::{List, Node};
use crate::base::{Deadline, Tick};

/// One report for each operator below that has asked for one. Most stay blank, which costs less.
pub type Reports<'a> = List<'a, Cell<Option<Report>>>;

/// An operator's own place in the [`Reports`].
pub(crate) type Reported<'a> = Node<'a, Cell<Option<Report>>>;

impl Reported<'_> {
    #[inline]
    pub(crate) fn get(&self) -> Report {
        self.value.get().unwrap_or_default()
    }
}

impl Reports<'_> {
    pub(crate) fn is_extra(self) -> bool {
        self.iter().any(|cell| cell.get().is_some_and(|report| report.is_extra))
    }

    /// A method, as is the next, since a closure in a layer's poll is compiled for each call site.
    #[inline]
    pub(crate) fn note_limit_on_silence(self) {
        if !self.is_empty() {
            self.update(|report| report.limits_silence = true);
        }
    }

    #[inline]
    pub(crate) fn note_connected(self) {
        self.update(|report| report.connection = Some(Connection::Up));
    }

    pub(crate) fn update(self, mut write: impl FnMut(&mut Report)) {
        for cell in self.iter() {
            let mut report = cell.get().unwrap_or_default();
            write(&mut report);
            cell.set(Some(report));
        }
    }
}

/// What happened above an operator during one poll.
#[derive(Clone, Copy, Default)]
pub struct Report {
    /// How many attempts started.
    pub(crate) started: u32,
    /// When the first of them started.
    pub(crate) started_at: Option<Tick>,
    /// The latest change to a stream's connection.
    pub(crate) connection: Option<Connection>,
    /// Whether any ended with an error of the operation's own, even if that was then retried.
    pub(crate) failed: bool,
    /// Whether a hedge has dropped attempts that were still running.
    pub(crate) race_ended: bool,
    /// Set beforehand by a hedge, for an extra attempt that must not queue for a guard.
    pub(crate) is_extra: bool,
    /// Whether such an attempt waits only for a remote guard's answer.
    pub(crate) is_asking: bool,
    /// The time that the last of them was given.
    pub(crate) allowed: Option<TimeAllowed>,
    /// Set if a deadline of this chain has ended something since that start.
    pub(crate) cut: Option<Cut>,
    /// How the latest attempt ended, if a retry or a fallback has gone on from there.
    pub(crate) recovered_from: Option<Ending>,
    /// Whether they have gone on from a timeout, even if another attempt has started since.
    pub(crate) recovered_from_timeout: bool,
    /// The end of the earliest wait that a retry is in.
    pub(crate) wait_ends_at: Option<Tick>,
    /// Whether a limit is running on the wait for an item.
    pub(crate) limits_silence: bool,
    /// Whether the value is a beat or an event, which the source has not given.
    pub(crate) is_made_up: bool,
    /// Whether a `map_concurrent` is waiting for its calls, and not for the source.
    pub(crate) is_backed_up: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cut {
    First,
    /// The same deadline has just ended an older attempt of a hedge.
    Again,
}

/// An error's cause, without what it owns.
#[derive(Clone, Copy)]
pub(crate) enum Ending {
    Failure,
    Timeout(Deadline),
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Connection {
    /// The stream is connecting, or waiting to reconnect.
    Down,
    Up,
}
