//! The callers who wait for a slot. Times are nanoseconds on the limiter's clock.
//!
//! No slot is reserved. The first in the queue has the next one, so a leaver spends none. Each
//! waiter has a timer of its own, and whoever is polled hands out all the slots that have come. So
//! a waiter that is not polled holds up nobody.

use std::collections::BTreeMap;
use std::task::Waker;

use super::slots::Spacing;
use crate::base::Span;

/// How late a timer and a busy runtime can usually make a waiter.
const GRACE: u64 = 25 * Span::TIMER_TICK.nanos();

/// How many waiters at the front always have their exact times. Any of them can serve the queue.
const FRONT: usize = 32;

pub(crate) struct Queue {
    spacing: Spacing,
    /// When the next call would start if there were no burst: the theoretical arrival time of GCRA.
    tat: u64,
    /// The same for the calls that have really started, which a served waiter has not.
    started_tat: u64,
    next_ticket: u64,
    waiting: BTreeMap<u64, Waiter>,
    /// The slots of waiters who have not been polled since they got them.
    served: BTreeMap<u64, u64>,
    leavers: usize,
    catch_up: Option<CatchUp>,
    /// To be woken or dropped outside the lock, since either can run a waiter's destructor.
    pub(super) to_wake: Vec<Waker>,
    pub(super) to_drop: Option<Waker>,
}

struct Waiter {
    /// `None` once it has been woken.
    waker: Option<Waker>,
    /// When its slot is expected.
    due: u64,
}

/// A timer has woken a waiter `late`. Those who come right after may have the slots that passed
/// meanwhile, or one caller alone could never exceed the rate of the timer.
#[derive(Clone, Copy)]
struct CatchUp {
    late: u64,
    until: u64,
}

impl Queue {
    pub(super) fn new(spacing: Spacing) -> Self {
        Self {
            spacing,
            tat: 0,
            started_tat: 0,
            next_ticket: 0,
            waiting: BTreeMap::new(),
            served: BTreeMap::new(),
            leavers: 0,
            catch_up: None,
            to_wake: Vec::new(),
            to_drop: None,
        }
    }

    /// Takes the theoretical arrival time over from the path that has no lock.
    pub(super) fn resume(&mut self, tat: u64) {
        if tat != self.tat {
            (self.tat, self.started_tat) = (tat, tat);
        }
    }

    /// The theoretical arrival time, if the path that has no lock can have it back.
    pub(super) fn idle_tat(&self) -> Option<u64> {
        (self.waiting.is_empty() && self.catch_up.is_none()).then_some(self.tat)
    }

    pub(crate) fn len(&self) -> usize {
        self.waiting.len()
    }

    /// The slot of a caller who came now.
    pub(crate) fn next_free_slot(&self) -> u64 {
        self.spacing.slot(self.tat, self.waiting.len())
    }

    /// Takes a slot if one has come and nobody is waiting, or else gives the caller's slot.
    pub(crate) fn take(&mut self, now: u64) -> Result<(), u64> {
        self.serve(now);
        let slot = self.next_free_slot();
        if slot > now {
            return Err(slot);
        }
        let late = self.catch_up.map_or(0, |it| it.late);
        self.tat = self.spacing.after_call(self.tat, now.saturating_sub(late));
        self.started_tat = self.tat;
        Ok(())
    }

    /// Joins at the end, after `take` has failed.
    pub(crate) fn join(&mut self) -> u64 {
        self.next_ticket += 1;
        self.waiting.insert(self.next_ticket, Waiter { waker: None, due: self.next_free_slot() });
        self.next_ticket
    }

    /// `None` if the waiter may start, or else when to poll again.
    pub(crate) fn poll(&mut self, ticket: u64, now: u64, waker: &Waker) -> Option<u64> {
        self.to_drop = self.waiting.get_mut(&ticket).and_then(|waiter| waiter.waker.take());
        self.serve(now);
        if let Some(slot) = self.served.remove(&ticket) {
            if self.start(slot, now) {
                return None;
            }
            self.waiting.insert(ticket, Waiter { waker: None, due: now });
        }
        // A late waiter has pushed the slots back.
        if self.waiting[&ticket].due <= now {
            self.move_up(usize::MAX);
        }
        let waiter = self.waiting.get_mut(&ticket).expect("it is either served or waiting");
        waiter.waker = Some(waker.clone());
        Some(waiter.due)
    }

    /// Whether a served waiter may start now. One that is very late must not bunch up with others.
    fn start(&mut self, slot: u64, now: u64) -> bool {
        let late = now.saturating_sub(slot);
        if (1..=GRACE).contains(&late) {
            let late = late.max(self.catch_up.map_or(0, |it| it.late));
            self.catch_up = Some(CatchUp { late, until: now + Span::TIMER_TICK.nanos() });
        }
        // At high rates several may start together, or a busy runtime would bring them to a halt.
        let horizon = now + GRACE.saturating_sub(self.spacing.interval);
        if late > GRACE && self.spacing.slot(self.started_tat, 0) > horizon {
            return false;
        }
        self.started_tat =
            self.spacing.after_call(self.started_tat, if late > GRACE { now } else { slot });
        self.tat = self.tat.max(self.started_tat);
        true
    }

    pub(crate) fn leave(&mut self, ticket: u64) {
        self.to_drop = self.waiting.remove(&ticket).and_then(|waiter| waiter.waker);
        // A slot can be given back only while it is the latest.
        let before = self.tat.saturating_sub(self.spacing.interval);
        if self.served.remove(&ticket) == Some(self.spacing.slot(before, 0)) {
            self.tat = before.max(self.started_tat);
        }
        // Waiters get their new times as they near the front. In case none there is polled, all get
        // them too, but only so often that a leaver's cost does not grow with the queue.
        self.leavers += 1;
        self.move_up(if self.leavers * 16 >= self.waiting.len() { usize::MAX } else { FRONT });
    }

    /// Hands out the slots that have come.
    pub(crate) fn serve(&mut self, now: u64) {
        self.catch_up.take_if(|it| now >= it.until);
        while let slot = self.spacing.slot(self.tat, 0)
            && slot <= now
            && let Some((ticket, waiter)) = self.waiting.pop_first()
        {
            self.tat = self.spacing.after_call(self.tat, slot);
            self.served.insert(ticket, slot);
            self.to_wake.extend(waiter.waker);
        }
        if self.leavers > 0 {
            self.move_up(FRONT);
        }
    }

    /// Corrects the times of the first `count` waiters, and wakes those whose timers are too late.
    fn move_up(&mut self, count: usize) {
        if count >= self.waiting.len() {
            self.leavers = 0;
        }
        for (place, waiter) in self.waiting.values_mut().take(count).enumerate() {
            let due = self.spacing.slot(self.tat, place);
            self.to_wake.extend(waiter.waker.take_if(|_| due < waiter.due));
            waiter.due = due;
        }
    }
}
