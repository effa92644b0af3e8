//! One process's queue for one key, and what it knows of that key. It does no I/O.
//!
//! Only the first waiter has a ticket on the server, and nothing is spent for a ticket. The trip
//! that gets that waiter its slot, just before it starts, also gets the next one its ticket.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use persevere::Refusal;
use tokio::sync::oneshot;

use crate::rules::{Patience, Rules};
use crate::script::{Answer, Ask, Correction, Entry, Forecast, Reply, Request};
use crate::share_log::ShareLog;
use crate::time::{HORIZON, Nanos, after, nanos};

/// The most callers, corrections or renewals of one key in one trip.
const BATCH: usize = 128;

/// Who decides.
pub(crate) enum Mode {
    Server,
    /// This process does, with this time between two slots.
    Share(Nanos),
    Refuse(Refusal),
}

/// What holds for all lanes at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    pub(crate) rules: &'a Rules,
    pub(crate) mode: &'a Mode,
    pub(crate) now: Nanos,
}

pub(crate) struct Waiter {
    pub(crate) cost: u32,
    pub(crate) is_estimate: bool,
    pub(crate) patience: Patience,
    pub(crate) answer: oneshot::Sender<Result<Grant, Refusal>>,
}

/// A slot that has been spent for a caller.
#[derive(Clone, Copy)]
pub(crate) struct Grant {
    pub(crate) start: Nanos,
    pub(crate) cost: u32,
    /// When it was last known that no other process had a pause.
    pub(crate) heard_at: Nanos,
    payer: Payer,
}

/// A slot that a caller has been handed.
#[derive(Clone, Copy)]
pub(crate) struct Held {
    /// The caller's place in the order of arrival.
    pub(crate) id: u64,
    pub(crate) grant: Grant,
    pub(crate) since: Nanos,
}

#[derive(Clone, Copy)]
enum Payer {
    Server(Entry),
    Share { paid_until: Nanos },
}

struct Renewal {
    entry: Entry,
    cost: u32,
    answer: oneshot::Sender<Grant>,
}

pub(crate) enum Step {
    Send(Request),
    SleepUntil(Nanos),
    Done,
}

#[derive(Default)]
pub(crate) struct Lane {
    /// By order of arrival. They stay here during their trip.
    waiters: BTreeMap<u64, Waiter>,
    queued_cost: u64,
    /// Waiters from this one on have not been measured against those ahead of them.
    unchecked: Option<u64>,
    /// The cost for which the server keeps a turn, and when that comes.
    ticket: Option<(u32, Nanos)>,
    forecast: Option<Forecast>,
    paused_until: Nanos,
    is_pause_unsent: bool,
    corrections: Vec<Correction>,
    /// Slots whose callers are about to ask again, because they have waited for another guard.
    set_aside: Vec<Held>,
    /// Those that the server is to check. They stay here during their trip.
    renewals: VecDeque<Renewal>,
    /// When the local share has its next slot.
    share_free_at: Nanos,
    share_log: ShareLog,
    is_asleep: bool,
}

impl Lane {
    pub(crate) fn owing_until(share_free_at: Nanos) -> Self {
        Self { share_free_at, ..Self::default() }
    }

    /// Until when it would admit nothing without the server.
    pub(crate) fn owes_until(&self) -> Nanos {
        self.share_free_at.max(self.paused_until)
    }

    pub(crate) fn paused_until(&self) -> Nanos {
        self.paused_until
    }

    pub(crate) fn is_asleep(&self) -> bool {
        self.is_asleep
    }

    /// Refuses at once if that is certain.
    pub(crate) fn join(&mut self, id: u64, waiter: Waiter, terms: Terms) -> Result<(), Refusal> {
        // A caller that comes back to its old place is ahead of some.
        self.is_asleep &= self.waiters.last_key_value().is_some_and(|(&last, _)| last < id);
        self.check(&waiter, if self.is_asleep { self.queued_cost } else { 0 }, terms)?;
        if !self.is_asleep {
            self.unchecked = Some(self.unchecked.map_or(id, |first| first.min(id)));
        }
        self.queued_cost += u64::from(waiter.cost);
        self.waiters.insert(id, waiter);
        Ok(())
    }

    pub(crate) fn remove(&mut self, id: u64) -> Option<Waiter> {
        self.is_asleep &= self.waiters.keys().next() != Some(&id);
        self.waiters.remove(&id).inspect(|waiter| self.queued_cost -= u64::from(waiter.cost))
    }

    pub(crate) fn set_aside(&mut self, held: Held) {
        self.set_aside.push(held);
    }

    /// Slots of one key and cost are alike, so no quota is passed if another caller comes first.
    pub(crate) fn take_set_aside(&mut self, cost: u32) -> Option<Held> {
        let index = self.set_aside.iter().position(|it| it.grant.cost == cost)?;
        Some(self.set_aside.remove(index))
    }

