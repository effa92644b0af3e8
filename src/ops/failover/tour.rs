//! Where one call has been, and what came of it. The attempts of a hedge share one tour.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::time::Instant;

use crate::base::{Mutex, MutexGuard, Setback, Span, Trail, lock};
use crate::breaker::State;
use crate::failover::{Member, Members};

/// The endpoints that a call must not go to, each with its index and the reason.
pub(crate) type LeftOut = Vec<(usize, Arc<str>)>;

pub(super) struct Tour {
    members: Arc<Members>,
    /// For each endpoint, the reason that the call must not go there.
    left_out: Box<[OnceLock<Arc<str>>]>,
    /// One for each endpoint.
    records: Mutex<Box<[Record]>>,
}

#[derive(Clone, Default)]
pub(super) struct Record {
    pub(super) tries: u32,
    pub(super) running: u32,
    /// The end of the wait that a retry has left out by going elsewhere.
    pub(super) rests_until: Option<Instant>,
    pub(super) reason: Option<Arc<str>>,
}

impl Tour {
    pub(super) fn new(members: &Arc<Members>) -> Arc<Self> {
        let left_out = vec![OnceLock::new(); members.list.len()].into();
        Self::without(members, left_out)
    }

    fn without(members: &Arc<Members>, left_out: Box<[OnceLock<Arc<str>>]>) -> Arc<Self> {
        let records = vec![Record::default(); members.list.len()].into();
        Arc::new(Self { members: members.clone(), left_out, records: Mutex::new(records) })
    }

    /// The tour that the call's next round must begin with, if any.
    pub(super) fn next_round(&self) -> Option<Arc<Self>> {
        let leaves_any_out = self.left_out.iter().any(|reason| reason.get().is_some());
        leaves_any_out.then(|| Self::without(&self.members, self.left_out.clone()))
    }

    pub(super) fn leave_out(&self, index: usize, reason: Arc<str>) {
        if let Some(place) = self.left_out.get(index) {
            place.get_or_init(|| reason);
        }
    }

    fn why_left_out(&self, index: usize) -> Option<&Arc<str>> {
        self.left_out[index].get()
    }

    /// The endpoints that the call may go to.
    fn allowed(&self) -> impl Iterator<Item = &Member> {
        let members = self.members.list.iter().enumerate();
        members.filter_map(|(index, member)| self.why_left_out(index).is_none().then_some(member))
    }

    pub(super) fn passes_over(&self, member: &Member, now: Instant) -> bool {
        self.members.is_passed_over(member, self.allowed(), now)
    }

    pub(super) fn records(&self) -> MutexGuard<'_, Box<[Record]>> {
        lock(&self.records)
    }

    /// Begins again at the first endpoint.
    pub(super) fn forget(&self) {
        for record in self.records().iter_mut() {
            *record = Record { running: record.running, ..Record::default() };
        }
    }

    /// A signal that ends a retry's wait also ends those that were left out.
    pub(super) fn end_rests(&self) {
        self.records().iter_mut().for_each(|record| record.rests_until = None);
    }

    pub(super) fn undo_try(&self, index: usize) {
        let record = &mut self.records()[index];
        record.tries = record.tries.saturating_sub(1);
    }

    /// The endpoints in the order in which to ask them: those that were tried least come first.
    pub(super) fn order(&self) -> Vec<(usize, Record)> {
        let mut order = Vec::from_iter(self.records().iter().cloned().enumerate());
        order.retain(|&(index, _)| self.why_left_out(index).is_none());
        order.sort_by_key(|(_, record)| record.tries);
        order
    }

    /// Whether an endpoint that has not been tried may take the call, if only after its queue.
    pub(super) fn has_untried(&self, now: Instant) -> bool {
        self.order().iter().take_while(|(_, record)| record.tries == 0).any(|&(index, _)| {
            let member = &self.members.list[index];
            member.out_for(now).is_zero() && !self.passes_over(member, now)
        })
    }

    pub(super) fn trail(&self, setback: Option<Box<dyn Setback>>) -> Box<Trail> {
        let (records, now) = (self.records().clone(), Instant::now());
        let reasons = records.into_iter().enumerate().filter_map(|(index, record)| {
            let member = &self.members.list[index];
            let reason = record.reason.or_else(|| self.why_left_out(index).cloned());
            let reason = reason.or_else(|| Some(self.obstacle(member, now)?.into()))?;
            Some((member.name.clone(), reason))
        });
        Box::new(Trail { reasons: reasons.collect(), setback: setback.map(AssertUnwindSafe) })
    }

    /// What keeps all calls from an endpoint.
    fn obstacle(&self, member: &Member, now: Instant) -> Option<String> {
        let rounded = |wait| Span::of(wait).in_whole_millis();
        let (paused_for, circuit) = (member.paused_for(now), member.breaker.snapshot());
        let after = circuit.last_failure().unwrap_or_default();
        match circuit.state() {
            _ if paused_for > circuit.retry_after() => {
                Some(format!("it demanded a wait, with {:?} left", rounded(paused_for)))
            }
            State::Open => Some(format!("its circuit is open, after {after}")),
            State::HalfOpen => Some(format!("its circuit is half-open, after {after}")),
            State::Closed => {
                self.passes_over(member, now).then(|| "it has stopped answering".into())
            }
        }
    }

    pub(super) fn pause(&self, index: usize, from: Instant, wait: Duration) {
        self.members.list[index].pause(from, wait);
    }

    /// The time until the first endpoint is neither paused nor behind an open circuit.
    pub(super) fn all_out_for(&self) -> Option<Duration> {
        let now = Instant::now();
        self.allowed().map(|member| member.out_for(now)).min().filter(|wait| !wait.is_zero())
    }
}
