use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Opening;
use crate::base::text::one_line;
use crate::base::time::Span;

/// A circuit breaker or another [`Guard`](crate::Guard) did not let an attempt start. It says which
/// guard, and why.
///
/// ```
/// use persevere::Refusal;
/// use std::time::Duration;
///
/// let refusal = Refusal::new("quota", "today's calls are spent").with_retry_after(Duration::from_secs(90));
/// assert_eq!(refusal.to_string(), "quota refused the call: today's calls are spent");
/// ```
#[doc(alias("RateLimiterRejectedException", "BulkheadRejectedException", "Overloaded"))]
#[doc(alias("BrokenCircuitException", "Rejection"))]
#[derive(Clone, PartialEq, Eq)]
pub struct Refusal {
    /// Shared, so that a guard can refuse without allocating.
    text: Arc<Text>,
    retry_after: Span,
}

#[derive(Clone, PartialEq, Eq)]
struct Text {
    guard: Arc<str>,
    reason: Arc<str>,
    is_for_deadline: bool,
    /// Whether it only keeps the call from the endpoint that was chosen.
    is_for_endpoint: bool,
    opening: Option<Opening>,
}

impl Refusal {
    /// Both texts are kept on one line, and cut to 256 bytes.
    ///
    /// `guard` becomes an attribute of metrics, so put what varies, such as a tenant, in `reason`.
    pub fn new(guard: impl fmt::Display, reason: impl fmt::Display) -> Self {
        Self::of(one_line(&guard), one_line(&reason), None)
    }

    pub(crate) fn of_circuit(name: &str, opening: Opening) -> Self {
        let guard = if name.is_empty() { "circuit".into() } else { format!("circuit '{name}'") };
        Self::of(guard.into(), format!("it opened {opening}").into(), Some(opening))
    }

    /// With it, a hook keeps its call from the endpoint that was chosen.
    pub(crate) fn of_endpoint(reason: &str) -> Self {
        let mut refusal = Self::new("the hook", reason);
        Arc::make_mut(&mut refusal.text).is_for_endpoint = true;
        refusal
    }

    pub(crate) fn reason_against_endpoint(&self) -> Option<Arc<str>> {
        self.text.is_for_endpoint.then(|| self.text.reason.clone())
    }

    fn of(guard: Arc<str>, reason: Arc<str>, opening: Option<Opening>) -> Self {
        let text = Text { guard, reason, is_for_deadline: false, is_for_endpoint: false, opening };
        Self { text: Arc::new(text), retry_after: Span::ZERO }
    }

    /// Sets how long the caller should wait before it tries again. A retry waits at least that
    /// long.
    #[must_use]
    pub fn with_retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Span::of(wait), ..self }
    }

    /// Marks a refusal whose only reason is that the wait in [`retry_after`](Self::retry_after)
    /// would not end before the deadline. With no `retry_after`, the time that is left is not enough.
    ///
    /// This matters when the deadline was [propagated](crate::deadline) from an outer chain. That
    /// chain then reports a timeout, and not a failure of its operation.
    #[must_use]
    pub fn because_of_deadline(mut self) -> Self {
        Arc::make_mut(&mut self.text).is_for_deadline = true;
        self
    }

    /// Whether a limit refused the call only because its wait would not end before the deadline.
    pub fn is_for_deadline(&self) -> bool {
        self.text.is_for_deadline
    }

    /// Which guard refused, such as `bulkhead 'search'` or `circuit 'billing'`.
    pub fn guard(&self) -> &str {
        &self.text.guard
    }

    /// Why it refused.
    pub fn reason(&self) -> &str {
        &self.text.reason
    }

    /// How long to wait before trying again, if the guard knows.
    ///
    /// For a circuit it is the time that it was to stay open: [`Duration::MAX`] if that is until it
    /// is reset, and `None` if it was half-open with all its probes in flight.
    pub fn retry_after(&self) -> Option<Duration> {
        (self.retry_after != Span::ZERO).then(|| self.retry_after.duration())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.guard())?;
        match &self.text.opening {
            Some(opening) => opening.write(self.retry_after.duration(), f),
            None => write!(f, "refused the call: {}", self.reason()),
        }
    }
}

impl fmt::Debug for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refusal")
            .field("guard", &self.guard())
            .field("reason", &self.reason())
            .field("retry_after", &self.retry_after())
            .finish()
    }
}

impl std::error::Error for Refusal {}
