use std::any::Any;
use std::fmt;

use super::{Error, ErrorKind};

/// How an attempt or a run ended, as a [guard](crate::Guard::finish) or an
/// [observer](crate::observe::Event) is told.
///
/// A guard sees the operation's own error type `E`, and an observer a [`Failure`].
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
pub struct Failure<'a>(Erased<'a>);

#[derive(Clone, Copy)]
enum Erased<'a> {
    Text(&'a dyn fmt::Display),
    Typed(&'a dyn Typed),
}

trait Typed: Any + fmt::Display {}

impl<E: Any + fmt::Display> Typed for E {}

impl Failure<'_> {
    pub(crate) fn of<E: fmt::Display>(failure: &E) -> Failure<'_> {
        Failure(Erased::Text(failure))
    }

    /// One that [`downcast`](Self::downcast) can give back.
    pub(crate) fn typed<E: Any + fmt::Display>(failure: &E) -> Failure<'_> {
        Failure(Erased::Typed(failure))
    }

    pub(crate) fn downcast<E: Any>(&self) -> Option<&E> {
        let Erased::Typed(failure) = self.0 else { return None };
        <dyn Any>::downcast_ref(failure)
    }
}

impl fmt::Display for Failure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Erased::Text(failure) => failure.fmt(f),
            Erased::Typed(failure) => failure.fmt(f),
        }
    }
}

impl fmt::Debug for Failure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string(), f)
    }
}
