use std::fmt;

/// Where a job stands. It is displayed as it is stored: `waiting`, `awaiting_confirmation`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Status {
    /// It is due now or later, for a first attempt or a retry.
    Waiting,
    /// A worker holds its lease.
    Running,
    /// It [waits for a dependency](crate::Setback::defer).
    Deferred,
    /// Its work is done, and it awaits a [confirmation](crate::Queue::confirm).
    AwaitingConfirmation,
    /// Final: its work is done, and it needed no confirmation.
    Done,
    /// Final: its work is done and confirmed.
    Confirmed,
    /// Final: its work is done, but no confirmation came in time, so the fallback answers.
    Unconfirmed,
    /// Final: it failed for good, or its attempts are spent.
    Failed,
    /// Final: it was still deferred at [its deadline](crate::Scheduler::defer_within). A job that
    /// breakers keep turning away ends as `Failed`, not as this.
    Rejected,
    /// Final: it was [cancelled](crate::Queue::cancel).
    Cancelled,
}

impl Status {
    pub(crate) const ALL: [Self; 10] = [
        Self::Waiting,
        Self::Running,
        Self::Deferred,
        Self::AwaitingConfirmation,
        Self::Done,
        Self::Confirmed,
        Self::Unconfirmed,
        Self::Failed,
        Self::Rejected,
        Self::Cancelled,
    ];

    /// Whether the job has ended. Only a [replay](crate::Queue::replay) changes a final status.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running | Self::Deferred | Self::AwaitingConfirmation)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Deferred => "deferred",
            Self::AwaitingConfirmation => "awaiting_confirmation",
            Self::Done => "done",
            Self::Confirmed => "confirmed",
            Self::Unconfirmed => "unconfirmed",
            Self::Failed => "failed",
            Self::Rejected => "rejected",
            Self::Cancelled => "cancelled",
        }
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.name() == name)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How an attempt ended. It is displayed as it is stored: `retry`, `circuit_open`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AttemptOutcome {
    /// The handler succeeded.
    Done,
    /// The handler [asked for a retry](crate::Setback::retry), whether or not one was left.
    Retry,
    /// The handler [failed for good](crate::Setback::fail).
    Failed,
    /// The handler panicked.
    Panicked,
    /// The lease ran out with no answer, so nobody knows how far the attempt got.
    Lost,
    /// A breaker rejected a job too old for [free rejections](crate::Scheduler::free_rejections_for).
    CircuitOpen,
    /// The handler was dropped at its [time limit](crate::Scheduler::handler_timeout).
    TimedOut,
    /// The job was [cancelled](crate::Queue::cancel) during the attempt.
    Cancelled,
}

impl AttemptOutcome {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Retry => "retry",
            Self::Failed => "failed",
            Self::Panicked => "panicked",
            Self::Lost => "lost",
            Self::CircuitOpen => "circuit_open",
            Self::TimedOut => "timed_out",
            Self::Cancelled => "cancelled",
        }
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        use AttemptOutcome::*;
        [Done, Retry, Failed, Panicked, Lost, CircuitOpen, TimedOut, Cancelled]
            .into_iter()
            .find(|outcome| outcome.name() == name)
    }
}

impl fmt::Display for AttemptOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What became of a call to [`Queue::confirm`](crate::Queue::confirm).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use = "the confirmation may have come too late"]
pub enum Confirmation {
    /// It won, and the fallback will not answer.
    Accepted,
    /// An earlier confirmation won, and its note stays. That may be this very one, if the call
    /// lost its connection and the job changed again before it could ask.
    Repeated,
    /// The fallback won.
    TooLate,
    /// The job needs no confirmation, or has failed, been rejected or been cancelled.
    NotAwaited,
}

/// What became of a call to [`Queue::cancel`](crate::Queue::cancel).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cancellation {
    /// This call cancelled the job.
    Accepted,
    /// An earlier call had cancelled it, and that call's note stays.
    Repeated,
    /// The job had already ended with this status, which stays.
    TooLate(Status),
}
