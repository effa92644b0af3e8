//! What a call takes along from the task that reads the stream. Usually that is nothing, which
//! costs less here than wrapping each future would.

use tokio::time::Instant;

use crate::deadline;

pub(super) struct Surroundings {
    deadline: Option<Instant>,
    #[cfg(feature = "tracing")]
    span: tracing::Span,
}

impl Surroundings {
    #[inline]
    pub(super) fn may_exist() -> bool {
        #[cfg(feature = "tracing")]
        if tracing::level_filters::LevelFilter::current() > tracing::level_filters::LevelFilter::OFF
        {
            return true;
        }
        deadline::may_be_set()
    }

    pub(super) fn current() -> Self {
        Self {
            deadline: deadline::take_along(),
            #[cfg(feature = "tracing")]
            span: tracing::Span::current(),
        }
    }

    /// They are current until the result is dropped.
    pub(super) fn enter(&self) -> impl Sized {
        (
            deadline::Scope::carried(self.deadline),
            #[cfg(feature = "tracing")]
            self.span.enter(),
        )
    }
}
