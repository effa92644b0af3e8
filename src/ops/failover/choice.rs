//! Finds the first endpoint that admits an attempt, or waits at all of them for one that does.

use std::num::NonZeroU64;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::Instant;

use super::tour::{Record, Tour};
use crate::base::{Refusal, Span, one_line};
use crate::breaker::{CircuitBreaker, Ticket};
use crate::failover::{Member, Members, Permit};
use crate::guard::{AdmitToBoth, Claim};

/// Nothing wakes a call when a probe ends without changing the circuit, or when a stall ends.
pub(super) const LOOK_AGAIN: Span = Span::of(Duration::from_millis(250));

pub(super) struct Choice {
    pub(super) index: usize,
    pub(super) ticket: Ticket,
    pub(super) permit: Permit,
}

/// What a call that no endpoint has admitted can hope for.
pub(super) struct Prospect {
    /// The shortest of the waits whose length is known.
    pub(super) soonest: Span,
    /// The shortest that a limit named when it refused the call.
    pub(super) refused_for: Span,
    pub(super) is_queued: bool,
    pub(super) is_probing: bool,
    pub(super) has_stall: bool,
    pub(super) only_circuits: bool,
}

/// A call's wait at one endpoint.
pub(super) struct Seat {
    breaker: CircuitBreaker,
    /// Among those that the breaker wakes when its circuit changes.
    place: Option<NonZeroU64>,
    line: Line,
}

enum Line {
    Outside,
    Queued(AdmitToBoth),
    Refused(Refusal),
}

/// One look at the endpoints.
pub(super) struct Search<'a> {
    pub(super) members: &'a Members,
    pub(super) tour: Option<&'a Tour>,
    pub(super) now: Instant,
    pub(super) claim: &'a Claim,
}

impl Search<'_> {
    /// Takes what can be had at once. A hedge leaves out the endpoints that have the call already.
    pub(super) fn now(&self, is_hedge: bool) -> Option<Choice> {
        let ask = |index: usize, record: &Record| {
            let member = &self.members.list[index];
            let is_barred = (is_hedge && record.running > 0)
                || !self.held_for(member, record).is_zero()
                || self.passes_over(member);
            let ticket = (!is_barred).then(|| member.breaker.admit().ok())??;
            choose(member, index, ticket, member.limits.try_acquire(self.claim))
        };
        match self.tour {
            Some(tour) => tour.order().iter().find_map(|(index, record)| ask(*index, record)),
            None => (0..self.members.list.len()).find_map(|index| ask(index, &Record::default())),
        }
    }

    /// Joins every queue that could serve the call, and has `task` woken by any change.
    pub(super) fn wait(
        &self,
        tour: &Tour,
        seats: &mut [Seat],
        task: &mut Context<'_>,
    ) -> Result<Choice, Prospect> {
        let order = tour.order();
        let mut prospect = Prospect {
            soonest: Span::FOREVER,
            refused_for: Span::FOREVER,
            is_queued: false,
            is_probing: false,
            has_stall: false,
            only_circuits: !order.is_empty(),
        };
        for (index, record) in order {
            let (member, seat) = (&self.members.list[index], &mut seats[index]);
            member.breaker.wake_on_change(
                member.breaker.generation(),
                &mut seat.place,
                task.waker(),
            );
            let Some(ticket) = self.pass_breaker(member, &record, &mut prospect) else {
                seat.line = Line::Outside;
                continue;
            };
            let permit = seat.poll_line(member, self.claim, task);
            if let Some(choice) = choose(member, index, ticket, permit) {
                return Ok(choice);
            }
            prospect.only_circuits = false;
            let record = &mut tour.records()[index];
            if let Line::Refused(refusal) = &seat.line {
                prospect.refused_for = prospect.refused_for.min(Span::limit(refusal.retry_after()));
                // It has had its turn, so no retry is spared its wait or the budget for its sake.
                record.tries = record.tries.max(1);
                record.reason = Some(one_line(refusal));
            } else {
                prospect.is_queued = true;
                record.reason.get_or_insert_with(|| "its limits had no room".into());
            }
        }
        Err(prospect)
    }

    /// Gives a ticket if only the endpoint's limits can still be in the way.
    fn pass_breaker(
        &self,
        member: &Member,
        record: &Record,
        prospect: &mut Prospect,
    ) -> Option<Ticket> {
        let held_for = self.held_for(member, record);
        let wait = if !held_for.is_zero() {
            prospect.only_circuits = false;
            held_for.max(member.out_for(self.now))
        } else if self.passes_over(member) {
            (prospect.only_circuits, prospect.has_stall) = (false, true);
            return None;
        } else {
            match member.breaker.admit().map_err(|rejection| rejection.retry_after()) {
                Ok(ticket) => return Some(ticket),
                Err(Some(open_for)) => open_for,
                Err(None) => {
                    prospect.is_probing = true;
                    return None;
                }
            }
        };
        prospect.soonest = prospect.soonest.min(Span::of(wait));
        None
    }

    fn passes_over(&self, member: &Member) -> bool {
        match self.tour {
            Some(tour) => tour.passes_over(member, self.now),
            None => self.members.is_passed_over(member, &self.members.list, self.now),
        }
    }

    /// What is left of a wait that the endpoint has demanded, or that this call owes it.
    fn held_for(&self, member: &Member, record: &Record) -> Duration {
        let rest = record.rests_until.map_or(Duration::ZERO, |until| until - self.now);
        member.paused_for(self.now).max(rest)
    }
}

/// Gives the ticket back if the limits have not followed the breaker.
fn choose(member: &Member, index: usize, ticket: Ticket, permit: Option<Permit>) -> Option<Choice> {
    if permit.is_none() {
        member.breaker.release(ticket);
    }
    Some(Choice { index, ticket, permit: permit? })
}

impl Seat {
    pub(super) fn new(member: &Member) -> Self {
        Self { breaker: member.breaker.clone(), place: None, line: Line::Outside }
    }

    fn poll_line(
        &mut self,
        member: &Member,
        claim: &Claim,
        task: &mut Context<'_>,
    ) -> Option<Permit> {
        if let Line::Outside = self.line {
            self.line = Line::Queued(member.limits.queue(claim));
        }
        let Line::Queued(queue) = &mut self.line else { return member.limits.try_acquire(claim) };
        let Poll::Ready(answer) = Pin::new(queue).poll(task) else { return None };
        self.line = answer.as_ref().err().cloned().map_or(Line::Outside, Line::Refused);
        answer.ok()
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.place.into_iter().for_each(|place| self.breaker.stop_waking(place));
    }
}
