//! What is known of one attempt, and what follows from it. The manual has the same table.

use http::StatusCode;
use persevere::breaker::Class;

use crate::{Decision, redirect::AnsweredBy, send_error::SendError};

/// Whether the server carried out the request.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    NotApplied,
    MaybeApplied,
    Applied,
}

/// Which requests may be sent again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Resend {
    Never,
    IfIdempotent,
    Always,
}

/// The retry, the breaker and `outcome_unknown` read nothing else of an attempt.
#[derive(Clone, Copy)]
pub(crate) struct Assessment {
    pub(crate) effect: Effect,
    pub(crate) resend: Resend,
    /// What the breaker is told if the attempt fails.
    pub(crate) class: Class,
    /// The request did not get through, so a one-shot body may still be unread.
    pub(crate) may_be_unsent: bool,
}

impl Default for Assessment {
    fn default() -> Self {
        Self::NOT_STARTED
    }
}

impl Assessment {
    pub(crate) const NOT_STARTED: Self =
        Self::new(Effect::NotApplied, Resend::Never, Class::Ignored);
    pub(crate) const UNANSWERED: Self =
        Self::new(Effect::MaybeApplied, Resend::IfIdempotent, Class::Failure);

    const fn new(effect: Effect, resend: Resend, class: Class) -> Self {
        Self { effect, resend, class, may_be_unsent: false }
    }

    /// An error proves something of the caller's request only if no redirect came before it.
    pub(crate) fn of_error(error: SendError, is_first_request: bool) -> Self {
        use {Class::*, SendError::*};
        let (may_be_unsent, may_pass, class) = match error {
            Connect | Unprocessed { is_graceful: false } => (true, true, Failure),
            Unprocessed { is_graceful: true } => (true, true, Ignored),
            BadRequest | CannotConnect => (true, false, Ignored),
            Caller => (false, false, Ignored),
            Closing => (false, true, Ignored),
            Other => (false, true, Failure),
        };
        Self { may_be_unsent, ..Self::failed(may_be_unsent && is_first_request, may_pass, class) }
    }

    /// If the response is accepted, this holds for a failure to read its body.
    pub(crate) fn of_response(
        status: StatusCode,
        decision: Decision,
        never_redirected: impl FnOnce() -> bool,
    ) -> Self {
        let failed = match decision {
            Decision::Accept if status.is_success() => {
                return Self { effect: Effect::Applied, ..Self::UNANSWERED };
            }
            Decision::Accept => return Self::UNANSWERED,
            Decision::Retry | Decision::RetryAfter(_) => Self::failed(false, true, Class::Failure),
            Decision::Refused => Self::failed(true, true, Class::Failure),
            Decision::RetryUncounted { refused, .. } => Self::failed(refused, true, Class::Ignored),
            Decision::Fail => Self::failed(false, false, Class::Ignored),
        };
        // A 4xx is enough to report, but only a classifier's word is enough to repeat a write.
        if status.is_client_error() && never_redirected() {
            return Self { effect: Effect::NotApplied, ..failed };
        }
        failed
    }

    /// `may_pass` is whether the trouble can get better.
    fn failed(had_no_effect: bool, may_pass: bool, class: Class) -> Self {
        let (effect, resend) = match had_no_effect {
            true => (Effect::NotApplied, Resend::Always),
            false => (Effect::MaybeApplied, Resend::IfIdempotent),
        };
        Self::new(effect, if may_pass { resend } else { Resend::Never }, class)
    }

    /// A redirect's target speaks neither for the first request nor for another host.
    pub(crate) fn answered_by(self, from: AnsweredBy) -> Self {
        let class = match from {
            AnsweredBy::SameUrl => return self,
            AnsweredBy::SameHost => self.class,
            AnsweredBy::OtherHost => Class::Ignored,
        };
        Self::failed(false, self.resend != Resend::Never, class)
    }

    /// The host is healthy, and would send the same again.
    pub(crate) fn with_body_too_long(self) -> Self {
        Self::new(self.effect, Resend::Never, Class::Success)
    }
}
