//! When a retry or a `repeat` starts its schedule again, and when a retry gives it up.

use std::mem;

use crate::base::Span;
use crate::engine::{Cx, Reported, Signal, Uptime};

pub struct Reset {
    pub(crate) after: Span,
    pub(crate) on_item: bool,
    pub(crate) until_first_item: bool,
    /// Kept whether or not anything asks, because a store is cheaper for each item than a test.
    has_had_item: bool,
    uptime: Uptime,
}

impl Reset {
    pub(crate) const fn after(uptime: Span) -> Self {
        Self {
            after: uptime,
            on_item: false,
            until_first_item: false,
            has_had_item: false,
            uptime: Uptime::Down,
        }
    }

    /// Takes in a poll of the operators above.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn follow<T, E>(&mut self, signal: &Signal<T>, report: &Reported, cx: Cx<E>) {
        if matches!(signal, Signal::Value(_)) {
            self.has_had_item = true;
        }
        if self.on_item && matches!(signal, Signal::Value(_)) && !report.get().is_made_up {
            self.uptime = Uptime::Reached;
        } else if self.after != Span::FOREVER {
            self.uptime.follow(self.after, signal, report, cx);
        }
    }

    /// Forgets all that came before a retry's first attempt.
    #[inline]
    pub(super) fn begin(&mut self) {
        (self.uptime, self.has_had_item) = (Uptime::Down, false);
    }

    #[inline]
    pub(super) fn forbids_retry(&self) -> bool {
        self.until_first_item && self.has_had_item
    }

    /// Whether the run that has ended was healthy. The next one starts from nothing.
    #[inline]
    pub(super) fn take(&mut self) -> bool {
        mem::replace(&mut self.uptime, Uptime::Down) == Uptime::Reached
    }
}