    /// Has a slot count from now. If it is no longer good, `answer` is dropped.
    pub(crate) fn renew(&mut self, held: Held, answer: oneshot::Sender<Grant>, terms: Terms) {
        let (Grant { start, cost, payer, .. }, now) = (held.grant, terms.now);
        let period = nanos(terms.rules.quota.period);
        match (terms.mode, payer) {
            // The server must hear of a slot that has lapsed, since that ends the burst.
            _ if self.paused_until > held.since && now - start < period => {}
            (Mode::Server, Payer::Server(entry)) => {
                self.renewals.push_back(Renewal { entry, cost, answer });
                self.is_asleep = false;
            }
            (Mode::Share(_), Payer::Share { .. }) if now - start < period => {
                self.share_log.postpone(start, now, cost, period);
                _ = answer.send(Grant { start: now, heard_at: now, ..held.grant });
            }
            _ => {}
        }
    }

    pub(crate) fn pause(&mut self, until: Nanos) {
        if until > self.paused_until {
            (self.paused_until, self.is_pause_unsent) = (until, true);
            self.reconsider();
        }
    }

    pub(crate) fn correct(&mut self, grant: Grant, actual: u32, terms: Terms) {
        let (Grant { cost, payer, .. }, now) = (grant, terms.now);
        let period = nanos(terms.rules.quota.period);
        if matches!(payer, Payer::Share { .. }) && actual < cost && now - grant.start < period {
            self.share_log.take_back(grant.start, cost - actual);
        }
        match (terms.mode, payer) {
            (Mode::Server, Payer::Server(entry)) => {
                self.corrections.push(Correction { entry, charged: cost, actual });
            }
            (Mode::Server, _) if actual > cost => {
                self.corrections.push(Correction {
                    entry: Entry::default(),
                    charged: cost,
                    actual,
                });
            }
            (&Mode::Share(interval), _) if actual > cost => {
                self.share_log.add(now, actual - cost, period);
                let extra = (actual - cost).into();
                self.share_free_at = after(self.share_free_at.max(now), extra, interval);
            }
            // The share has no burst, so only its latest call can give time back.
            (&Mode::Share(interval), Payer::Share { paid_until })
                if paid_until == self.share_free_at =>
            {
                self.share_free_at = after(grant.start, actual.into(), interval);
            }
            _ => return,
        }
        self.is_asleep = false;
    }

    /// The server is lost or back. It may have forgotten a pause, or never heard of it.
    pub(crate) fn change_mode(&mut self, now: Nanos) -> bool {
        self.is_pause_unsent = self.paused_until > now;
        // Sent again, a refund whose reply was lost would count twice.
        self.corrections.clear();
        self.renewals.clear();
        self.ticket = None;
        self.reconsider();
        self.is_pause_unsent
    }

    pub(crate) fn change_rules(&mut self, rules: &Rules) {
        self.forecast = None;
        self.ticket = self.ticket.map(|(cost, _)| (cost, 0));
        self.reconsider();
        let refuse =
            |(&id, waiter): (&u64, &Waiter)| Some((id, rules.charge_for(waiter.cost).err()?));
        for (id, refusal) in Vec::from_iter(self.waiters.iter().filter_map(refuse)) {
            self.answer(id, Err(refusal));
        }
    }

    pub(crate) fn next_step(&mut self, terms: Terms) -> Step {
        let now = terms.now;
        let is_shared = matches!(terms.mode, Mode::Server);
        self.renewals.retain(|it| !it.answer.is_closed());
        let has_news = !self.corrections.is_empty() || !self.renewals.is_empty();
        if is_shared && (self.is_pause_unsent || has_news) {
            return self.request(terms);
        }
        while let Some((&id, first)) = self.waiters.first_key_value() {
            let (cost, slot) = (first.cost, self.earliest(0, first.cost, terms));
            let wake_at = (slot - HORIZON / 2).max(self.paused_until);
            if let Err(refusal) = self.check(first, 0, terms) {
                self.answer(id, Err(refusal));
            } else if self.ticket.is_some_and(|(held, _)| held != cost) {
                return self.request(terms);
            } else if wake_at > now {
                self.is_asleep = true;
                self.refuse_the_late(terms);
                return Step::SleepUntil(wake_at);
            } else if let &Mode::Share(interval) = terms.mode {
                let start = slot.max(now);
                self.share_free_at = after(start, cost.into(), interval);
                let payer = Payer::Share { paid_until: self.share_free_at };
                self.share_log.add(start, cost, nanos(terms.rules.quota.period));
                self.answer(id, Ok(Grant { start, cost, heard_at: now, payer }));
            } else {
                return self.request(terms);
            }
        }
        // A request without callers gives the ticket up.
        if self.ticket.is_some() { self.request(terms) } else { Step::Done }
    }

