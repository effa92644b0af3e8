use std::ops::Index;
use std::time::Duration;

use tokio::time::Instant;

use crate::base::Tick;
use crate::engine::PollState;
use crate::failover::Endpoints;

/// What [`defer_with`](crate::defer_with) and [`with_attempt`](crate::with_attempt) tell the
/// operation about the attempt that is starting.
#[doc(alias = "AttemptNumber")]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Attempt {
    number: u32,
    remaining: Option<Duration>,
    deadline: Option<Instant>,
    endpoint: Option<u32>,
}

impl Attempt {
    pub(super) fn new(state: &mut PollState, deadline: Tick) -> Self {
        let deadline = state.or_inherited(deadline);
        let instant = state.origin().instant_of(deadline);
        let remaining = instant.map(|_| deadline.since(state.now()).duration());
        Self { number: *state.attempts(), remaining, deadline: instant, endpoint: state.endpoint }
    }

    /// The attempt that will start next.
    pub(crate) fn upcoming(state: &mut PollState, deadline: Tick) -> Self {
        Self { number: state.attempts().saturating_add(1), ..Self::new(state, deadline) }
    }

    /// Which attempt this is, from 1, over all retry layers. Each round of a `repeat` counts afresh.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The time from the start of this attempt to its [`deadline`](Self::deadline).
    pub fn remaining(&self) -> Option<Duration> {
        self.remaining
    }

    /// The nearest deadline that would end this attempt, or `None` if there is none. Pass it on to
    /// a server.
    ///
    /// It includes a deadline that was [propagated](crate::deadline) to this chain. It does not
    /// include a stream's `timeout_each`, which starts again at each item.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// The position in its list of the endpoint that a [`failover`](crate::Chain::failover) has chosen.
    pub fn endpoint(&self) -> Option<usize> {
        self.endpoint.map(|index| index as usize)
    }
}

/// The value of the endpoint that was chosen for an attempt.
///
/// # Panics
/// If the attempt's chain or policy has no `failover` over this list.
impl<T> Index<Attempt> for Endpoints<T> {
    type Output = T;

    #[track_caller]
    fn index(&self, attempt: Attempt) -> &T {
        let chosen = attempt.endpoint().and_then(|index| self.list.get(index));
        chosen
            .expect("no endpoint was chosen: give this list to `failover` on the chain or policy")
            .value()
    }
}
