//! Random draws.
//!
//! The generator is SplitMix64, written out because a seeded schedule must give the same waits in
//! every release, and the small generator crates do not promise that across versions.

use std::{
    cell::Cell,
    hash::{BuildHasher, RandomState},
};

const GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// The `index`th number of the sequence that `seed` starts.
#[inline]
pub(crate) const fn nth(seed: u64, index: u64) -> u64 {
    let mut bits = seed.wrapping_add(index.wrapping_mul(GAMMA));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// The whole number in `low..=high` that a draw from `0.0..1.0` stands for.
pub(super) fn between(low: u128, high: u128, random: f64) -> u128 {
    let choices = (high - low + 1) as f64;
    high.min(low + (choices * random) as u128)
}

thread_local! {
    static LAST: Cell<u64> = Cell::new(RandomState::new().hash_one(()));
}

/// A seed that differs between calls, threads and processes.
///
/// It is the library's only source of randomness, so that `testing::seed` governs all of it.
#[inline]
pub(crate) fn fresh_seed() -> u64 {
    LAST.with(|last| {
        last.set(nth(last.get(), 1));
        last.get()
    })
}

/// Restarts this thread's fresh seeds from `seed`.
#[cfg(feature = "test-util")]
pub(crate) fn seed_thread(seed: u64) {
    LAST.set(seed);
}
