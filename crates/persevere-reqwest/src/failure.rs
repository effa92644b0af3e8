//! How one attempt failed.

use std::{error::Error, fmt, sync::Arc, time::Duration};

use http::StatusCode;
use persevere::breaker::Class;

use crate::redact;

/// Its text reaches observers and breakers, so it holds nothing of the request.
pub(crate) enum Failure {
    /// A response that the classifier did not accept.
    Status { status: StatusCode, wait: Option<Duration>, refused: bool },
    /// No response came.
    Send { error: reqwest::Error, never_sent: bool },
    /// An accepted response's body broke off.
    Body { status: StatusCode, error: Arc<reqwest::Error> },
    /// An accepted response's body is longer than the call will read.
    TooLong { status: StatusCode, limit: u32 },
}

impl Failure {
    pub(crate) fn send(error: reqwest::Error, never_sent: bool) -> Self {
        Self::Send { error: error.without_url(), never_sent }
    }

    /// `Class::Failure` is an error of the server or the network, so a retry may succeed.
    pub(crate) fn class(&self) -> Class {
        match self {
            Self::Send { error, .. } if is_caller_error(error) => Class::Ignored,
            Self::Send { .. } | Self::Status { .. } | Self::Body { .. } => Class::Failure,
            Self::TooLong { .. } => Class::Success,
        }
    }

    /// Whether even a request that is not idempotent may be sent again.
    pub(crate) fn permits_any_retry(&self) -> bool {
        matches!(self, Self::Status { refused: true, .. } | Self::Send { never_sent: true, .. })
    }

    pub(crate) fn requested_wait(&self) -> Option<Duration> {
        match self {
            Self::Status { wait, .. } => *wait,
            _ => None,
        }
    }

    pub(crate) fn reqwest_error(&self) -> Option<&reqwest::Error> {
        match self {
            Self::Send { error, .. } => Some(error),
            Self::Body { error, .. } => Some(error),
            Self::Status { .. } | Self::TooLong { .. } => None,
        }
    }
}

/// A bad request, a redirect that the client will not follow, or a request body that failed.
fn is_caller_error(error: &reqwest::Error) -> bool {
    redact::causes(error)
        .filter_map(|cause| cause.downcast_ref::<reqwest::Error>())
        .any(|error| error.is_builder() || error.is_redirect() || error.is_body())
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Status { status, .. }
        | Self::Body { status, .. }
        | Self::TooLong { status, .. } = self
        {
            write!(f, "HTTP {}", status.as_u16())?;
            if let Some(reason) = status.canonical_reason() {
                write!(f, " {reason}")?;
            }
        }
        match self {
            Self::Status { wait: None, .. } => Ok(()),
            Self::Status { wait: Some(Duration::MAX), .. } => {
                write!(f, ", retry after more than {}s", u64::MAX)
            }
            Self::Status { wait: Some(wait), .. } => write!(f, ", retry after {wait:.0?}"),
            Self::Send { error, .. } => f.write_str(&redact::describe(error)),
            Self::Body { error, .. } => write!(f, ", then {}", redact::describe(error)),
            Self::TooLong { limit, .. } => {
                write!(f, " with a body longer than the limit of {limit} bytes")
            }
        }
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string(), f)
    }
}

impl Error for Failure {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.reqwest_error().filter(|error| redact::has_no_secrets(error)).map(|error| error as _)
    }
}
