//! What a rate limiter has spent, and so when a cost fits. Times are nanoseconds on its clock.

use std::sync::Arc;

use super::log::Log;
use super::rules::Rules;
use super::spacing::{SLACK, Spacing, later};
use crate::base::Span;

pub(super) struct Ledger {
    rules: Arc<Rules>,
    /// Counts every slot that has been taken.
    pub(super) tat: u64,
    /// Leaves out the slots whose callers have put off their starts. It is never above `tat`.
    pub(super) started_tat: u64,
    paused_until: u64,
    /// `None` where the spacing alone keeps to the settings.
    log: Option<Log>,
    /// Whether any cost has been above 1, or any start well after its slot.
    is_uneven: bool,
    /// Nothing was spent before this.
    born: u64,
    /// When the queue formed or last moved. Waits of over a period are counted from here, and not
    /// from the present, so that a waiter that is not polled holds nobody up for ever.
    pub(super) moved_at: u64,
}

/// What was charged for one attempt.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Receipt {
    pub(super) at: u64,
    /// The `tat` after it. From then on, time has given its slots back.
    pub(super) paid_until: u64,
    pub(super) cost: u32,
    pub(super) has_waited: bool,
}

impl Ledger {
    pub(super) fn new(rules: Arc<Rules>, born: u64) -> Self {
        Self {
            log: rules.needs_log(false).then(|| rules.new_log()),
            rules,
            tat: 0,
            started_tat: 0,
            paused_until: 0,
            is_uneven: false,
            born,
            moved_at: 0,
        }
    }

    pub(super) fn rules(&self) -> &Arc<Rules> {
        &self.rules
    }

    pub(super) fn spacing(&self) -> Spacing {
        self.rules.spacing
    }

    pub(super) fn has_log(&self) -> bool {
        self.log.is_some()
    }

    /// Call this before a cost is asked about or spent.
    pub(super) fn expect(&mut self, cost: u32, now: u64) {
        if cost > 1 {
            self.become_uneven(now);
        }
    }

    fn become_uneven(&mut self, now: u64) {
        if !std::mem::replace(&mut self.is_uneven, true) {
            self.adapt_log(self.spacing(), now);
        }
    }

    /// When `cost` fits by `tat`, if the costs `ahead` of it go first.
    #[inline(always)]
    pub(super) fn slot(&self, tat: u64, ahead: u64, cost: u32) -> u64 {
        let spaced = self.spacing().slot(tat, ahead, cost);
        let Some(log) = &self.log else { return spaced };
        let before_last = ahead + u64::from(cost.saturating_sub(1));
        if before_last < log.quota {
            return spaced.max(log.room_at(before_last + 1));
        }
        let room = log.room_at(before_last % log.quota + 1).max(self.moved_at);
        spaced.max(room.saturating_add(log.period.saturating_mul(before_last / log.quota)))
    }

    /// Takes `cost` for a caller who has nobody ahead, or else says when it fits. The log must
    /// have been started.
    #[inline(always)]
    pub(super) fn take(&mut self, cost: u32, now: u64) -> Result<Receipt, u64> {
        self.is_uneven |= cost > 1;
        let slot = self.slot(self.tat, 0, cost);
        if slot > now {
            return Err(slot);
        }
        Ok(self.start(cost, self.spacing().after_call(self.tat, now, cost), now))
    }

    /// Notes an attempt that starts now, and whose slots end at `paid_until`.
    #[inline(always)]
    pub(super) fn start(&mut self, cost: u32, paid_until: u64, now: u64) -> Receipt {
        (self.tat, self.started_tat) = (self.tat.max(paid_until), paid_until);
        Receipt { at: self.log(cost, now), paid_until, cost, has_waited: false }
    }

    /// Takes `cost`, whether it fits or not.
    pub(super) fn overdraw(&mut self, cost: u32, now: u64) {
        self.tat = self.spacing().after_call(self.tat, now, cost);
        self.started_tat = self.spacing().after_call(self.started_tat, now, cost);
        self.log(cost, now);
    }

    pub(super) fn refund(&mut self, receipt: Receipt, amount: u32, now: u64) {
        let unpaid = receipt.paid_until.saturating_sub(now);
        let (time, floor) = (self.spacing().time_for(amount.into()).min(unpaid), self.floor());
        for tat in [&mut self.tat, &mut self.started_tat] {
            *tat = tat.saturating_sub(time).max(floor.min(*tat));
        }
        if let Some(log) = &mut self.log {
            log.take_back(receipt.at, amount.into(), now);
        }
    }