    pub(crate) fn receive(&mut self, request: &Request, reply: Reply, terms: Terms) {
        (self.forecast, self.ticket) = (Some(reply.forecast), None);
        // Each reply puts the same pause a little earlier or later.
        if reply.paused_until > self.paused_until.max(terms.now) {
            if reply.paused_until > self.paused_until + HORIZON {
                self.reconsider();
            }
            self.paused_until = reply.paused_until;
        }
        let grant = |start, cost, entry| Grant {
            start,
            cost,
            heard_at: terms.now,
            payer: Payer::Server(entry),
        };
        let mut answers = reply.answers.into_iter();
        for (answer, slot) in answers.by_ref().take(request.renewals.len()) {
            if let (Some(renewal), Answer::Granted(entry)) = (self.renewals.pop_front(), answer) {
                _ = renewal.answer.send(grant(slot, renewal.cost, entry));
            }
        }
        for (&Ask { id, cost, .. }, (answer, slot)) in request.asks.iter().zip(answers) {
            match (answer, self.waiters.get(&id)) {
                (Answer::Granted(entry), Some(_)) => {
                    self.answer(id, Ok(grant(slot, cost, entry)));
                }
                (Answer::Granted(entry), None) => {
                    self.corrections.push(Correction { entry, charged: cost, actual: 0 });
                }
                (Answer::Refused, Some(waiter)) => {
                    self.answer(id, Err(terms.rules.too_late(slot, waiter.patience, terms.now)));
                }
                (Answer::Refused, None) => {}
                (Answer::Queued, _) => {
                    self.ticket = matches!(terms.mode, Mode::Server).then_some((cost, slot));
                }
            }
        }
    }

    /// Drops the waiters, which tells them that no answer will come.
    pub(crate) fn abandon(&mut self) {
        *self = Self { paused_until: self.paused_until, ..Self::owing_until(self.share_free_at) };
    }

    fn request(&mut self, terms: Terms) -> Step {
        let now = terms.now;
        let corrections =
            Vec::from_iter(self.corrections.drain(..self.corrections.len().min(BATCH)));
        if !corrections.is_empty() {
            self.forecast = None;
        }
        (self.ticket, self.is_asleep) = (None, false);
        let (mut asks, mut ahead) = (Vec::new(), 0);
        for (&id, &Waiter { cost, is_estimate, patience, .. }) in self.waiters.iter().take(BATCH) {
            asks.push(Ask { id, cost, is_estimate, patience: patience.left(now) });
            if self.earliest(ahead, cost, terms) > now + 2 * HORIZON {
                break;
            }
            ahead += u64::from(cost);
        }
        let pause = if mem::take(&mut self.is_pause_unsent) { self.paused_until - now } else { 0 };
        let renewals = self.renewals.iter().take(BATCH).map(|it| (it.entry, it.cost)).collect();
        Step::Send(Request { pause, corrections, renewals, asks })
    }

    /// No caller starts sooner than this, if the costs `ahead` of it go first.
    fn earliest(&self, ahead: u64, cost: u32, terms: Terms) -> Nanos {
        let Terms { rules, mode, now } = terms;
        let by_forecast = |it: Forecast, slots: u64, cost: u32| {
            let room = it.room.into_iter().filter(|&(least, _)| cost >= least).map(|(_, at)| at);
            room.fold(after(it.empty_at, slots, rules.interval), Nanos::max)
        };
        if let &Mode::Share(interval) = mode {
            let known = self.forecast.map_or(0, |it| by_forecast(it, 1, 1));
            let first_cost = if ahead == 0 { cost } else { 1 };
            let room = self.share_log.room_at(first_cost, nanos(rules.quota.period), interval);
            return after(self.owes_until().max(known).max(room).max(now), ahead, interval);
        }
        let slots = ahead + u64::from(cost.clamp(1, rules.quota.burst));
        let mut slot = now;
        if self.paused_until > now {
            slot = after(self.paused_until, slots - 1, rules.interval);
        }
        if self.corrections.is_empty() {
            // Those behind a ticket wait for it, whatever other processes give back.
            let ticket = self.ticket.filter(|&(held, _)| ahead > 0 || cost >= held);
            let forecast = self.forecast.filter(|it| it.is_certain || ticket.is_some());
            slot = slot.max(ticket.map_or(0, |(_, due)| due));
            slot = slot.max(forecast.map_or(0, |it| by_forecast(it, slots, cost)));
        }
        slot
    }

    fn check(&self, waiter: &Waiter, ahead: u64, terms: Terms) -> Result<(), Refusal> {
        if let Mode::Refuse(refusal) = terms.mode {
            return Err(refusal.clone());
        }
        terms.rules.check(self.earliest(ahead, waiter.cost, terms), waiter.patience, terms.now)
    }

    fn reconsider(&mut self) {
        (self.unchecked, self.is_asleep) = (Some(0), false);
    }

    fn refuse_the_late(&mut self, terms: Terms) {
        let Some(first) = self.unchecked.take() else { return };
        let rest = Vec::from_iter(self.waiters.range(first..).map(|(&id, it)| (id, it.cost)));
        let mut ahead = self.queued_cost - rest.iter().map(|&(_, it)| u64::from(it)).sum::<u64>();
        for (id, cost) in rest {
            match self.check(&self.waiters[&id], ahead, terms) {
                Ok(()) => ahead += u64::from(cost),
                Err(refusal) => self.answer(id, Err(refusal)),
            }
        }
    }

    /// A waiter leaves the queue before it drops its receiver, so the answer always arrives.
    fn answer(&mut self, id: u64, answer: Result<Grant, Refusal>) {
        if let Some(waiter) = self.remove(id) {
            _ = waiter.answer.send(answer);
        }
    }
}
