//! The lanes of all keys, bounded in memory, and which of them need the driver.

use std::collections::{BTreeSet, HashMap, VecDeque};

use crate::keys::Key;
use crate::lane::{Lane, Step, Terms};
use crate::script::{Reply, Request};
use crate::time::Nanos;

/// A trip takes no further key once it has this many keys, callers and corrections. The server does
/// nothing else meanwhile.
const TRIP_SIZE: usize = 512;

/// How many idle lanes are left by a sweep. The next comes when the number of lanes has doubled.
const KEPT: usize = 5000;

struct Seat {
    lane: Lane,
    status: Status,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Idle,
    /// It is in `ready`.
    Ready,
    /// It is in `alarms`.
    Asleep(Nanos),
    OnTrip,
}

#[derive(Default)]
pub(crate) struct Lanes {
    seats: HashMap<Key, Seat>,
    ready: VecDeque<Key>,
    alarms: BTreeSet<(Nanos, Key)>,
    left_by_sweep: usize,
    /// The most that a forgotten lane owed. A new key may be the same one again, so in an outage
    /// it owes as much.
    forgotten: Nanos,
}

impl Lanes {
    pub(crate) fn get(&mut self, key: Key) -> &mut Lane {
        &mut self.seat(key).lane
    }

    /// Has the driver look at a lane that has changed. Says whether that is news to it.
    pub(crate) fn rouse(&mut self, key: Key) -> bool {
        let seat = self.seat(key);
        let alarm = match seat.status {
            Status::Idle => None,
            Status::Asleep(time) if !seat.lane.is_asleep() => Some(time),
            _ => return false,
        };
        seat.status = Status::Ready;
        if let Some(time) = alarm {
            self.alarms.remove(&(time, key));
        }
        self.ready.push_back(key);
        true
    }

    /// Rouses the busy lanes, and those for which `change` gives true. Says whether any was roused.
    pub(crate) fn change_all(&mut self, mut change: impl FnMut(&mut Lane) -> bool) -> bool {
        let changed = self.seats.iter_mut().filter_map(|(&key, seat)| {
            (change(&mut seat.lane) || seat.status != Status::Idle).then_some(key)
        });
        Vec::from_iter(changed).into_iter().fold(false, |any, key| self.rouse(key) | any)
    }

    /// Steps the lanes that are due, in turn, and gives what they have to ask the server.
    pub(crate) fn step(&mut self, terms: Terms) -> Vec<(Key, Request)> {
        while let Some(&(time, key)) = self.alarms.first().filter(|(time, _)| *time <= terms.now) {
            self.alarms.remove(&(time, key));
            self.make_ready(key);
        }
        let (mut requests, mut size) = (Vec::new(), 0);
        while size < TRIP_SIZE {
            let Some(key) = self.ready.pop_front() else { break };
            let seat = self.seat(key);
            match seat.lane.next_step(terms) {
                Step::Done => seat.status = Status::Idle,
                Step::SleepUntil(time) => {
                    seat.status = Status::Asleep(time);
                    self.alarms.insert((time, key));
                }
                Step::Send(request) => {
                    seat.status = Status::OnTrip;
                    size +=
                        1 + request.asks.len() + request.corrections.len() + request.renewals.len();
                    requests.push((key, request));
                }
            }
        }
        requests
    }

    pub(crate) fn next_alarm(&self) -> Option<Nanos> {
        self.alarms.first().map(|&(time, _)| time)
    }

    /// Ends a lane's trip, which has no reply if it failed.
    pub(crate) fn receive(&mut self, key: Key, sent: &Request, reply: Option<Reply>, terms: Terms) {
        let lane = self.make_ready(key);
        if let Some(reply) = reply {
            lane.receive(sent, reply, terms);
        }
    }

    /// For when the driver is gone.
    pub(crate) fn abandon(&mut self) {
        self.ready.clear();
        self.alarms.clear();
        for seat in self.seats.values_mut() {
            seat.lane.abandon();
            seat.status = Status::Idle;
        }
    }

    fn make_ready(&mut self, key: Key) -> &mut Lane {
        self.ready.push_back(key);
        let seat = self.seat(key);
        seat.status = Status::Ready;
        &mut seat.lane
    }

    fn seat(&mut self, key: Key) -> &mut Seat {
        if self.seats.len() >= 2 * self.left_by_sweep.max(KEPT) && !self.seats.contains_key(&key) {
            self.sweep();
        }
        let new = || Seat { lane: Lane::owing_until(self.forgotten), status: Status::Idle };
        self.seats.entry(key).or_insert_with(new)
    }

    fn sweep(&mut self) {
        let idle = self.seats.iter().filter(|(_, seat)| seat.status == Status::Idle);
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
        lanes.rouse(key_of("busy"));
        for n in 1..=30_000 {
            lanes.seat(key_of(&n.to_string())).lane.pause(n);
            assert!(lanes.seats.len() <= 2 * (KEPT + 1));
        }
        assert!(lanes.seat(key_of("busy")).status == Status::Ready);
        assert!(lanes.seat(key_of("777")).lane.owes_until() >= 777);
    }
}
