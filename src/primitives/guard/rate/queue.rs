//! The callers who wait for a slot. Times are nanoseconds on the limiter's clock.
//!
//! There is one rule: a caller takes its slots when it is polled and enough have come for all
//! who are ahead of it too. Nothing is handed out before that. So a leaver spends nothing, a waiter
//! that is not polled holds up nobody, a large cost is not starved, and the order of the polls does
//! not matter.

use std::collections::BTreeMap;
use std::task::Waker;

use super::ledger::{Ledger, Receipt};
use super::load::Load;
use super::spacing::SLACK;
use crate::base::Span;

/// How many waiters at the front know their exact places. The others can only overestimate theirs,
/// which spares a leaver from telling them all.
const FRONT: usize = 32;

/// The numbers below this are for callers who return, and so go before all who wait for the first time.
const FIRST_NUMBER: u64 = 1 << 62;

/// In this order, what an admission reads lies together at the start.
#[repr(C)]
pub(super) struct Queue {
    waiters: BTreeMap<u64, Waiter>,
    /// Until then a caller who comes back for more still counts as part of the queue.
    busy_until: u64,
    pub(super) ledger: Ledger,
    pub(super) load: Load,
    /// Numbers are as far apart as the costs between them.
    next_number: u64,
    next_returning: u64,
    /// The sum of their costs.
    wanted: u64,
    /// Counts the events that may have made waits longer than they were foreseen.
    setbacks: u64,
    /// To be woken or dropped outside the lock, since either can run a waiter's destructor.
    pub(super) to_wake: Vec<Waker>,
    pub(super) to_drop: Option<Waker>,
}

/// A caller's place in the order of arrival, which it keeps even while it is out of the queue.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    number: u64,
    pub(super) cost: u32,
    pub(super) stage: Stage,
    has_slept: bool,
    setbacks_seen: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Waiting,
    /// It has taken a slot but could not start, so it still has to keep its distance from other starts.
    PutOff,
    Started,
}

struct Waiter {
    stage: Stage,
    cost: u32,
    /// `None` once it has been woken.
    waker: Option<Waker>,
    /// What its timer is set to.
    due: u64,
    polled_at: u64,
}

impl Queue {
    pub(super) fn new(ledger: Ledger) -> Self {
        Self {
            load: Load::new(ledger.rules()),
            ledger,
            busy_until: 0,
            next_number: FIRST_NUMBER,
            next_returning: 0,
            waiters: BTreeMap::new(),
            wanted: 0,
            setbacks: 0,
            to_wake: Vec::new(),
            to_drop: None,
        }
    }

    /// Takes the `tat` over from the path that has no lock.
    pub(super) fn resume(&mut self, tat: u64) {
        if tat != self.ledger.tat {
            (self.ledger.tat, self.ledger.started_tat) = (tat, tat);
        }
    }

    /// The `tat`, if the path that has no lock can have it back.
    pub(super) fn idle_tat(&self, now: u64) -> Option<u64> {
        (self.is_idle(now) && !self.ledger.has_log()).then_some(self.ledger.tat)
    }

    #[inline]
    pub(super) fn is_idle(&self, now: u64) -> bool {
        self.waiters.is_empty() && now >= self.busy_until
    }

    pub(super) fn len(&self) -> u64 {
        self.waiters.len() as u64
    }

    /// The slot of a caller who came now.
    pub(super) fn next_slot(&mut self, cost: u32, now: u64) -> u64 {
        self.ledger.expect(cost, now);
        self.ledger.slot(self.ledger.tat, self.wanted, cost)
    }

    pub(super) fn slot_of(&self, ticket: Ticket) -> u64 {
        self.ledger.slot(tat_for(&self.ledger, ticket.stage), self.ahead_of(ticket), ticket.cost)
    }

    pub(super) fn has_any_ahead_of(&self, ticket: Ticket) -> bool {
        self.waiters.first_key_value().is_some_and(|(&first, _)| first < ticket.number)
    }

    /// Takes the slots of a newcomer, or else says when they come.
    pub(super) fn take(&mut self, cost: u32, now: u64) -> Result<Receipt, u64> {
        let slot = self.next_slot(cost, now);
        if slot > now {
            return Err(slot);
        }
        let mut ticket = self.next_ticket(cost);
        Ok(self.spend(&mut ticket, now, Stage::Started))
    }

    pub(super) fn next_ticket(&mut self, cost: u32) -> Ticket {
        if self.next_number > u64::MAX / 2 && self.waiters.is_empty() {
            self.next_number = FIRST_NUMBER;
        }
        let (number, setbacks_seen) = (self.next_number, self.setbacks);
        self.next_number += u64::from(cost.max(1));
        Ticket { number, cost, stage: Stage::Waiting, has_slept: false, setbacks_seen }
    }

    /// For a caller whose slots have lapsed while it waited for another guard.
    pub(super) fn returning_ticket(&mut self, cost: u32) -> Ticket {
        let number = self.next_returning;
        self.next_returning = (number + u64::from(cost.max(1))) % FIRST_NUMBER;
        Ticket { number, ..self.next_ticket(cost) }
    }

