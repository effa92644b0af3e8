//! Permits, through which a call reports its result.

use std::{
    fmt::{self, Display},
    mem::ManuallyDrop,
};

use tokio::time::Instant;

use super::{CircuitBreaker, Ticket};
use crate::base::Span;

/// Permission to make one call, from [`CircuitBreaker::try_acquire`].
///
/// Record how the call went with [`success`](Self::success) or [`failure`](Self::failure).
/// Dropping it, by cancellation or a panic too, records nothing and frees its probe slot. A result
/// changes nothing if the circuit has changed state since the permit was given.
///
/// ```
/// use persevere::breaker::{CircuitBreaker, Trip};
///
/// let breaker = CircuitBreaker::builder(Trip::consecutive(5)).build();
/// breaker.try_acquire()?.failure("connection refused");
/// drop(breaker.try_acquire()?);
/// assert_eq!(breaker.snapshot().failures(), 1);
///
/// breaker.try_acquire()?.success();
/// assert_eq!(breaker.snapshot().failures(), 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a permit that is dropped records nothing"]
pub struct Permit<'a> {
    pub(super) breaker: &'a CircuitBreaker,
    pub(super) ticket: Ticket,
    /// `None` unless a call can be too slow.
    pub(super) started: Option<Instant>,
}

impl Permit<'_> {
    /// Records that the service answered. A valid answer such as "not found" is a success too.
    ///
    /// It counts as a failure if the permit was acquired at least
    /// [`slow_after`](super::CircuitBreakerBuilder::slow_after) ago.
    #[inline]
    pub fn success(self) {
        let (breaker, started) = (self.breaker, self.started);
        let ticket = self.into_ticket();
        match started {
            None => breaker.record_success(ticket),
            Some(at) => breaker.record_success_after(ticket, Span::between(at, Instant::now())),
        }
    }

    /// Records that the service failed. The text of `cause` is kept on one line, and cut to 256 bytes.
    pub fn failure(self, cause: impl Display) {
        self.breaker.record_failure(self.into_ticket(), &cause);
    }

    /// Takes the ticket without releasing it.
    #[inline]
    fn into_ticket(self) -> Ticket {
        ManuallyDrop::new(self).ticket
    }
}

impl Drop for Permit<'_> {
    #[inline]
    fn drop(&mut self) {
        self.breaker.release(self.ticket);
    }
}

impl fmt::Debug for Permit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { breaker, ticket, .. } = self;
        f.debug_struct("Permit").field("breaker", breaker).field("ticket", ticket).finish()
    }
}
