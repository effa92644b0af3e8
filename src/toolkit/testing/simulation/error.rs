//! How a simulated request fails.

use std::{error::Error, fmt, time::Duration};

/// Why a [`Server`](super::Server) did not serve a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ServerError {
    /// It is in an [`outage`](super::Server::outage).
    Down,
    /// Its [`queue`](super::Server::queue) is full.
    Overloaded,
    /// The request is over its [`rate_limit`](super::Server::rate_limit), and it demands this wait.
    RateLimited(Duration),
    /// The request was one of its [`errors`](super::Server::errors), or its
    /// [`work`](super::Server::work) failed.
    Failed,
}

impl ServerError {
    /// The wait that the server demands, if any.
    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::RateLimited(wait) = self { Some(*wait) } else { None }
    }
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Down => f.write_str("the server is down"),
            Self::Overloaded => f.write_str("the server's queue is full"),
            Self::RateLimited(wait) => write!(f, "the server demands a wait of {wait:?}"),
            Self::Failed => f.write_str("the server failed"),
        }
    }
}

impl Error for ServerError {}