    /// Puts the ticket in its place, if it is not there yet, and says when its slot comes.
    pub(super) fn wait(&mut self, ticket: &mut Ticket, now: u64, waker: Option<&Waker>) -> u64 {
        if self.waiters.is_empty() {
            self.ledger.moved_at = self.ledger.moved_at.max(now);
        }
        self.remove(*ticket);
        let (due, Ticket { stage, cost, .. }) = (self.slot_of(*ticket), *ticket);
        ticket.has_slept |= due > now && waker.is_some();
        let waiter = Waiter { stage, cost, waker: waker.cloned(), due, polled_at: now };
        self.waiters.insert(ticket.number, waiter);
        self.wanted += u64::from(cost);
        due
    }

    /// Takes the waiter's slots, unless another thread has come between, and leads to `next`.
    pub(super) fn claim(&mut self, ticket: &mut Ticket, now: u64, next: Stage) -> Option<Receipt> {
        (self.slot_of(*ticket) <= now).then(|| {
            self.remove(*ticket);
            self.spend(ticket, now, next)
        })
    }

    /// Leaves the queue for a while. The ticket stays good.
    pub(super) fn step_out(&mut self, ticket: Ticket) {
        self.remove(ticket);
        self.move_up();
    }

    pub(super) fn leave(&mut self, ticket: Ticket) {
        self.remove(ticket);
        // With others waiting, a whole queue could otherwise be turned away on the same slot.
        if ticket.stage == Stage::PutOff && self.waiters.is_empty() {
            let taken = self.ledger.spacing().time_for(ticket.cost.into());
            self.ledger.tat = self.ledger.tat.saturating_sub(taken).max(self.ledger.started_tat);
        }
        self.move_up();
    }

    pub(super) fn settle(&mut self, receipt: Receipt, actual: u32, now: u64) {
        self.ledger.expect(actual, now);
        if actual > receipt.cost {
            self.ledger.overdraw(actual - receipt.cost, now);
            self.setbacks += 1;
        } else {
            self.ledger.refund(receipt, receipt.cost - actual, now);
            self.move_up();
        }
    }

    /// Has every waiter look at its wait again.
    pub(super) fn wake_all(&mut self) {
        self.setbacks += 1;
        self.to_wake.extend(self.waiters.values_mut().filter_map(|waiter| waiter.waker.take()));
    }

    /// Whether the ticket's wait may have grown since this was last asked.
    pub(super) fn take_setback(&self, ticket: &mut Ticket) -> bool {
        std::mem::replace(&mut ticket.setbacks_seen, self.setbacks) != self.setbacks
    }

    fn remove(&mut self, ticket: Ticket) {
        if let Some(waiter) = self.waiters.remove(&ticket.number) {
            self.wanted -= u64::from(waiter.cost);
            self.to_drop = waiter.waker;
        }
    }

    fn ahead_of(&self, ticket: Ticket) -> u64 {
        let mut ahead = self.waiters.range(..ticket.number);
        let in_front = ahead.by_ref().take(FRONT).map(|(_, it)| u64::from(it.cost)).sum();
        let Some((next, _)) = ahead.next() else { return in_front };
        let own = self.waiters.get(&ticket.number).map_or(0, |it| it.cost.into());
        (in_front + ticket.number - next).min(self.wanted - own)
    }

    fn spend(&mut self, ticket: &mut Ticket, now: u64, next: Stage) -> Receipt {
        let (spacing, tat) = (self.ledger.spacing(), tat_for(&self.ledger, ticket.stage));
        let is_queued = ticket.has_slept || self.has_any_ahead_of(*ticket);
        let time =
            if is_queued || now < self.busy_until { spacing.start_in_queue(tat, now) } else { now };
        let after = spacing.after_call(tat, time, ticket.cost);
        let receipt = if next == Stage::Started {
            self.ledger.start(ticket.cost, after, now)
        } else {
            self.ledger.tat = self.ledger.tat.max(after);
            Receipt::default()
        };
        if is_queued && after <= now {
            self.busy_until = now + Span::TIMER_TICK.nanos();
        }
        self.drop_lapsed(ticket.number, time > tat, now);
        (ticket.stage, ticket.has_slept) = (next, false);
        self.move_up();
        receipt
    }

    /// Takes out those ahead of `number` who have let their slots pass. Each has its place back
    /// when it is polled.
    fn drop_lapsed(&mut self, number: u64, has_skipped_slots: bool, now: u64) {
        // A log frees many slots at one instant, and their waiters are polled in any order.
        let has_log = self.ledger.has_log();
        let has_lapsed = |waiter: &Waiter| match has_log {
            true => now.saturating_sub(waiter.due.max(waiter.polled_at)) > SLACK,
            false => has_skipped_slots,
        };
        while let Some(ahead) =
            self.waiters.first_entry().filter(|it| *it.key() < number && has_lapsed(it.get()))
        {
            let waiter = ahead.remove();
            self.wanted -= u64::from(waiter.cost);
            self.to_wake.extend(waiter.waker);
        }
    }

    /// Wakes those at the front whose timers are set too late.
    fn move_up(&mut self) {
        let mut ahead = 0;
        for waiter in self.waiters.values_mut().take(FRONT) {
            let slot = self.ledger.slot(tat_for(&self.ledger, waiter.stage), ahead, waiter.cost);
            self.to_wake.extend(waiter.waker.take_if(|_| slot < waiter.due));
            ahead += u64::from(waiter.cost);
        }
    }
}

fn tat_for(ledger: &Ledger, stage: Stage) -> u64 {
    if stage == Stage::PutOff { ledger.started_tat } else { ledger.tat }
}
