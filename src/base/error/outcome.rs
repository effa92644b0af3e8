use std::fmt;

use super::{Error, ErrorKind};

/// How an attempt or a run ended, as a [guard](crate::Guard::finish) or an
/// [observer](crate::observe::Event) is told.
///
/// A guard sees the operation's own error type `E`, and an observer a [`Failure`].
///
/// ```
/// # use persevere::prelude::*;
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use persevere::{Guard, Refusal, guard::Outcome};
/// use std::{cell::Cell, future::{Ready, ready}};
///
/// /// Refuses all calls after a 401, so that a wrong password does not lock the account.
/// #[derive(Default)]
/// struct Login { is_wrong: Cell<bool> }
///
/// impl Guard<u16> for Login {
///     type Permit = ();
///     type Admit = Ready<Result<(), Refusal>>;
///
///     fn admit(&self, _: Option<tokio::time::Instant>) -> Self::Admit {
///         let refusal = Refusal::new("login", "the password is wrong");
///         ready(if self.is_wrong.get() { Err(refusal) } else { Ok(()) })
///     }
///
///     fn finish(&self, (): (), outcome: Outcome<'_, u16>) {
///         if matches!(outcome, Outcome::Failed(error) if error.failure() == Some(&401)) {
///             self.is_wrong.set(true);
///         }
///     }
/// }
///
/// let login = Login::default();
/// let call = || defer(|| async { Err::<(), _>(401) }).guard(&login);
/// assert_eq!(call().await.unwrap_err().failure(), Some(&401));
/// assert!(call().await.unwrap_err().is_rejected());
/// # }
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome<'a, E = Failure<'a>> {
    /// It gave a value, or a stream reached its clean end.
    Succeeded,
    /// It gave an error, or an operator that is written above made one, such as a timeout.
    Failed(&'a Error<E>),
    /// A deadline or a cancellation that is written below cut it short.
    Interrupted(ErrorKind),
    /// It lost a hedge or panicked, or the chain was dropped.
    Dropped,
}

impl<E> Clone for Outcome<'_, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E> Copy for Outcome<'_, E> {}

impl<'a, E> Outcome<'a, E> {
    pub(crate) fn of(error: Option<&'a Error<E>>) -> Self {
        error.map_or(Self::Succeeded, Self::Failed)
    }
}

/// The operation's own error in an [event](crate::observe::Event), whatever its type. It can only be
/// displayed.
///
/// Events from above a `map_failure` or `flatten_errors` have none, since the error has another type
/// there that may not be printable.
#[derive(Clone, Copy)]
pub struct Failure<'a>(pub(crate) &'a dyn fmt::Display);

impl fmt::Display for Failure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Failure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string(), f)
    }
}
