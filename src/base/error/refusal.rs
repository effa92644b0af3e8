use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::base::text::one_line;
use crate::base::time::Span;

/// A [`Guard`](crate::Guard) did not let an attempt start. It says which guard, and why.
///
/// ```
/// use persevere::Refusal;
/// use std::time::Duration;
///
/// let refusal = Refusal::new("quota", "today's calls are spent").with_retry_after(Duration::from_secs(90));
/// assert_eq!(refusal.to_string(), "quota refused the call: today's calls are spent");
/// ```
#[doc(alias("RateLimiterRejectedException", "BulkheadRejectedException", "Overloaded"))]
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
}

impl Refusal {
    /// Both texts are kept on one line, and cut to 256 bytes.
    ///
    /// `guard` becomes an attribute of metrics, so put what varies, such as a tenant, in `reason`.
    pub fn new(guard: impl fmt::Display, reason: impl fmt::Display) -> Self {
        let text =
            Text { guard: one_line(&guard), reason: one_line(&reason), is_for_deadline: false };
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
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::{Guard, Refusal, guard::Outcome};
    /// use tokio::time::Instant;
    ///
    /// struct Maintenance { ends: Instant }
    ///
    /// impl<E> Guard<E> for Maintenance {
    ///     type Permit = ();
    ///     type Admit = futures::future::BoxFuture<'static, Result<(), Refusal>>;
    ///
    ///     fn admit(&self, deadline: Option<Instant>) -> Self::Admit {
    ///         let ends = self.ends;
    ///         Box::pin(async move {
    ///             if deadline.is_some_and(|deadline| deadline <= ends) {
    ///                 let refusal = Refusal::new("maintenance", "it ends after the deadline");
    ///                 let wait = ends - Instant::now();
    ///                 return Err(refusal.with_retry_after(wait).because_of_deadline());
    ///             }
    ///             tokio::time::sleep_until(ends).await;
    ///             Ok(())
    ///         })
    ///     }
    ///
    ///     fn finish(&self, (): (), _: Outcome<'_, E>) {}
    /// }
    ///
    /// let inner = defer(|| async { "ok" }).guard(Maintenance { ends: Instant::now() + secs(60) });
    /// let outer = async { inner.await }.timeout_total(secs(5)).propagate_deadline();
    /// assert!(outer.await.unwrap_err().is_timeout());
    /// # }
    /// ```
    #[must_use]
    pub fn because_of_deadline(mut self) -> Self {
        Arc::make_mut(&mut self.text).is_for_deadline = true;
        self
    }

    /// Whether the guard said [`because_of_deadline`](Self::because_of_deadline).
    pub fn is_for_deadline(&self) -> bool {
        self.text.is_for_deadline
    }

    /// Which guard refused, such as `bulkhead 'search'`.
    pub fn guard(&self) -> &str {
        &self.text.guard
    }

    /// Why it refused.
    pub fn reason(&self) -> &str {
        &self.text.reason
    }

    /// How long to wait before trying again, if the guard knows.
    pub fn retry_after(&self) -> Option<Duration> {
        (self.retry_after != Span::ZERO).then(|| self.retry_after.duration())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} refused the call: {}", self.guard(), self.reason())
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
