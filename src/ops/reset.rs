//! When a retry or a `repeat` starts its schedule again.

use std::mem;

use crate::base::Span;
use crate::engine::{Cx, Reported, Signal, Uptime};

pub struct Reset {
    pub(crate) after: Span,
    pub(crate) on_item: bool,
    uptime: Uptime,
}

impl Reset {
    pub(crate) const fn after(uptime: Span) -> Self {
        Self { after: uptime, on_item: false, uptime: Uptime::Down }
    }

    /// Takes in a poll of the operators above.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn follow<T, E>(&mut self, signal: &Signal<T>, report: &Reported, cx: Cx<E>) {
        if self.on_item && matches!(signal, Signal::Value(_)) && !report.get().is_made_up {
            self.uptime = Uptime::Reached;
        } else if self.after != Span::FOREVER {
            self.uptime.follow(self.after, signal, report, cx);
        }
    }

    /// Whether the run that has ended was healthy. The next one starts from nothing.
    #[inline]
    pub(super) fn take(&mut self) -> bool {
        mem::replace(&mut self.uptime, Uptime::Down) == Uptime::Reached
    }
}
