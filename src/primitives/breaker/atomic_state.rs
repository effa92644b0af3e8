//! The circuit's state in one atomic word, so that calls on a closed circuit take no lock.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use crate::base::{AtomicU64, Stopwatch};

// The fields of the word, from its lowest bit up.

/// The circuit is not closed.
const TRIPPED: u64 = 1;
/// Successes must be counted.
const COUNTING: u64 = 1 << 1;
/// The latest result was a failure, in a circuit that counts them in a row.
const STREAK: u64 = 1 << 2;
/// No success can open the circuit before `batch_ends`, so they may be counted in `BATCH`.
const BATCHING: u64 = 1 << 3;
/// Successes that the circuit has yet to collect.
const BATCH: u64 = 0xfff * ONE_SUCCESS;
const ONE_SUCCESS: u64 = 1 << 4;
/// Counts the circuit's changes of state.
const GENERATION: u64 = !(ONE_GENERATION - 1);
const ONE_GENERATION: u64 = BATCH + ONE_SUCCESS;

/// The end of a batch that time does not end. A success joins it without reading the clock.
pub(super) const ENDLESS: u64 = u64::MAX;

/// Says in which generation a call was admitted. The result of an older generation is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(u64);

impl Ticket {
    #[inline]
    fn of(word: u64) -> Self {
        Self(word & (GENERATION | TRIPPED))
    }
}

/// Changed only under the circuit's lock, except by a success that ends a streak or joins a batch.
pub(super) struct AtomicState {
    word: AtomicU64,
    batch_ends: AtomicU64,
}

impl AtomicState {
    pub(super) fn new(counting: bool) -> Self {
        Self {
            word: AtomicU64::new(if counting { COUNTING } else { 0 }),
            batch_ends: AtomicU64::new(0),
        }
    }

    /// The ticket of the current generation.
    #[inline]
    pub(super) fn ticket(&self) -> Ticket {
        Ticket::of(self.word.load(Acquire))
    }

    /// A ticket, if the circuit is closed.
    #[inline]
    pub(super) fn ticket_if_closed(&self) -> Option<Ticket> {
        Some(self.ticket()).filter(|ticket| ticket.0 & TRIPPED == 0)
    }

    /// Whether `ticket` holds one of the current generation's probe slots.
    #[inline]
    pub(super) fn is_probe(&self, ticket: Ticket) -> bool {
        ticket.0 & TRIPPED != 0 && self.ticket() == ticket
    }

    /// Whether a success would change nothing, as is usual.
    #[inline]
    pub(super) fn ignores_successes(&self) -> bool {
        self.word.load(Acquire) & (TRIPPED | COUNTING | STREAK) == 0
    }

    /// Records a success if that needs no lock, and says whether it did.
    pub(super) fn try_record_success(&self, ticket: Ticket, clock: &Stopwatch) -> bool {
        let word = self.word.load(Acquire);
        if word & BATCHING != 0 {
            return self.join_batch(ticket, clock);
        }
        if word & STREAK != 0 {
            // It fails if the ticket is stale or another success came first; then nothing is left to do.
            let _ = self.word.compare_exchange(ticket.0 | STREAK, ticket.0, AcqRel, Acquire);
        }
        word & (TRIPPED | COUNTING) == 0
    }

    fn join_batch(&self, ticket: Ticket, clock: &Stopwatch) -> bool {
        // Read once, since a contended word is tried many times.
        let mut now = None;
        let mut is_before = |end| end == ENDLESS || *now.get_or_insert_with(|| clock.read()) < end;
        let join = |word| {
            let has_room =
                Ticket::of(word) == ticket && word & BATCHING != 0 && word & BATCH != BATCH;
            (has_room && is_before(self.batch_ends.load(Acquire))).then_some(word + ONE_SUCCESS)
        };
        self.word.fetch_update(AcqRel, Acquire, join).is_ok()
    }

    pub(super) fn start_batch(&self, ends: u64) {
        self.batch_ends.store(ends, Release);
        self.word.fetch_or(BATCHING, AcqRel);
    }

    /// Ends the batch, and gives the number of successes in it.
    pub(super) fn collect_batch(&self) -> u64 {
        (self.word.fetch_and(!(BATCHING | BATCH), AcqRel) & BATCH) / ONE_SUCCESS
    }

    /// Notes a failure, and says whether the result before it was one too.
    pub(super) fn extend_streak(&self) -> bool {
        self.word.fetch_or(STREAK, AcqRel) & STREAK != 0
    }

    pub(super) fn end_streak(&self) {
        self.word.fetch_and(!STREAK, AcqRel);
    }

    pub(super) fn in_streak(&self) -> bool {
        self.word.load(Acquire) & STREAK != 0
    }

    pub(super) fn set_counting(&self, counting: bool) {
        if counting != (self.word.load(Acquire) & COUNTING != 0) {
            self.word.fetch_xor(COUNTING, AcqRel);
        }
    }

    /// Begins a generation in which the circuit is open or half-open.
    pub(super) fn begin_tripped(&self) {
        self.begin_generation(TRIPPED);
    }

    /// Begins a generation in which the circuit is closed.
    pub(super) fn begin_closed(&self, counting: bool) {
        self.begin_generation(if counting { COUNTING } else { 0 });
    }

    fn begin_generation(&self, flags: u64) {
        let generation = self.word.load(Acquire) & GENERATION;
        // A store would do, but loom does not order one against a racing compare-exchange.
        self.word.swap(generation.wrapping_add(ONE_GENERATION) | flags, AcqRel);
    }
}
