//! When a stream's connection has shown that the service is healthy.

use std::time::Duration;

use super::Admission;
use crate::base::{Span, Tick};
use crate::engine::{Connection, Cx, Report, Signal};

/// How long a connection with no limit on its items must stay up to be a success without one.
const QUIET_BUT_UP: Span = Span::of(Duration::from_secs(10));

#[derive(Clone, Copy)]
pub(crate) struct Health {
    /// If it is set, only this much uptime is a success.
    pub(crate) healthy_after: Option<Span>,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    Down,
    Up {
        since: Tick,
        has_item: bool,
    },
    /// The breaker has been told. Nothing else that this connection does is counted.
    Judged,
}

impl Health {
    pub(crate) const NEW: Self = Self { healthy_after: None, state: State::Down };

    #[inline]
    pub(super) fn is_judged(&self) -> bool {
        matches!(self.state, State::Judged)
    }

    pub(super) fn reset(&mut self) {
        self.state = State::Down;
    }

    /// Whether the connection is doing all that is asked of it, so that a total which ends it says nothing.
    pub(super) fn is_well(&self, admission: &Admission) -> bool {
        matches!(self.state, State::Up { has_item, .. } if has_item || !admission.limits_items())
    }

    /// Takes in a poll, and records a success once there is one.
    pub(super) fn follow<T, E>(
        &mut self,
        signal: &Signal<T>,
        report: &Report,
        admission: &mut Admission,
        mut cx: Cx<E>,
    ) {
        match report.connection {
            Some(Connection::UpSince(since)) => self.state = State::Up { since, has_item: false },
            Some(Connection::Down) => self.state = State::Down,
            None => {}
        }
        let is_item = matches!(signal, Signal::Value(_));
        if is_item && self.healthy_after.is_none() {
            admission.record_success(|| cx.state.now());
            self.state = State::Judged;
        }
        let State::Up { since, has_item } = &mut self.state else { return };
        *has_item |= is_item;
        let Some(uptime) =
            self.healthy_after.or((!admission.limits_items()).then_some(QUIET_BUT_UP))
        else {
            return;
        };
        let due = since.plus(uptime);
        let is_waiting = matches!(signal, Signal::Pending);
        let has_lasted = if is_waiting { cx.is_due(due) } else { cx.state.now() >= due };
        if has_lasted {
            admission.record_uptime();
            self.state = State::Judged;
        }
    }
}
