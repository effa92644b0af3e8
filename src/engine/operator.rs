use std::cell::Cell;
use std::pin::Pin;

use super::{Cx, Observers, Progress, Shape};
use crate::base::{Deadline, ErrorKind, Span, Trail};
use crate::observe::Outcome;

/// A source of attempts, with any number of [layers](super::Layer) below it.
///
/// An operator is idle until it is polled. Once it has given its last signal (a future's result,
/// a stream's error or end) or has been stopped, it holds no attempt and is idle again, so polling
/// it once more starts it afresh. That is all there is to a retry.
pub trait Operator {
    type Ok;
    type Err;
    type Shape: Shape;

    /// Whether its attempts are streams. Those of a repeated future are not.
    #[doc(hidden)]
    fn runs_streams() -> bool
    where
        Self: Sized,
    {
        Self::Shape::MANY
    }

    /// Operators own no timer: they ask `cx` whether a time has come, and it arranges the wake-up.
    #[doc(hidden)]
    fn poll_op(self: Pin<&mut Self>, cx: Cx<Self::Err>) -> Signal<Self::Ok>;

    /// Drops whatever is running, and hands over the latest failure held for a retry.
    #[doc(hidden)]
    fn stop(self: Pin<&mut Self>, stop: Stopping) -> Option<Self::Err>;

    /// Tells a stream's source what has become of its items.
    #[doc(hidden)]
    #[inline]
    fn note(self: Pin<&mut Self>, _: Progress<Self::Ok>) {}

    /// Tells the guards of a wait that a server has demanded.
    #[doc(hidden)]
    #[inline]
    fn pause_guards(self: Pin<&mut Self>, _: Span) {}

    /// Whatever would end a stream calls this first, and polls it instead while the answer is true.
    /// It then yields the items that it holds, and reads no more.
    #[doc(hidden)]
    #[inline]
    fn drain(self: Pin<&mut Self>) -> bool {
        false
    }

    /// Whether a `map_concurrent` is running. At the signal of a `stop_on` below, that stops its
    /// source itself, and ends the stream once its calls are done.
    #[doc(hidden)]
    #[inline]
    fn runs_calls(&self) -> bool {
        false
    }
}

/// What an operator answers to a poll.
pub enum Signal<T> {
    Pending,
    /// A future's value, or a stream's item.
    Value(T),
    /// The error is in the [`ErrorSlot`].
    Failed,
    /// A stream's clean end.
    End,
}

impl<T> Signal<T> {
    /// Whether the operator is idle again, as it is after all but a stream's item and `Pending`.
    pub(crate) fn is_last<S: Shape>(&self) -> bool {
        match self {
            Self::Pending => false,
            Self::Value(_) => !S::MANY,
            Self::Failed | Self::End => true,
        }
    }

    pub(crate) fn map<U>(self, map: impl FnOnce(T) -> U) -> Signal<U> {
        match self {
            Self::Pending => Signal::Pending,
            Self::Value(value) => Signal::Value(map(value)),
            Self::Failed => Signal::Failed,
            Self::End => Signal::End,
        }
    }
}

/// What an operator is told when it is stopped.
#[derive(Clone, Copy)]
pub struct Stopping<'a> {
    pub(crate) why: Stop,
    pub(crate) observers: Observers<'a>,
    /// Where a failover leaves its endpoints' reasons, if the stop leads to an error.
    pub(crate) trail: Option<&'a Cell<Option<Box<Trail>>>>,
}

impl Stopping<'_> {
    /// A stop from below the last operator, where there are no observers.
    #[inline]
    pub(crate) fn from_outside(why: Stop) -> Self {
        Self { why, observers: Observers::EMPTY, trail: None }
    }
}

/// Why an operator is stopped before its last signal.
#[derive(Clone, Copy)]
pub enum Stop {
    /// A deadline has cut it, which a circuit breaker may hold against the callee.
    TimedOut(Deadline),
    /// The chain ends with this kind, through no fault of the running attempt.
    Aborted(ErrorKind),
    /// Its result is no longer wanted.
    Dropped,
}

impl Stop {
    /// The same stop, for an attempt that is not to blame for it.
    pub(crate) fn aborted(self) -> Self {
        match self {
            Self::TimedOut(deadline) => Self::Aborted(deadline.kind()),
            other => other,
        }
    }

    pub(crate) fn outcome<'a, E>(self) -> Outcome<'a, E> {
        match self {
            Self::TimedOut(deadline) => Outcome::Interrupted(deadline.kind()),
            Self::Aborted(kind) => Outcome::Interrupted(kind),
            Self::Dropped => Outcome::Dropped,
        }
    }
}
