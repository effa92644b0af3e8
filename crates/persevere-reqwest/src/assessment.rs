//! What is known of one attempt, and what follows from it. `SendWith` documents the same table.

use persevere::breaker::Class;

use crate::{
    decision::{Decision, Resend},
    redirect::AnsweredBy,
    send_error::SendError,
};

/// The retry, the breaker and `outcome_unknown` read nothing else of an attempt.
#[derive(Clone, Copy)]
pub(crate) struct Assessment {
    pub(crate) may_have_run: bool,
    pub(crate) resend: Resend,
    /// What the breaker is told if the attempt fails.
    pub(crate) class: Class,
}

impl Default for Assessment {
    fn default() -> Self {
        Self::NOT_STARTED
    }
}

impl Assessment {
    pub(crate) const NOT_STARTED: Self =
        Self { may_have_run: false, resend: Resend::Never, class: Class::Ignored };
    pub(crate) const UNANSWERED: Self =
        Self { may_have_run: true, resend: Resend::IfSafe, class: Class::Failure };

    pub(crate) fn of_error(error: SendError, may_have_run: bool, fails_over: bool) -> Self {
        use SendError::*;
        let (resend, class) = match error {
            // No wait would help, but another endpoint may.
            CannotConnect | RejectedCertificate if fails_over => (Resend::IfSafe, Class::Failure),
            BadRequest | Caller | CannotConnect | RejectedCertificate => {
                (Resend::Never, Class::Ignored)
            }
            GoAway { is_graceful: true } | Closing => (Resend::IfSafe, Class::Ignored),
            GoAway { is_graceful: false } | Connect | Unprocessed | Other => {
                (Resend::IfSafe, Class::Failure)
            }
        };
        Self { may_have_run, resend, class }
    }

    /// If the response is accepted, this holds for a failure to read its body.
    pub(crate) fn of_response(decision: Decision) -> Self {
        if decision.is_accepted {
            return Self::UNANSWERED;
        }
        let class = if decision.counts { Class::Failure } else { Class::Ignored };
        Self { may_have_run: decision.may_have_run, resend: decision.resend, class }
    }

    /// A redirect's target speaks neither for the first request nor for another host.
    pub(crate) fn answered_by(self, from: AnsweredBy) -> Self {
        let class = match from {
            AnsweredBy::FirstServer | AnsweredBy::SameUrl => return self,
            AnsweredBy::SameHost => self.class,
            AnsweredBy::OtherHost => Class::Ignored,
        };
        Self { may_have_run: true, resend: self.resend.min(Resend::IfSafe), class }
    }

    /// The host is healthy, and would send the same again.
    pub(crate) fn with_body_too_long(self) -> Self {
        Self { resend: Resend::Never, class: Class::Success, ..self }
    }

    pub(crate) fn allows_retry(self, is_idempotent: bool) -> bool {
        match self.resend {
            Resend::Never => false,
            Resend::IfSafe => is_idempotent || !self.may_have_run,
            Resend::Always => true,
        }
    }
}
