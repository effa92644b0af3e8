//! The one word that a call on a closed circuit reads instead of taking the lock.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use crate::sync::AtomicU64;

/// The circuit is not closed.
const SHUT: u64 = 1;
/// A success must be counted, under the lock.
const COUNTING: u64 = 1 << 1;
/// The latest result was a failure, in a circuit that counts them in a row.
const STREAK: u64 = 1 << 2;
/// The remaining bits number the states that the circuit has been through.
const ERA: u64 = 1 << 3;

/// Proof of admission in one era. Once the state has changed, it is worth nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket(u64);

impl Ticket {
    fn of(word: u64) -> Self {
        Self(word & !(COUNTING | STREAK))
    }
}

/// Changed only under the circuit's lock, except that a success ends a streak without it.
pub(super) struct Gate(AtomicU64);

impl Gate {
    pub(super) fn new(counting: bool) -> Self {
        Self(AtomicU64::new(if counting { COUNTING } else { 0 }))
    }

    /// The ticket of the present era.
    pub(super) fn ticket(&self) -> Ticket {
        Ticket::of(self.0.load(Acquire))
    }

    /// A ticket, if the circuit is closed.
    #[inline]
    pub(super) fn pass(&self) -> Option<Ticket> {
        let word = self.0.load(Acquire);
        (word & SHUT == 0).then_some(Ticket::of(word))
    }

    /// Whether `ticket` holds one of the present era's probe slots.
    #[inline]
    pub(super) fn is_probe(&self, ticket: Ticket) -> bool {
        ticket.0 & SHUT != 0 && self.ticket() == ticket
    }

    /// Records a success if that needs no lock, and says whether it did.
    #[inline]
    pub(super) fn absorb_success(&self, ticket: Ticket) -> bool {
        let word = self.0.load(Acquire);
        if word & STREAK != 0 {
            // It fails if the ticket is stale or another success came first, and then nothing is left to do.
            let _ = self.0.compare_exchange(ticket.0 | STREAK, ticket.0, AcqRel, Acquire);
        }
        word & (SHUT | COUNTING) == 0
    }

    /// Notes a failure, and says whether the result before it was one too.
    pub(super) fn extend_streak(&self) -> bool {
        self.0.fetch_or(STREAK, AcqRel) & STREAK != 0
    }

    pub(super) fn in_streak(&self) -> bool {
        self.0.load(Acquire) & STREAK != 0
    }

    pub(super) fn set_counting(&self, counting: bool) {
        if counting != (self.0.load(Acquire) & COUNTING != 0) {
            self.0.fetch_xor(COUNTING, AcqRel);
        }
    }

    /// Begins an era in which the circuit is open or half-open.
    pub(super) fn shut(&self) {
        self.begin_era(SHUT);
    }

    /// Begins an era in which the circuit is closed.
    pub(super) fn admit_all(&self, counting: bool) {
        self.begin_era(if counting { COUNTING } else { 0 });
    }

    fn begin_era(&self, flags: u64) {
        let era = self.0.load(Acquire) & !(ERA - 1);
        self.0.store(era.wrapping_add(ERA) | flags, Release);
    }
}
