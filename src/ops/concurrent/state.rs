//! The part of `map_concurrent` that does not depend on the user's closures.

use std::collections::VecDeque;

use tokio::time::Instant;

use super::call::Ended;
use crate::base::{Error, Span, Tick};
use crate::engine::{Connection, Cx};

pub(super) struct State<U, E> {
    pub(super) phase: Phase<E>,
    pub(super) ended: VecDeque<Ended<U>>,
    /// The calls that have started, and have not been taken out of `ended`.
    pub(super) calls: usize,
    /// The items that have been read, and whose outputs have not been yielded.
    pub(super) held: usize,
    pub(super) read: u64,
    /// The item of the latest output.
    pub(super) yielded: u64,
    pub(super) total: Option<Instant>,
}

pub(super) enum Phase<E> {
    Idle,
    Reading,
    /// The latest poll of the source found nothing.
    Waiting,
    /// After such a poll, the consumer has had an output.
    Ahead {
        since: Tick,
    },
    /// The source is over. This follows the last output, and `None` is a clean end.
    Finishing(Option<Box<Error<E>>>),
    /// The running calls have been dropped. An operator below ends the stream once it has had the
    /// outputs of the others.
    Cut(Option<Box<Error<E>>>),
}

impl<U, E> State<U, E> {
    pub(super) fn new() -> Self {
        let (phase, ended) = (Phase::Idle, VecDeque::new());
        Self { phase, ended, calls: 0, held: 0, read: 0, yielded: 0, total: None }
    }

    pub(super) fn begin(&mut self, cx: Cx<E>) {
        // A total that is further off than a timer can be is left to the chain.
        let due = Some(cx.deadline.due).filter(|&due| due != Tick::NEVER);
        let due = due.filter(|due| due.since(cx.state.now()) <= Span::LONGEST_SLEEP);
        self.total = due.and_then(|due| cx.state.origin().instant_of(due));
        self.phase = Phase::Reading;
    }

    /// Keeps the error in the slot, if any, for after the last output.
    #[cold]
    pub(super) fn postpone_end(&mut self, cx: Cx<E>) {
        let error = cx.error.is_set().then(|| Box::new(cx.error.take()));
        cx.error.clear_earlier();
        if self.held > 0 {
            // The wait for the calls is no uptime.
            let is_timeout = error.as_ref().is_some_and(|error| error.is_timeout());
            cx.reports.update(|report| {
                report.connection = Some(Connection::Down);
                report.recovered_from_timeout |= is_timeout;
            });
        }
        self.phase = Phase::Finishing(error);
    }

    pub(super) fn take_error(&mut self) -> Option<Box<Error<E>>> {
        match &mut self.phase {
            Phase::Finishing(error) | Phase::Cut(error) => error.take(),
            _ => None,
        }
    }
}

/// How many more items a poll may read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reads {
    Left(usize),
    /// There is room for another, and the source may have one.
    UsedUp,
    /// The source has none for now.
    NoItem,
}

impl Reads {
    /// So that a high limit holds up no output and no other task.
    pub(super) const IN_A_TURN: usize = 128;

    #[inline]
    pub(super) fn take(&mut self) -> bool {
        match self {
            Self::Left(0) => *self = Self::UsedUp,
            Self::Left(left) => *left -= 1,
            Self::UsedUp | Self::NoItem => {}
        }
        matches!(self, Self::Left(_))
    }
}
