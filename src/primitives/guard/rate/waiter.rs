//! A caller who waits for one or more rate limiters, and takes the slots of all at one instant.
//!
//! It enters each queue only once its slots in the earlier ones have come, so that a tenant who
//! waits for its own quota takes no room in the queue that all tenants share.

use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use tokio::time::Instant;

use super::RateLimiter;
use super::ledger::Receipt;
use super::load::left_after;
use super::queue::{Queue, Stage, Ticket};
use super::shared::{Shared, wait};
use super::slot::{Slot, distinct};
use crate::base::Refusal;
use crate::guard::alarm::Alarm;
use crate::guard::{Claim, Cost};

/// Why a caller is not let into the queue, and when it is told.
pub(crate) enum Refused {
    Now(Refusal),
    NextTick(Refusal),
}

pub(crate) struct Waiter {
    places: Vec<Place>,
    cost: Cost,
    start_by: Option<Instant>,
    alarm: Alarm,
}

struct Place {
    shared: Arc<Shared>,
    ticket: Ticket,
    joined: u64,
    is_in_queue: bool,
}

/// A slot that has not come yet.
struct NotYet {
    due: Option<Instant>,
    /// Whether the waiter keeps its places in later queues. If the first in line did not, two busy
    /// limiters might never have a slot for it at the same time.
    is_next: bool,
}

impl Waiter {
    /// Of several refusals it gives the one with the longest wait.
    pub(crate) fn join(limiters: &[RateLimiter], claim: &Claim) -> Result<Self, Refused> {
        let (mut places, mut refusals) = (Vec::with_capacity(limiters.len()), Vec::new());
        for (index, shared) in distinct(limiters).enumerate() {
            match Place::new(shared, claim, index == 0) {
                Ok(place) => places.push(place),
                Err(refused) => refusals.push(refused),
            }
        }
        let wait = |(Refused::Now(it) | Refused::NextTick(it)): &Refused| it.retry_after();
        if let Some(refused) = refusals.into_iter().max_by_key(wait) {
            return Err(refused);
        }
        let (cost, start_by) = (claim.cost().clone(), claim.start_by);
        Ok(Self { places, cost, start_by, alarm: Alarm::default() })
    }

    /// Waits for the slots, and then calls `start`. If that gives nothing, the start is put off:
    /// poll again when the caller is ready, and it goes before all who came later.
    pub(crate) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut start: impl FnMut() -> Option<T>,
    ) -> Poll<Result<Option<(Slot, T)>, Refusal>> {
        loop {
            if let Some(NotYet { due, .. }) = self.first_to_wait_for(cx.waker())? {
                ready!(self.alarm.poll_until(due, cx));
                continue;
            }
            let Some(started) = start() else {
                self.places.iter_mut().for_each(Place::put_off);
                return Poll::Ready(Ok(None));
            };
            if let Some(slot) = self.take() {
                return Poll::Ready(Ok(Some((slot, started))));
            }
        }
    }

    /// Waits for the slots of a caller who needs nothing else.
    pub(crate) fn poll_slot(&mut self, cx: &mut Context<'_>) -> Poll<Result<Slot, Refusal>> {
        self.poll(cx, || Some(())).map_ok(|started| started.expect("nothing puts it off").0)
    }

    /// Refuses a start that was put off and would now come over `extra` after the `max_wait`.
    pub(crate) fn check_again(&self, extra: Duration) -> Result<(), Refusal> {
        self.places.iter().try_for_each(|Place { shared, ticket, joined, .. }| {
            let now = shared.clock.read();
            let slot = shared.with_queue(now, |queue| queue.slot_of(*ticket));
            shared.rules.get().check_rest_of_wait(wait(now, slot), wait(*joined, now), extra)
        })
    }

    fn first_to_wait_for(&mut self, waker: &Waker) -> Result<Option<NotYet>, Refusal> {
        let mut places = self.places.iter_mut();
        while let Some(place) = places.next() {
            if let Some(not_yet) = place.poll(self.start_by, waker)? {
                places.filter(|_| !not_yet.is_next).for_each(Place::step_out);
                return Ok(Some(not_yet));
            }
        }
        Ok(None)
    }

    fn take(&mut self) -> Option<Slot> {
        let mut tickets = self.places.iter().map(|place| place.ticket);
        let mut claim = |shared: &Shared| {
            let (mut ticket, now) = (tickets.next()?, shared.clock.read());
            let receipt =
                shared.with_queue(now, |it| it.claim(&mut ticket, now, Stage::Started))?;
            Some(Receipt { has_waited: true, ..receipt })
        };
        let mut limiters = self.places.iter().map(|place| &place.shared).peekable();
        let slot = Slot::take_each(&mut limiters, &self.cost, &mut claim)?;
        self.places.iter_mut().for_each(|place| place.ticket.stage = Stage::Started);
        Some(slot)
    }
}

