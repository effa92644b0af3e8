//! When a stream's connection has shown that the service is healthy.

use std::time::Duration;

use super::Admission;
use crate::base::Span;
use crate::engine::{Cx, Reported, Signal, Uptime};

/// The uptime that makes a connection a success without an item.
const QUIET_BUT_UP: Span = Span::of(Duration::from_secs(10));

#[derive(Clone, Copy)]
pub struct Health {
    /// If it is set, an item is not enough.
    pub(crate) healthy_after: Option<Span>,
    uptime: Uptime,
    /// Whether the connection is silent, and no limit on its items forbids that.
    may_be_quiet: bool,
}

impl Health {
    pub(crate) const NEW: Self =
        Self { healthy_after: None, uptime: Uptime::Down, may_be_quiet: false };

    /// Whether the breaker has been told. Nothing else that this connection does is counted.
    #[inline]
    pub(crate) fn is_judged(&self) -> bool {
        self.uptime == Uptime::Reached
    }

    pub(super) fn reset(&mut self) {
        (self.uptime, self.may_be_quiet) = (Uptime::Down, false);
    }

    /// Whether the connection does all that is asked of it, so that a total which ends it is no failure.
    pub(super) fn is_well(&self, admission: &Admission) -> bool {
        self.may_be_quiet || admission.is_delivering()
    }

    /// Takes in a poll, and records a success once there is one.
    pub(super) fn follow<T, E>(
        &mut self,
        signal: &Signal<T>,
        reported: &Reported,
        admission: &mut Admission,
        mut cx: Cx<E>,
    ) {
        let (before, report) = (self.uptime, reported.get());
        let is_item = matches!(signal, Signal::Value(_)) && !report.is_made_up;
        let needed = self.healthy_after.unwrap_or(QUIET_BUT_UP);
        self.uptime.follow(needed, signal, reported, cx.reborrow());
        if self.uptime != Uptime::Down {
            admission.note_connected(cx.state);
        }
        if is_item || report.connection.is_some() || report.recovered_from.is_some() {
            admission.set_delivering(is_item);
        }
        // A total above turns the silence into a failure, and leaves no uptime to ask.
        let was_cut = matches!(signal, Signal::Failed) && report.connection.is_none();
        let uptime = if was_cut && self.uptime == Uptime::Down { before } else { self.uptime };
        self.may_be_quiet =
            uptime != Uptime::Down && !report.limits_silence && !cx.limits.limit_items();

        // A silence under a limit may yet end in a timeout, so it counts only once it is over.
        let has_lasted = match self.uptime {
            Uptime::Silent { due, .. } => self.may_be_quiet && cx.is_due(due),
            uptime => uptime == Uptime::Reached,
        };
        if has_lasted || (is_item && self.healthy_after.is_none()) {
            self.uptime = Uptime::Reached;
            admission.record_success(|| cx.state.now());
        }
    }
}
