use std::convert::Infallible;
use std::ops::Deref;
use std::{fmt, io};

use super::Error;

/// A deadline, a guard or a cancellation ended a chain, rather than the operation's own error.
///
/// It is an [`Error`] without the type parameter, so that the operation's error type can hold it.
/// [`Error::into_inner`] makes one. It dereferences to that error, whose kind is never
/// [`Failed`](crate::ErrorKind::Failed).
///
/// ```
/// use persevere::{Error, ErrorKind, Interrupted, prelude::*};
/// use std::{future::pending, time::Duration};
///
/// #[derive(Debug, thiserror::Error)]
/// enum ApiError {
///     #[error("HTTP {0}")]
///     Status(u16),
///     #[error(transparent)]
///     Interrupted(#[from] Interrupted),
/// }
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let call = pending::<Result<(), ApiError>>().timeout_total(Duration::from_secs(1));
/// let error = call.await.map_err(Error::into_inner).unwrap_err();
/// assert!(matches!(error, ApiError::Interrupted(e) if e.kind() == ErrorKind::TotalTimeout));
/// # }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
// Boxed, to keep the users' error enums that hold it small.
pub struct Interrupted(Box<Error<String>>);

impl Interrupted {
    pub(super) fn new(error: Error<impl fmt::Display>) -> Self {
        Self(Box::new(error.map_failure(|failure| failure.to_string())))
    }

    /// The text of the operation's latest own error.
    pub fn last_failure(&self) -> Option<&str> {
        self.0.last_failure().map(String::as_str)
    }
}

impl Deref for Interrupted {
    type Target = Error<String>;

    fn deref(&self) -> &Error<String> {
        &self.0
    }
}

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Interrupted {}

/// [`Error::into_inner`], so that `?` works on a chain in a function that returns `io::Result`.
impl From<Error<Self>> for io::Error {
    fn from(error: Error<Self>) -> Self {
        error.into_inner()
    }
}

impl Error<Infallible> {
    /// The error of an operation that cannot fail, as an `io::Error` that holds an [`Interrupted`].
    /// A timeout is `TimedOut`, and anything else `Other`.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let call = tokio::time::sleep(secs(60)).timeout_total(secs(1));
    /// let error = call.await.map_err(persevere::Error::into_io_error).unwrap_err();
    /// assert_eq!(error.kind(), std::io::ErrorKind::TimedOut);
    /// # }
    /// ```
    pub fn into_io_error(self) -> io::Error {
        Interrupted::new(self).into()
    }
}

/// A timeout is `TimedOut`, and anything else `Other`. None is `io::ErrorKind::Interrupted`, which
/// std's own loops take as a request to try again at once.
impl From<Interrupted> for io::Error {
    fn from(interrupted: Interrupted) -> Self {
        let timed_out = interrupted.is_timeout();
        Self::new(
            if timed_out { io::ErrorKind::TimedOut } else { io::ErrorKind::Other },
            interrupted,
        )
    }
}
