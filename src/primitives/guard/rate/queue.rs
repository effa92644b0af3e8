//! The callers who wait for a slot. Times are nanoseconds on the limiter's clock.
//!
//! There is one rule: a caller takes a slot when it is polled and enough slots have come for all
//! who are ahead of it too. Nothing is handed out before that. So a leaver spends nothing, a waiter
//! that is not polled holds up nobody, and the order of the polls does not matter.

use std::collections::BTreeMap;
use std::task::Waker;

use super::spacing::Spacing;
use crate::base::Span;

/// How many waiters at the front know their exact places. The others can only overestimate theirs,
/// which spares a leaver from telling them all.
const FRONT: usize = 32;

pub(super) struct Queue {
    spacing: Spacing,
    /// Counts every slot that has been taken.
    tat: u64,
    /// Leaves out the slots whose callers have put off their starts. It is never above `tat`.
    started_tat: u64,
    /// Until then a caller who comes back for more still counts as part of the queue.
    busy_until: u64,
    last_ticket: u64,
    waiters: BTreeMap<u64, Waiter>,
    /// To be woken or dropped outside the lock, since either can run a waiter's destructor.
    pub(super) to_wake: Vec<Waker>,
    pub(super) to_drop: Option<Waker>,
}

/// A caller's place in the order of arrival, which it keeps even while it is out of the queue.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    number: u64,
    stage: Stage,
    has_slept: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Waiting,
    /// It has taken a slot but could not start, so it still has to keep its distance from other starts.
    PutOff,
    Started,
}

struct Waiter {
    stage: Stage,
    /// `None` once it has been woken.
    waker: Option<Waker>,
    /// What its timer is set to.
    due: u64,
}

impl Ticket {
    pub(super) fn has_started(self) -> bool {
        self.stage == Stage::Started
    }
}

impl Queue {
    pub(super) fn new(spacing: Spacing) -> Self {
        Self {
            spacing,
            tat: 0,
            started_tat: 0,
            busy_until: 0,
            last_ticket: 0,
            waiters: BTreeMap::new(),
            to_wake: Vec::new(),
            to_drop: None,
        }
    }

    /// Takes the `tat` over from the path that has no lock.
    pub(super) fn resume(&mut self, tat: u64) {
        if tat != self.tat {
            (self.tat, self.started_tat) = (tat, tat);
        }
    }

    /// The `tat`, if the path that has no lock can have it back.
    pub(super) fn idle_tat(&self, now: u64) -> Option<u64> {
        (self.waiters.is_empty() && now >= self.busy_until).then_some(self.tat)
    }

    pub(super) fn len(&self) -> u64 {
        self.waiters.len() as u64
    }

    /// The slot of a caller who came now.
    pub(super) fn next_slot(&self) -> u64 {
        self.spacing.slot(self.tat, self.len())
    }

    pub(super) fn slot_of(&self, ticket: Ticket) -> u64 {
        self.spacing.slot(self.tat_for(ticket.stage), self.ahead_of(ticket.number))
    }

    /// Takes a slot for a newcomer, or else says when that comes.
    pub(super) fn take(&mut self, now: u64) -> Result<(), u64> {
        let slot = self.next_slot();
        if slot > now {
            return Err(slot);
        }
        let mut ticket = self.next_ticket();
        self.spend(&mut ticket, now, Stage::Started);
        Ok(())
    }

    pub(super) fn join(&mut self) -> Ticket {
        let ticket = self.next_ticket();
        let waiter = Waiter { stage: ticket.stage, waker: None, due: self.next_slot() };
        self.waiters.insert(ticket.number, waiter);
        ticket
    }

    /// Takes the waiter's slot, or else says when to poll again. If `start` then gives nothing,
    /// the start is put off until a later poll.
    pub(super) fn poll<T>(
        &mut self,
        ticket: &mut Ticket,
        now: u64,
        waker: &Waker,
        start: impl FnOnce() -> Option<T>,
    ) -> Result<Option<T>, u64> {
        self.remove(*ticket);
        let due = self.slot_of(*ticket);
        if due > now {
            ticket.has_slept = true;
            let waiter = Waiter { stage: ticket.stage, waker: Some(waker.clone()), due };
            self.waiters.insert(ticket.number, waiter);
            return Err(due);
        }
        let started = start();
        self.spend(ticket, now, if started.is_some() { Stage::Started } else { Stage::PutOff });
        Ok(started)
    }

    pub(super) fn leave(&mut self, ticket: Ticket) {
        self.remove(ticket);
        // With others waiting, a whole queue could otherwise be turned away on the same slot.
        if ticket.stage == Stage::PutOff && self.waiters.is_empty() {
            self.tat = self.tat.saturating_sub(self.spacing.interval).max(self.started_tat);
        }
        self.move_up();
    }

    fn next_ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        Ticket { number: self.last_ticket, stage: Stage::Waiting, has_slept: false }
    }

    fn remove(&mut self, ticket: Ticket) {
        self.to_drop = self.waiters.remove(&ticket.number).and_then(|waiter| waiter.waker);
    }

    fn tat_for(&self, stage: Stage) -> u64 {
        if stage == Stage::PutOff { self.started_tat } else { self.tat }
    }

    fn ahead_of(&self, number: u64) -> u64 {
        let mut ahead = self.waiters.range(..number);
        let in_front = ahead.by_ref().take(FRONT).count() as u64;
        ahead.next().map_or(in_front, |(next, _)| (in_front + number - next).min(self.len()))
    }

    fn spend(&mut self, ticket: &mut Ticket, now: u64, next: Stage) {
        let tat = self.tat_for(ticket.stage);
        let first = self.waiters.first_key_value();
        let is_queued = ticket.has_slept || first.is_some_and(|(&it, _)| it < ticket.number);
        let time = if is_queued || now < self.busy_until {
            self.spacing.start_in_queue(tat, now)
        } else {
            now
        };
        let after = self.spacing.after_call(tat, time);
        self.tat = self.tat.max(after);
        if next == Stage::Started {
            self.started_tat = after;
        }
        if is_queued && after <= now {
            self.busy_until = now + Span::TIMER_TICK.nanos();
        }
        if time > tat {
            // The slots of those ahead have lapsed. Each has its place back when it is polled.
            while let Some(ahead) =
                self.waiters.first_entry().filter(|it| *it.key() < ticket.number)
            {
                self.to_wake.extend(ahead.remove().waker);
            }
        }
        (ticket.stage, ticket.has_slept) = (next, false);
        self.move_up();
    }

    /// Wakes those at the front whose timers are set too late.
    fn move_up(&mut self) {
        let (tat, started_tat) = (self.tat, self.started_tat);
        for (ahead, waiter) in (0..).zip(self.waiters.values_mut().take(FRONT)) {
            let tat = if waiter.stage == Stage::PutOff { started_tat } else { tat };
            let is_late = self.spacing.slot(tat, ahead) < waiter.due;
            self.to_wake.extend(waiter.waker.take_if(|_| is_late));
        }
    }
}
