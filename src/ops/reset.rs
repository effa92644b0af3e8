//! When a retry or a `repeat` starts its schedule again, and when a retry gives it up.

use std::mem;

use crate::base::Span;
use crate::engine::{Cx, Reported, Signal, Uptime};

pub struct Reset {
    pub(crate) after: Span,
    pub(crate) on_item: bool,
    pub(crate) retries: Retries,
    uptime: Uptime,
}

/// For how long a stream may be retried.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Retries {
    Always,
    UntilFirstItem,
    /// That item has come.
    NoMore,
}

impl Reset {
    pub(crate) const fn after(uptime: Span) -> Self {
        Self { after: uptime, on_item: false, retries: Retries::Always, uptime: Uptime::Down }
    }

    /// Takes in a poll of the operators above.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn follow<T, E>(&mut self, signal: &Signal<T>, report: &Reported, cx: Cx<E>) {
        if self.retries == Retries::UntilFirstItem && matches!(signal, Signal::Value(_)) {
            self.retries = Retries::NoMore;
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
        self.uptime = Uptime::Down;
        if self.retries == Retries::NoMore {
            self.retries = Retries::UntilFirstItem;
        }
    }

    /// Whether the run that has ended was healthy. The next one starts from nothing.
    #[inline]
    pub(super) fn take(&mut self) -> bool {
        mem::replace(&mut self.uptime, Uptime::Down) == Uptime::Reached
    }
}
