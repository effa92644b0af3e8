use std::time::Duration;

use tokio::time::Instant;

use crate::base::time::Span;

/// The elapsed time of an error.
///
/// Inside a chain it is read only on demand: few filters ask, and a clock read for each failure
/// would be a third of the cost of a retry. It is fixed before the user can own the error.
pub(crate) enum Elapsed {
    RunningSince(Instant),
    Fixed(Span),
}

impl Elapsed {
    pub(crate) fn get(&self) -> Duration {
        match self {
            Self::RunningSince(since) => since.elapsed(),
            Self::Fixed(span) => span.duration(),
        }
    }

    pub(crate) fn fixed(&self) -> Self {
        Self::Fixed(Span::of(self.get()))
    }
}

/// A filter or a hook may keep a clone, so a clone stands still.
impl Clone for Elapsed {
    fn clone(&self) -> Self {
        self.fixed()
    }
}

impl PartialEq for Elapsed {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.get() == other.get()
    }
}

impl Eq for Elapsed {}
