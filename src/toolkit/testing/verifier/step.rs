//! The steps of a verification, and how they read in a report.

use std::{
    fmt::{self, Debug, Display},
    ops::RangeInclusive,
    panic::Location,
    time::Duration,
};

use crate::ErrorKind;

type Test<'a, V> = Box<dyn Fn(&V) -> bool + Send + 'a>;

pub(super) struct Step<'a, T, E> {
    pub(super) action: Action<'a, T, E>,
    pub(super) written_at: &'static Location<'static>,
}

pub(super) enum Action<'a, T, E> {
    Event(Expected<'a, T, E>),
    Silence(Duration),
    Elapsed(Duration),
    ElapsedIn(RangeInclusive<Duration>),
    Advance(Duration),
    Stall(Duration),
    Then(Option<Box<dyn FnOnce() + Send + 'a>>),
    Cancel,
}

/// Values are kept unboxed, so that they need not be `Send`.
pub(super) enum Expected<'a, T, E> {
    Value(T, fn(&T, &T) -> bool),
    ValueWith(Test<'a, T>),
    Kind(ErrorKind, fn(&E) -> ErrorKind),
    ErrorWith(Test<'a, E>),
    End,
}

impl<T, E> Expected<'_, T, E> {
    pub(super) fn is_met_by(&self, event: Option<&Result<T, E>>) -> bool {
        match (self, event) {
            (Self::Value(expected, equal), Some(Ok(value))) => equal(value, expected),
            (Self::ValueWith(test), Some(Ok(value))) => test(value),
            (Self::Kind(kind, kind_of), Some(Err(error))) => kind_of(error) == *kind,
            (Self::ErrorWith(test), Some(Err(error))) => test(error),
            (Self::End, None) => true,
            _ => false,
        }
    }
}

impl<T, E> Action<'_, T, E> {
    pub(super) fn is_about_elapsed(&self) -> bool {
        matches!(self, Self::Elapsed(_) | Self::ElapsedIn(_))
    }

    pub(super) fn is_expectation(&self) -> bool {
        matches!(self, Self::Event(_) | Self::Silence(_)) || self.is_about_elapsed()
    }

    /// How long the step says that things will take.
    pub(super) fn named_time(&self) -> Duration {
        match self {
            Self::Silence(time) | Self::Elapsed(time) | Self::Advance(time) | Self::Stall(time) => {
                *time
            }
            Self::ElapsedIn(range) if *range.end() == Duration::MAX => *range.start(),
            Self::ElapsedIn(range) => *range.end(),
            Self::Event(_) | Self::Then(_) | Self::Cancel => Duration::ZERO,
        }
    }
}

/// As the user wrote it.
impl<T: Debug, E> Display for Action<'_, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Event(Expected::Value(value, _)) => write!(f, "expect_ok({value:?})"),
            Self::Event(Expected::ValueWith(_)) => f.write_str("expect_ok_with(..)"),
            Self::Event(Expected::Kind(kind, _)) => write!(f, "expect_err({kind:?})"),
            Self::Event(Expected::ErrorWith(_)) => f.write_str("expect_err_with(..)"),
            Self::Event(Expected::End) => f.write_str("expect_end()"),
            Self::Silence(time) => write!(f, "expect_silence({time:?})"),
            Self::Elapsed(time) => write!(f, "expect_elapsed({time:?})"),
            Self::ElapsedIn(range) => write!(f, "expect_elapsed_in({range:?})"),
            Self::Advance(time) => write!(f, "advance({time:?})"),
            Self::Stall(time) => write!(f, "stall({time:?})"),
            Self::Then(_) => f.write_str("then(..)"),
            Self::Cancel => f.write_str("cancel()"),
        }
    }
}
