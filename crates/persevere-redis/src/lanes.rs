//! The lanes of all keys, bounded in memory.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::Notify;

use crate::keys::Key;
use crate::lane::Lane;
use crate::time::Nanos;

/// How many idle lanes are left by a sweep. The next comes when the number of lanes has doubled.
const KEPT: usize = 5000;

pub(crate) struct Seat {
    pub(crate) lane: Lane,
    /// Wakes the task that drives the lane. An idle lane has none.
    pub(crate) driver: Option<Arc<Notify>>,
}

#[derive(Default)]
pub(crate) struct Lanes {
    seats: HashMap<Key, Seat>,
    left_by_sweep: usize,
    /// The most that a forgotten lane owed. A new key may be the same one again, so in an outage
    /// it owes as much.
    forgotten: Nanos,
}

impl Lanes {
    pub(crate) fn seat(&mut self, key: Key) -> &mut Seat {
        if self.seats.len() >= 2 * self.left_by_sweep.max(KEPT) {
            self.sweep();
        }
        let new = || Seat { lane: Lane::owing_until(self.forgotten), driver: None };
        self.seats.entry(key).or_insert_with(new)
    }

    pub(crate) fn all(&mut self) -> impl Iterator<Item = (Key, &mut Seat)> {
        self.seats.iter_mut().map(|(&key, seat)| (key, seat))
    }

    fn sweep(&mut self) {
        let idle = self.seats.iter().filter(|(_, seat)| seat.driver.is_none());
        let mut idle = Vec::from_iter(idle.map(|(&key, seat)| (seat.lane.owes_until(), key)));
        idle.sort_unstable_by_key(|&(owes_until, _)| owes_until);
        for &(owes_until, key) in &idle[..idle.len().saturating_sub(KEPT)] {
            self.forgotten = self.forgotten.max(owes_until);
            self.seats.remove(&key);
        }
        self.left_by_sweep = self.seats.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::key_of;

    #[test]
    fn a_flood_of_keys_is_bounded_and_refills_nothing() {
        let mut lanes = Lanes::default();
        lanes.seat(key_of("busy")).driver = Some(Arc::default());
        for n in 1..=30_000 {
            lanes.seat(key_of(&n.to_string())).lane.pause(n);
            assert!(lanes.seats.len() <= 2 * (KEPT + 1));
        }
        assert!(lanes.seat(key_of("busy")).driver.is_some());
        assert!(lanes.seat(key_of("777")).lane.owes_until() >= 777);
    }
}
