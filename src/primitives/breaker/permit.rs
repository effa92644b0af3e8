//! Permits, through which a call reports its result.

use std::{fmt::Display, mem::ManuallyDrop};

use super::{CircuitBreaker, Ticket};

/// Permission to make one call, from [`CircuitBreaker::try_acquire`].
///
/// Record how the call went with [`success`](Self::success) or [`failure`](Self::failure).
/// Dropping it, by cancellation or a panic too, records nothing and frees its probe slot. A result
/// changes nothing if the circuit has changed state since the permit was given.
#[derive(Debug)]
#[must_use = "a permit that is dropped records nothing"]
pub struct Permit<'a> {
    pub(super) breaker: &'a CircuitBreaker,
    pub(super) ticket: Ticket,
}

impl Permit<'_> {
    /// Records that the service answered. A valid answer such as "not found" is a success too.
    #[inline]
    pub fn success(self) {
        self.breaker.record_success(self.into_ticket());
    }

    /// Records that the service failed. The text of `cause` is kept on one line, and cut to 256 bytes.
    pub fn failure(self, cause: impl Display) {
        self.breaker.record_failure(self.into_ticket(), &cause);
    }

    /// Stops borrowing the breaker, so that the permit can be stored or moved into a task.
    ///
    /// ```
    /// use persevere::breaker::{CircuitBreaker, Trip};
    ///
    /// let breaker = CircuitBreaker::builder(Trip::consecutive(5)).build();
    /// let permit = breaker.try_acquire()?.into_owned();
    /// std::thread::spawn(move || permit.success()).join().unwrap();
    /// # Ok::<(), persevere::breaker::Rejection>(())
    /// ```
    pub fn into_owned(self) -> OwnedPermit {
        OwnedPermit { breaker: self.breaker.clone(), ticket: Some(self.into_ticket()) }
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

/// A [`Permit`] that borrows nothing, from [`Permit::into_owned`].
#[derive(Debug)]
#[must_use = "a permit that is dropped records nothing"]
pub struct OwnedPermit {
    breaker: CircuitBreaker,
    /// `None` once a result is recorded.
    ticket: Option<Ticket>,
}

impl OwnedPermit {
    /// As [`Permit::success`].
    pub fn success(mut self) {
        if let Some(permit) = self.take() {
            permit.success();
        }
    }

    /// As [`Permit::failure`].
    pub fn failure(mut self, cause: impl Display) {
        if let Some(permit) = self.take() {
            permit.failure(cause);
        }
    }

    fn take(&mut self) -> Option<Permit<'_>> {
        self.ticket.take().map(|ticket| Permit { breaker: &self.breaker, ticket })
    }
}

impl Drop for OwnedPermit {
    fn drop(&mut self) {
        drop(self.take());
    }
}