    /// Logs an attempt that has yet to start as starting now. That fails after a pause, and once
    /// the log has given its room to others.
    pub(super) fn renew(&mut self, receipt: &mut Receipt, now: u64) -> bool {
        let is_paused = self.paused_until > receipt.at;
        if !is_paused && now.saturating_sub(receipt.at) > SLACK {
            self.become_uneven(now);
        }
        let Some(log) = &mut self.log else { return !is_paused };
        if !log.counts(receipt.at, now) {
            self.end_burst(receipt.cost, now);
            return false;
        }
        if !is_paused {
            log.take_back(receipt.at, receipt.cost.into(), now);
            receipt.at = log.add(now, receipt.cost.into());
        }
        !is_paused
    }

    /// Leaves no burst to follow the next `cost`. Callers whose slots have lapsed may come back one
    /// by one, and a burst would go to newcomers, who can only wait behind them and lapse in turn.
    fn end_burst(&mut self, cost: u32, now: u64) {
        let floor = later(self.slot(0, 0, cost).max(now), self.spacing().lead(cost));
        (self.tat, self.started_tat) = (self.tat.max(floor), self.started_tat.max(floor));
    }

    /// Says whether that makes the pause longer.
    pub(super) fn pause(&mut self, wait: Span, now: u64) -> bool {
        let wait = wait.min(self.rules.max_pause);
        let until = later(now, wait.nanos());
        let is_longer = wait != Span::ZERO && until > self.paused_until;
        if is_longer {
            self.paused_until = until;
            self.tat = self.tat.max(self.floor());
            self.started_tat = self.started_tat.max(self.floor());
        }
        is_longer
    }

    /// As many slots as were owed at the old rate are owed at the new one, and a pause goes on.
    pub(super) fn set_rules(&mut self, rules: Arc<Rules>, now: u64) {
        let (old, old_floor) = (self.spacing(), self.floor());
        self.rules = rules;
        self.adapt_log(old, now);
        if self.paused_until <= now {
            self.paused_until = 0;
        }
        let (from, to) = if self.paused_until > 0 { (old_floor, self.floor()) } else { (now, now) };
        let interval = u128::from(self.spacing().interval);
        let convert = |tat: u64| {
            let owed = u128::from(tat.saturating_sub(from)) * interval / u128::from(old.interval);
            later(to, owed.try_into().unwrap_or(u64::MAX))
        };
        (self.tat, self.started_tat) = (convert(self.tat), convert(self.started_tat));
    }

    /// Whether a new ledger would admit the same.
    pub(super) fn is_as_new(&self, now: u64) -> bool {
        self.tat <= now && self.log.as_ref().is_none_or(|log| log.is_empty(now))
    }

    /// Makes this admit nothing that `other` would not. They have the same rules and the same clock.
    pub(super) fn cover(&mut self, other: &Self, now: u64) {
        self.tat = self.tat.max(other.tat);
        self.started_tat = self.tat;
        self.paused_until = self.paused_until.max(other.paused_until);
        if let Some(theirs) = other.log.as_ref().filter(|log| !log.is_empty(now)) {
            self.is_uneven |= other.is_uneven;
            self.log.get_or_insert_with(|| self.rules.new_log()).cover(theirs, now);
        }
    }

    /// The `tat` at which one slot comes as the pause ends, and no burst.
    fn floor(&self) -> u64 {
        if self.paused_until == 0 { 0 } else { later(self.paused_until, self.spacing().tolerance) }
    }

    #[inline(always)]
    fn log(&mut self, cost: u32, now: u64) -> u64 {
        self.moved_at = self.log.as_mut().map_or(now, |log| log.add(now, cost.into()));
        self.moved_at
    }

    /// Starts, changes or ends the log. The `tat` is still one of the `old` spacing.
    fn adapt_log(&mut self, old: Spacing, now: u64) {
        let mut new = self.rules.new_log();
        match &mut self.log {
            _ if !self.rules.needs_log(self.is_uneven) => self.log = None,
            Some(log) => (log.quota, log.period) = (new.quota, new.period),
            None => {
                // Of the calls so far only the `tat` is known, so they count as having used every slot.
                let is_of_pause =
                    self.paused_until > 0 && self.tat <= later(self.paused_until, old.tolerance);
                let end = if is_of_pause { self.tat.min(now + old.interval) } else { self.tat };
                let since = self.born.max(now.saturating_sub(new.period));
                let mut left = (end.saturating_sub(since) / old.interval).min(new.quota);
                while left > 0 {
                    let amount = left.min(new.grain());
                    left -= amount;
                    new.add(end.saturating_sub(old.time_for(left + 1)).min(now), amount);
                }
                (self.log, self.moved_at) = (Some(new), now);
            }
        }
    }
}
