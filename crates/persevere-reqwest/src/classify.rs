//! What a classifier sees of a response, and what it says.

use std::{fmt, time::Duration};

use http::{HeaderMap, StatusCode};

/// A response as a [classifier](crate::HttpPolicy::classify) sees it.
#[derive(Clone, Copy)]
#[doc(alias("Response", "ResponseView"))]
pub struct Answer<'a> {
    pub(crate) status: StatusCode,
    pub(crate) headers: &'a HeaderMap,
    pub(crate) body: &'a [u8],
    pub(crate) body_is_whole: bool,
}

impl<'a> Answer<'a> {
    /// The response's status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The response's headers.
    pub fn headers(&self) -> &'a HeaderMap {
        self.headers
    }

    /// The start of the body, up to the limit of [`peek_when`](crate::HttpPolicy::peek_when). It
    /// is empty if that did not choose this status.
    pub fn body(&self) -> &'a [u8] {
        self.body
    }

    /// Whether [`body`](Self::body) is all of it: it was peeked at, fitted, and did not break off.
    pub fn body_is_whole(&self) -> bool {
        self.body_is_whole
    }

    /// The decision without a classifier: retry 408, 429 and 5xx, and accept the rest.
    pub fn default_decision(&self) -> Decision {
        match self.status.as_u16() {
            408 | 429 | 500..=599 => Decision::Retry,
            _ => Decision::Accept,
        }
    }
}

/// Leaves out the headers and the body, which may hold secrets.
impl fmt::Debug for Answer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer")
            .field("status", &self.status)
            .field("body_is_whole", &self.body_is_whole)
            .finish_non_exhaustive()
    }
}

/// What a [classifier](crate::HttpPolicy::classify) makes of a response.
///
/// All but `Accept` make the attempt a failure: it counts against the breaker, its `Retry-After`
/// is honoured, and if no retry follows, the response comes back inside the [`Error`](crate::Error).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Decision {
    /// Hand it to the caller, whatever its status.
    Accept,
    /// Send the request again, if it is idempotent.
    Retry,
    /// `Retry`, after at least this long. For servers that state a wait in a way of their own.
    RetryAfter(Duration),
    /// The server certainly did nothing, so send the request again even if it is not idempotent.
    Refused,
}
