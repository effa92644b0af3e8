//! What the attempts of one call know of each other.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use persevere::delivery::Deliveries;
use tokio::time::Instant;
use tonic::{Response, Status};

use crate::cause::{Cause, Finding};
use crate::headers;
use crate::pushback::{self, Pushback};
use crate::status::outcome_unknown;

#[derive(Clone, Default)]
pub(crate) struct History(Arc<Mutex<Attempts>>);

#[derive(Default)]
struct Attempts {
    first_at: Option<Instant>,
    started: u32,
    running: u32,
    deliveries: Deliveries,
    /// Whether the latest failure was [`Cause::Closed`].
    was_closed: bool,
    /// A status that forbade retries. It holds for the rest of a hedge's race.
    forbidden_by: Option<Status>,
    /// Whether a stream has been open. This outlasts the calls that resume it.
    has_opened: bool,
}

impl Attempts {
    /// Makes the proof that one attempt did not run say what is known of all `attempts`. A chain of
    /// the user's may hand out that attempt's status as the call's.
    fn widen_proof(&self, status: Status, attempts: u32) -> Status {
        let Some(finding) = Finding::of(&status).filter(|it| !it.may_have_run) else {
            return status;
        };
        let may_have_run = self.has_opened || self.deliveries.may_have_run();
        let unseen_attempts = if may_have_run { 0 } else { attempts };
        Finding { unseen_attempts, ..finding }.attach(status.code(), status)
    }
}

impl History {
    fn attempts(&self) -> MutexGuard<'_, Attempts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes the next attempt the first of a new call.
    pub(crate) fn clear(&self) {
        let mut attempts = self.attempts();
        *attempts = Attempts { has_opened: attempts.has_opened, ..Attempts::default() };
    }

    pub(crate) fn stream_opened(&self) {
        self.attempts().has_opened = true;
    }

    /// For an attempt that fails before it starts.
    pub(crate) fn not_sent(&self, status: Status) -> Status {
        let attempts = self.attempts();
        let status = Cause::NotSent.ruled_out().attach(status.code(), status);
        attempts.widen_proof(status, attempts.started.saturating_add(1))
    }

    pub(crate) fn may_have_run(&self) -> bool {
        self.attempts().deliveries.may_have_run()
    }

    pub(crate) fn first_attempt_at(&self, now: Instant) -> Instant {
        *self.attempts().first_at.get_or_insert(now)
    }

    pub(crate) fn start(&self) -> Result<Running, Status> {
        let mut attempts = self.attempts();
        if let Some(status) = &attempts.forbidden_by {
            return Err(status.clone());
        }
        let previous = attempts.started;
        attempts.started = previous.saturating_add(1);
        attempts.deliveries.sent();
        attempts.running += 1;
        drop(attempts);
        Ok(Running { history: self.clone(), previous })
    }
}

/// An attempt that waits for its response.
pub(crate) struct Running {
    history: History,
    /// The number of attempts before this one.
    pub(crate) previous: u32,
}

impl Running {
    /// Adds what the response's reader may want to know of the other attempts.
    pub(crate) fn succeed<T>(self, mut response: Response<T>) -> Response<T> {
        headers::set_previous_attempts(response.metadata_mut().as_mut(), self.previous);
        if let Some(repeat) = self.history.attempts().deliveries.possible_repeat() {
            response.extensions_mut().insert(repeat);
        }
        response
    }

    /// Records the failure, and gives it as the other attempts make it appear.
    pub(crate) fn fail(self, mut status: Status) -> Status {
        headers::set_previous_attempts(status.metadata_mut().as_mut(), self.previous);
        let mut attempts = self.history.attempts();
        if !outcome_unknown(&status) {
            attempts.deliveries.rule_out();
        }

        // A server that only replaces its connections would have answered on the new one.
        let closed = Finding::of(&status).filter(|finding| finding.cause == Cause::Closed);
        let was_closed = std::mem::replace(&mut attempts.was_closed, closed.is_some());
        if let Some(closed) = closed.filter(|_| was_closed) {
            status = Finding { cause: Cause::Unreachable, ..closed }.attach(status.code(), status);
        }

        status = attempts.widen_proof(status, attempts.started);

        if Pushback::of(&status) == Pushback::DoNotRetry {
            attempts.forbidden_by = Some(status.clone());
        } else if attempts.forbidden_by.is_some() {
            pushback::forbid_retry(&mut status);
        }
        status
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let mut attempts = self.history.attempts();
        attempts.running = attempts.running.saturating_sub(1);
        if attempts.running == 0 {
            attempts.forbidden_by = None;
        }
    }
}
