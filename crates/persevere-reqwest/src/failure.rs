//! How one attempt failed.

use std::{error::Error, fmt, io, sync::Arc, time::Duration};

use http::StatusCode;

use crate::redact;

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;
/// A `Box<dyn Error>`, or the `anyhow::Error` of a middleware.
pub(crate) type ForeignError = Box<dyn AsRef<dyn Error + Send + Sync> + Send + Sync>;

/// Its text reaches observers and breakers, so it holds nothing of the request.
pub(crate) enum Failure {
    /// A response that the classifier did not accept.
    Status { status: StatusCode, wait: Option<Duration> },
    /// No response came.
    Send(reqwest::Error),
    /// An accepted response's body broke off.
    Body { status: StatusCode, error: Arc<reqwest::Error> },
    /// An accepted response's body is longer than the call will read.
    TooLong { status: StatusCode, limit: u32 },
    /// A write was redirected more often than its client allows.
    TooManyRedirects,
    /// A write was redirected, and only its client knows whether it may follow.
    NotFollowed { status: StatusCode },
    /// The server did not start on the rest of a download.
    Silent(io::Error),
    /// The application's own code failed: the hook, or a middleware further in.
    Foreign { origin: &'static str, error: ForeignError },
}

impl Failure {
    pub(crate) fn requested_wait(&self) -> Option<Duration> {
        match self {
            Self::Status { wait, .. } => *wait,
            _ => None,
        }
    }

    pub(crate) fn is_timeout(&self) -> bool {
        matches!(self, Self::Silent(_)) || self.reqwest_error().is_some_and(|it| it.is_timeout())
    }

    pub(crate) fn reqwest_error(&self) -> Option<&reqwest::Error> {
        match self {
            Self::Send(error) => Some(error),
            Self::Body { error, .. } => Some(error),
            _ => None,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Status { status, .. }
        | Self::Body { status, .. }
        | Self::NotFollowed { status }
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
            Self::Status { wait: Some(wait), .. } => {
                let wait = Duration::new(wait.as_secs(), wait.subsec_millis() * 1_000_000);
                write!(f, ", retry after {wait:?}")
            }
            Self::TooManyRedirects => f.write_str("too many redirects"),
            Self::NotFollowed { .. } => f.write_str(
                ", not followed: the client's redirect policy cannot be asked about a write \
                 without `assume_no_client_retries`",
            ),
            Self::Silent(error) => write!(f, "{error}"),
            Self::Send(error) => f.write_str(&redact::describe(error)),
            Self::Body { error, .. } => write!(f, ", then {}", redact::describe(&**error)),
            Self::Foreign { origin, error } => {
                write!(f, "{origin} failed: {}", redact::describe((**error).as_ref()))
            }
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
        let cause: &(dyn Error + 'static) = match self {
            Self::Foreign { error, .. } => (**error).as_ref(),
            _ => self.reqwest_error()?,
        };
        redact::has_no_secrets(cause).then_some(cause)
    }
}
