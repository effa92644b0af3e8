//! What an attempt asks of a guard.

use std::fmt;
use std::sync::Arc;

use tokio::time::Instant;

use super::Cost;

/// What one attempt asks of a guard, in [`Guard::admit_claim`](super::Guard::admit_claim).
///
/// Chains and policies make these. Make one yourself to ask one guard from within another.
///
/// ```
/// let claim = persevere::guard::Claim::new(None).with_cost(500);
/// assert_eq!((claim.key(), claim.cost().amount(), claim.may_wait()), ("", 500, true));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Claim {
    /// When the attempt must have finished.
    pub(crate) deadline: Option<Instant>,
    /// When it must have started. That is never after the deadline.
    pub(crate) start_by: Option<Instant>,
    pub(crate) key: Option<Arc<str>>,
    /// `None` if the call has set none.
    pub(crate) cost: Option<Cost>,
    pub(crate) may_wait: bool,
    /// Whether it has had a permit that could not be renewed, and so has been through the queue.
    pub(crate) is_returning: bool,
}

impl Claim {
    /// A claim with no key and a cost of 1, which may wait.
    #[inline]
    pub fn new(deadline: Option<Instant>) -> Self {
        Self {
            deadline,
            start_by: deadline,
            key: None,
            cost: None,
            may_wait: true,
            is_returning: false,
        }
    }

    pub(crate) fn with_key(self, key: &str) -> Self {
        Self { key: (!key.is_empty()).then(|| key.into()), ..self }
    }

    /// Sets how much of the quota is asked for.
    #[inline]
    pub fn with_cost(self, cost: impl Into<Cost>) -> Self {
        Self { cost: Some(cost.into()), ..self }
    }

    /// Asks to be refused rather than kept waiting.
    pub fn at_once(self) -> Self {
        Self { may_wait: false, ..self }
    }

    /// When the attempt must have finished: the nearest deadline that is written below the guard,
    /// or inherited.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// When it is too late to start the attempt. That is the [`deadline`](Self::deadline), except
    /// for a stream under a policy: it must start within the total, and may then run for any time.
    pub fn start_by(&self) -> Option<Instant> {
        self.start_by
    }

    /// The call's key for its limits. It is empty if the call has none.
    pub fn key(&self) -> &str {
        self.key.as_deref().unwrap_or_default()
    }

    /// The call's cost.
    #[inline]
    pub fn cost(&self) -> &Cost {
        self.cost.as_ref().unwrap_or(&Cost::ONE)
    }

    /// False if the caller has somewhere else to go, and wants its answer [at once](Self::at_once).
    pub fn may_wait(&self) -> bool {
        self.may_wait
    }
}

/// Leaves out the key, which may be a tenant's credential.
impl fmt::Debug for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claim")
            .field("deadline", &self.deadline)
            .field("start_by", &self.start_by)
            .field("cost", self.cost())
            .field("may_wait", &self.may_wait)
            .finish_non_exhaustive()
    }
}
