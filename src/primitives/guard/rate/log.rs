//! What has been spent in the latest period, so that no period holds more than the quota.
//!
//! Spacing alone would let a whole burst follow a period's worth of calls. The log is bounded: an
//! entry below a hundredth of the quota joins the next, and so counts for a little too long.

use std::cmp::Reverse;
use std::collections::VecDeque;

/// Only an overdrawn quota needs more than 101.
const MOST_ENTRIES: usize = 128;

#[derive(Clone)]
pub(super) struct Log {
    pub(super) quota: u64,
    pub(super) period: u64,
    /// Oldest first.
    entries: VecDeque<Entry>,
    /// The `sum` of the last entry that was dropped.
    dropped: u64,
}

#[derive(Clone, Copy)]
struct Entry {
    at: u64,
    /// Its amount and all earlier ones, so that a search can be binary.
    sum: u64,
}

impl Log {
    pub(super) fn new(quota: u64, period: u64) -> Self {
        Self { quota, period, entries: VecDeque::new(), dropped: 0 }
    }

    /// The amount below which an entry joins the next.
    pub(super) fn grain(&self) -> u64 {
        self.quota.div_ceil(100)
    }

    /// When there is room for `amount`, which is at most the quota. It may be in the past.
    #[inline]
    pub(super) fn room_at(&self, amount: u64) -> u64 {
        let must_expire = (self.total() + amount).saturating_sub(self.quota);
        if must_expire <= self.dropped {
            return 0;
        }
        let entry = self.entries[self.entries.partition_point(|it| it.sum < must_expire)];
        entry.at.saturating_add(self.period)
    }

    /// Gives the time under which it is logged: another thread may have read the clock later.
    #[inline]
    pub(super) fn add(&mut self, now: u64, amount: u64) -> u64 {
        if self.entries.front().is_some_and(|oldest| !self.counts(oldest.at, now)) {
            self.expire(now);
        }
        let (len, grain, sum) = (self.entries.len(), self.grain(), self.total() + amount);
        let before_newest = self.sum_before(len.saturating_sub(1));
        let at = self.entries.back().map_or(now, |newest| newest.at.max(now));
        match self.entries.back_mut() {
            _ if amount == 0 => {}
            Some(newest)
                if newest.sum - before_newest < grain || newest.at == at || len == MOST_ENTRIES =>
            {
                *newest = Entry { at, sum };
            }
            _ => self.entries.push_back(Entry { at, sum }),
        }
        at
    }

    /// Takes back some of what was logged `at` that time, if that still counts.
    pub(super) fn take_back(&mut self, at: u64, amount: u64, now: u64) {
        let index = self.entries.partition_point(|entry| entry.at < at);
        let Some(entry) = self.entries.get(index).filter(|_| self.counts(at, now)) else { return };
        let held = entry.sum - self.sum_before(index);
        self.entries.range_mut(index..).for_each(|entry| entry.sum -= amount.min(held));
        if amount >= held {
            self.entries.remove(index);
        }
    }

    /// Makes this log hold, at each time to come, at least as much as `other` does.
    pub(super) fn cover(&mut self, other: &Self, now: u64) {
        let mut steps = Vec::from_iter(self.steps(now).chain(other.steps(now)));
        steps.sort_unstable_by_key(|&step| Reverse(step));
        let mut most = 0;
        for (_, amount) in &mut steps {
            (*amount, most) = (amount.saturating_sub(most), most.max(*amount));
        }
        self.entries.clear();
        for &(at, amount) in steps.iter().rev() {
            self.add(at, amount);
        }
    }

    pub(super) fn is_empty(&self, now: u64) -> bool {
        self.entries.back().is_none_or(|newest| !self.counts(newest.at, now))
    }

    /// The time of each entry that still counts, and what has been spent from then on.
    fn steps(&self, now: u64) -> impl Iterator<Item = (u64, u64)> {
        let all = self.entries.iter().enumerate().filter(move |(_, it)| self.counts(it.at, now));
        all.map(|(index, entry)| (entry.at, self.total() - self.sum_before(index)))
    }

    #[inline(never)]
    fn expire(&mut self, now: u64) {
        while let Some(&oldest) = self.entries.front().filter(|it| !self.counts(it.at, now)) {
            self.dropped = oldest.sum;
            self.entries.pop_front();
        }
        // So that the sums of a limiter that runs for years never overflow.
        if self.dropped > u64::from(u32::MAX) {
            self.entries.iter_mut().for_each(|entry| entry.sum -= self.dropped);
            self.dropped = 0;
        }
    }

    fn counts(&self, at: u64, now: u64) -> bool {
        now < at.saturating_add(self.period)
    }

    fn sum_before(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(self.dropped, |before| self.entries[before].sum)
    }

    fn total(&self) -> u64 {
        self.sum_before(self.entries.len())
    }
}
