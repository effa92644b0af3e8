//! A job's state machine, as functions from one state to the next. Nothing here does IO, so both
//! stores behave alike, and a write that loses a race is computed again.

mod change;

use std::time::Duration;

pub(crate) use self::change::Change;
use crate::settings::Settings;
use crate::time::Time;
use crate::{AttemptOutcome, Cancellation, Confirmation, Setback, Status};

/// A job's row, without its payload and progress.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct State {
    pub seq: i64,
    pub id: String,
    /// Grows with every claim and change. A write succeeds only if this is still as it was read.
    pub revision: i64,
    pub phase: Phase,
    pub received_at: Time,
    pub was_given_receipt: bool,
    pub attempts: u32,
    /// Deferrals in a row. This outlasts a claim, which overwrites the status.
    pub deferrals: u32,
    /// The first of them, if it was late enough to postpone the job's rejection.
    pub deferred_since: Option<Time>,
    pub run: Run,
    pub needs_confirmation: bool,
    /// Whether the scheduler that last ended a claim has a hook.
    pub hooked: bool,
    pub message: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Phase {
    Waiting { due: Time },
    Deferred { due: Time },
    Running(Lease),
    AwaitingConfirmation { until: Time },
    Final { status: Status, at: Time },
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Lease {
    pub token: String,
    pub until: Time,
    pub attempt_id: String,
    pub started_at: Time,
    pub replay_asked: bool,
}

/// The state that a replay resets.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Run {
    pub number: u32,
    /// When a replay began it, or when a job for later fell due. Otherwise it began on receipt.
    pub began_at: Option<Time>,
    pub earlier_attempts: u32,
    pub first_attempt_at: Option<Time>,
    pub last_wait: Duration,
    pub confirmation: Option<String>,
}

/// How a claim ended.
#[derive(Debug)]
pub(crate) enum ClaimOutcome {
    Returned(Result<(), Setback>),
    /// The attempt outlasted its lease, under this worker or an earlier one.
    Lost,
    NoAttemptsLeft,
    PastDeadline,
}

impl Phase {
    pub fn status(&self) -> Status {
        match self {
            Self::Waiting { .. } => Status::Waiting,
            Self::Deferred { .. } => Status::Deferred,
            Self::Running(_) => Status::Running,
            Self::AwaitingConfirmation { .. } => Status::AwaitingConfirmation,
            Self::Final { status, .. } => *status,
        }
    }
}

impl State {
    fn deadlines_from(&self) -> Time {
        self.run.began_at.unwrap_or(self.received_at)
    }

    /// Whether its deadlines count from a time of receipt that the user gave.
    fn has_strict_deadline(&self) -> bool {
        self.was_given_receipt && self.run.began_at.is_none()
    }

    /// When a job that is deferred without a break from `since` on is rejected.
    ///
    /// Retries, a backlog or a time with no worker may have used up its time, which says nothing of
    /// the dependency. So it is owed half of that time, unless its deadline is strict.
    fn rejected_at(&self, since: Option<Time>, settings: &Settings) -> Time {
        let deadline = self.deadlines_from() + settings.defer_within;
        let since = since.filter(|_| !self.has_strict_deadline());
        since.map_or(deadline, |since| deadline.max(since + settings.defer_within / 2))
    }

    /// Whether it is rejected without another try. One that has seldom been tried gets a last.
    fn is_past_deadline(&self, now: Time, settings: &Settings) -> bool {
        let tried_for = settings.defer_every.max(settings.interval).saturating_mul(self.deferrals);
        self.deferrals > 0
            && now >= self.rejected_at(self.deferred_since, settings)
            && (self.has_strict_deadline() || tried_for >= settings.defer_within / 2)
    }

    fn attempts_in_run(&self) -> u32 {
        self.attempts.saturating_sub(self.run.earlier_attempts)
    }

    fn change(self, now: Time) -> Change {
        Change { job: self, attempt: None, notice: None, now }
    }

    /// How a claim ends if the handler must not run.
    pub fn outcome_without_handler(
        &self,
        lease: &Lease,
        settings: &Settings,
    ) -> Option<ClaimOutcome> {
        if self.attempts_in_run() > settings.retries() {
            Some(ClaimOutcome::NoAttemptsLeft)
        } else if self.is_past_deadline(lease.started_at, settings) {
            Some(ClaimOutcome::PastDeadline)
        } else if !lease.attempt_id.starts_with(&lease.token) {
            Some(ClaimOutcome::Lost)
        } else {
            None
        }
    }

    /// Ends the claim made with `token`, unless the job has been taken over since.
    pub fn end_claim(
        self,
        token: &str,
        outcome: &ClaimOutcome,
        settings: &Settings,
        hooked: bool,
        now: Time,
    ) -> Option<Change> {
        let lease = match &self.phase {
            Phase::Running(lease) if lease.token == token => lease.clone(),
            _ => return None,
        };
        let deferrals = (self.deferrals, self.deferred_since);
        let mut change = Self { hooked, deferrals: 0, deferred_since: None, ..self }
            .change(now.max(lease.started_at));
        match outcome {
            ClaimOutcome::Returned(Ok(())) => change.succeed(&lease, settings),
            ClaimOutcome::Returned(Err(setback)) => {
                change.apply_setback(setback, &lease, deferrals, settings)
            }
            ClaimOutcome::Lost => {
                let error = "the lease ran out before the worker answered";
                change.record(&lease, AttemptOutcome::Lost, Some(error));
                // Waiting for the lease to expire was the backoff, so the job is due at once.
                change.retry(settings, Duration::ZERO, |_| lease.started_at);
            }
            ClaimOutcome::NoAttemptsLeft => change.give_up("no attempts left"),
            ClaimOutcome::PastDeadline => change.reject(),
        }
        if lease.replay_asked {
            change.replay();
        }
        Some(change)
    }

    pub fn confirm(self, note: &str, now: Time) -> (Option<Change>, Confirmation) {
        let status = self.phase.status();
        if status == Status::Unconfirmed {
            return (None, Confirmation::TooLate);
        }
        if !self.needs_confirmation
            || matches!(status, Status::Failed | Status::Rejected | Status::Cancelled)
        {
            return (None, Confirmation::NotAwaited);
        }
        if self.run.confirmation.is_some() {
            return (None, Confirmation::Repeated);
        }
        let mut change = self.change(now);
        change.job.run.confirmation = Some(note.to_owned());
        // A confirmation that arrives before the handler returns is kept until the work is done.
        if status == Status::AwaitingConfirmation {
            change.finish(Status::Confirmed, Some(note.to_owned()));
        }
        (Some(change), Confirmation::Accepted)
    }

    /// Marks the job as unconfirmed, if it still awaits its confirmation and the time is up.
    pub fn time_out(self, now: Time) -> Option<Change> {
        let Phase::AwaitingConfirmation { until } = self.phase else { return None };
        (now >= until).then(|| {
            let mut change = self.change(now);
            change.fall_back();
            change
        })
    }

    pub fn cancel(self, note: &str, now: Time) -> (Option<Change>, Cancellation) {
        match self.phase.status() {
            Status::Cancelled => (None, Cancellation::Repeated),
            status if status.is_final() => (None, Cancellation::TooLate(status)),
            _ => {
                let mut change = self.change(now);
                change.cancel(note);
                (Some(change), Cancellation::Accepted)
            }
        }
    }

    pub fn replay(self, now: Time) -> Change {
        let mut change = self.change(now);
        change.replay();
        change
    }
}