impl Place {
    fn new(shared: &Arc<Shared>, claim: &Claim, enters: bool) -> Result<Self, Refused> {
        let now = shared.clock.read();
        let ticket = shared.with_queue(now, |queue| {
            let rules = queue.ledger.rules().clone();
            let cost = rules.charge_for(claim.cost().amount()).map_err(Refused::Now)?;
            let last_slot = queue.next_slot(cost, now);
            let returning = claim.is_returning.then(|| queue.returning_ticket(cost));
            let slot = returning.map_or(last_slot, |ticket| queue.slot_of(ticket));
            let (wait, is_first) = (wait(now, slot), queue.len() == 0);
            rules.check_wait(wait, claim.may_wait).map_err(Refused::Now)?;
            match queue.load.check_deadline(&rules, wait, claim, is_first) {
                Ok(()) => {}
                Err(why) if queue.load.is_refused_often(slot) => {
                    return Err(Refused::NextTick(why));
                }
                Err(why) => return Err(Refused::Now(why)),
            }
            let mut ticket = returning.unwrap_or_else(|| queue.next_ticket(cost));
            if enters {
                queue.wait(&mut ticket, now, None);
            }
            Ok(ticket)
        })?;
        Ok(Self { shared: shared.clone(), ticket, joined: now, is_in_queue: enters })
    }

    fn poll(
        &mut self,
        start_by: Option<Instant>,
        waker: &Waker,
    ) -> Result<Option<NotYet>, Refusal> {
        let Self { shared, ticket, joined, is_in_queue } = self;
        let (now, has_entered) = (shared.clock.read(), std::mem::replace(is_in_queue, true));
        shared.with_queue(now, |queue| {
            let is_set_back = queue.take_setback(ticket);
            let due = queue.wait(ticket, now, Some(waker));
            // Others may have come to this queue while it waited in an earlier one.
            if is_set_back || (!has_entered && ticket.stage == Stage::Waiting) {
                check_again(queue, *ticket, wait(now, due), wait(*joined, now), start_by)?;
            }
            let is_next = !is_set_back && !queue.has_any_ahead_of(*ticket);
            Ok((due > now).then(|| NotYet { due: shared.clock.instant_of(due), is_next }))
        })
    }

    fn put_off(&mut self) {
        let Self { shared, ticket, .. } = self;
        let now = shared.clock.read();
        if shared.with_queue(now, |queue| queue.claim(ticket, now, Stage::PutOff)).is_none() {
            self.step_out();
        }
        self.is_in_queue = false;
    }

    fn step_out(&mut self) {
        if std::mem::take(&mut self.is_in_queue) {
            self.shared.with_queue(self.joined, |queue| queue.step_out(self.ticket));
        }
    }
}

/// Refuses a waiter that a pause, a new setting or another's true cost has made too late.
fn check_again(
    queue: &Queue,
    ticket: Ticket,
    wait: Duration,
    waited: Duration,
    start_by: Option<Instant>,
) -> Result<(), Refusal> {
    let rules = queue.ledger.rules();
    rules.charge_for(ticket.cost)?;
    if ticket.stage == Stage::Waiting {
        rules.check_rest_of_wait(wait, waited, Duration::ZERO)?;
    }
    let is_too_late = |it: Instant| left_after(wait, it.duration_since(Instant::now())).is_zero();
    if !wait.is_zero() && start_by.is_some_and(is_too_late) {
        return Err(rules.past_deadline.clone().with_retry_after(wait));
    }
    Ok(())
}

impl Drop for Place {
    fn drop(&mut self) {
        if self.ticket.stage != Stage::Started {
            self.shared.with_queue(self.joined, |queue| queue.leave(self.ticket));
        }
    }
}
