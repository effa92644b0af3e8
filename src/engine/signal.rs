use std::mem;

use super::{Operator, Shape};
use crate::base::Error;

/// What an operator answers to a poll.
pub enum Signal<T> {
    Pending,
    /// A future's value, or a stream's item.
    Value(T),
    /// The error is in the [`Fault`].
    Failed,
    /// A stream's clean end.
    End,
}

/// Whether `signal` ends a run of `O`, which is all but a stream's item and `Pending`.
#[inline]
pub(crate) fn is_last<O: Operator>(signal: &Signal<O::Ok>) -> bool {
    match signal {
        Signal::Pending => false,
        Signal::Value(_) => !O::Shape::MANY,
        Signal::Failed | Signal::End => true,
    }
}

/// Where an error stays while its signal travels down the chain.
///
/// An error is large. Inside the signal it would be copied by every operator, also on success.
pub struct Fault<E>(Option<Error<E>>);

impl<E> Fault<E> {
    #[inline]
    pub(crate) fn none() -> Self {
        Self(None)
    }

    #[inline]
    pub(crate) fn raise<T>(&mut self, error: Error<E>) -> Signal<T> {
        self.0 = Some(error);
        Signal::Failed
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn error(&mut self) -> &mut Error<E> {
        self.0.as_mut().expect("a signal has said that there is an error")
    }

    #[inline]
    pub(crate) fn take(&mut self) -> Error<E> {
        self.0.take().expect("a signal has said that there is an error")
    }

    /// Gives `answer` back, and spares the caller a destructor that has nothing to do.
    #[inline]
    pub(crate) fn unused<T>(self, answer: T) -> T {
        debug_assert!(self.0.is_none(), "an error was raised, and its signal lost");
        mem::forget(self);
        answer
    }

    /// The error as the user gets it, if there is one.
    #[cold]
    pub(crate) fn into_error(self) -> Option<Error<E>> {
        self.0.map(|error| Error { elapsed: error.elapsed.fixed(), ..error })
    }

    /// Drops the error but for its last failure, which is to outlive a recovery.
    #[inline]
    pub(crate) fn recover(&mut self) -> Option<E> {
        let last_failure = self.error().last_failure.take();
        self.0 = None;
        last_failure
    }
}
