//! The time limits that are running below an operator.

use std::mem;

use super::list::List;
use crate::base::{Deadline, Span, Tick};

/// Nearest first.
pub type Limits<'a> = List<'a, Limit>;

#[derive(Clone, Copy)]
pub struct Limit {
    pub(crate) kind: LimitKind,
    pub(crate) length: Span,
    /// `NEVER` for the limit on a stream's item until a poll has found nothing.
    pub(crate) due: Tick,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LimitKind {
    Each,
    FirstItem,
    Connect,
    Total,
    /// A total that was given as a point in time.
    Instant,
}

impl Limit {
    pub(crate) const NONE: Self =
        Self { kind: LimitKind::Total, length: Span::FOREVER, due: Tick::NEVER };

    /// Of two limits that are due together, the one further down wins.
    #[inline]
    pub(crate) fn nearer(self, below: Self) -> Self {
        // Field by field, or the compiler would choose between two copies in memory.
        let is_nearer = self.due < below.due;
        Self {
            kind: if is_nearer { self.kind } else { below.kind },
            length: if is_nearer { self.length } else { below.length },
            due: self.due.min(below.due),
        }
    }

    /// A total that ends at `due`, in a call that `began`.
    #[inline]
    pub(crate) fn until(due: Tick, began: Tick) -> Self {
        Self { kind: LimitKind::Instant, length: due.since(began), due }
    }

    #[inline]
    pub(crate) fn deadline(self) -> Deadline {
        match self.kind {
            LimitKind::Each => Deadline::Attempt(self.length),
            LimitKind::FirstItem => Deadline::FirstItem(self.length),
            LimitKind::Connect => Deadline::Connect(self.length),
            LimitKind::Total => Deadline::Total(self.length),
            // The rest is the time that passed before the first poll.
            LimitKind::Instant => Deadline::Total(self.length.in_whole_millis()),
        }
    }

    fn is_on_item(self) -> bool {
        matches!(self.kind, LimitKind::Each | LimitKind::FirstItem)
    }

    /// When it passes if the stream has no item `now`.
    fn due_from(self, now: Tick) -> Tick {
        if self.due == Tick::NEVER && self.is_on_item() { now.plus(self.length) } else { self.due }
    }
}

/// How long an attempt may run, and who says so.
#[derive(Clone, Copy)]
pub struct TimeAllowed {
    /// When the nearest limit that is written in the chain cuts it.
    pub(crate) cutoff: Tick,
    /// The shortest of the chain's own limits, which are those that a caller has not added.
    pub(crate) own_limit: Span,
    /// Whether the cutoff is one of those.
    pub(crate) is_own: bool,
    /// Whether it is a total, which alone runs on while the consumer has a beat or an event.
    pub(crate) is_total: bool,
}

impl Limits<'_> {
    /// When the nearest passes if there is no item `now`.
    pub(crate) fn cutoff_from(self, now: Tick) -> Tick {
        self.iter().map(|limit| limit.due_from(now)).fold(Tick::NEVER, Tick::min)
    }

    /// Whether any of them limits the wait for an item.
    pub(crate) fn limit_items(self) -> bool {
        self.iter().any(|limit| limit.is_on_item() && limit.length != Span::FOREVER)
    }

    pub(crate) fn time_allowed(self, now: Tick) -> TimeAllowed {
        let finite = || self.iter().filter(|limit| limit.length != Span::FOREVER);
        let mut allowed = TimeAllowed {
            cutoff: self.cutoff_from(now),
            own_limit: Span::FOREVER,
            is_own: false,
            is_total: false,
        };
        let mut has_total = false;
        for limit in self.iter() {
            let is_own = match limit.kind {
                LimitKind::Each | LimitKind::FirstItem | LimitKind::Connect => true,
                LimitKind::Total => !mem::replace(&mut has_total, true),
                LimitKind::Instant => finite().count() == 1,
            };
            let is_nearest = limit.due_from(now) == allowed.cutoff;
            allowed.is_total |=
                is_nearest && matches!(limit.kind, LimitKind::Total | LimitKind::Instant);
            if is_own {
                allowed.own_limit = allowed.own_limit.min(limit.length);
                allowed.is_own |= is_nearest;
            }
        }
        allowed
    }
}
