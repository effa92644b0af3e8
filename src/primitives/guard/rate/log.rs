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
    /// Apart from the others, so that a key with one entry has no buffer to allocate and to read.
    newest: Option<Entry>,
    /// Oldest first.
    older: VecDeque<Entry>,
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
        Self { quota, period, newest: None, older: VecDeque::new(), dropped: 0 }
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
        self.expiry_of(must_expire)
    }

    /// Gives the time under which it is logged: another thread may have read the clock later.
    #[inline(always)]
    pub(super) fn add(&mut self, now: u64, amount: u64) -> u64 {
        if self.entry(0).is_some_and(|oldest| !self.counts(oldest.at, now)) {
            self.expire(now);
        }
        let at = self.newest.map_or(now, |newest| newest.at.max(now));
        if amount > 0
            && let Some(last) = self.newest.replace(Entry { at, sum: self.total() + amount })
            && last.sum - self.sum_before(self.older.len()) >= self.grain()
            && last.at != at
            && self.older.len() + 1 < MOST_ENTRIES
        {
            self.older.push_back(last);
        }
        at
    }

    /// Takes back some of what was logged `at` that time, if that still counts.
    pub(super) fn take_back(&mut self, at: u64, amount: u64, now: u64) {
        let index = self.older.partition_point(|entry| entry.at < at);
        let entry = self.entry(index).filter(|entry| entry.at >= at && self.counts(at, now));
        let Some(held) = entry.map(|entry| entry.sum - self.sum_before(index)) else { return };
        let from_there = self.older.range_mut(index..).chain(&mut self.newest);
        from_there.for_each(|entry| entry.sum -= amount.min(held));
        if amount >= held && self.older.remove(index).is_none() {
            self.newest = self.older.pop_back();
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
        self.newest = None;
        self.older.clear();
        for &(at, amount) in steps.iter().rev() {
            self.add(at, amount);
        }
    }

    pub(super) fn is_empty(&self, now: u64) -> bool {
        self.newest.is_none_or(|newest| !self.counts(newest.at, now))
    }

    /// The time of each entry that still counts, and what has been spent from then on.
    fn steps(&self, now: u64) -> impl Iterator<Item = (u64, u64)> {
        let all = self.older.iter().chain(&self.newest).enumerate();
        all.filter(move |(_, it)| self.counts(it.at, now))
            .map(|(index, entry)| (entry.at, self.total() - self.sum_before(index)))
    }

    /// When everything up to `sum` has stopped counting.
    #[inline(never)]
    fn expiry_of(&self, sum: u64) -> u64 {
        let entry = self.entry(self.older.partition_point(|it| it.sum < sum));
        entry.expect("no amount is above the quota").at.saturating_add(self.period)
    }

    #[inline(never)]
    fn expire(&mut self, now: u64) {
        while let Some(oldest) = self.entry(0).filter(|it| !self.counts(it.at, now)) {
            self.dropped = oldest.sum;
            if self.older.pop_front().is_none() {
                self.newest = None;
            }
        }
        // So that the sums of a limiter that runs for years never overflow.
        if self.dropped > u64::from(u32::MAX) {
            self.older.iter_mut().chain(&mut self.newest).for_each(|it| it.sum -= self.dropped);
            self.dropped = 0;
        }
    }

    /// The newest comes after the older ones.
    #[inline]
    fn entry(&self, index: usize) -> Option<Entry> {
        self.older.get(index).copied().or(self.newest)
    }

    pub(super) fn counts(&self, at: u64, now: u64) -> bool {
        now < at.saturating_add(self.period)
    }

    fn sum_before(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(self.dropped, |before| self.older[before].sum)
    }

    fn total(&self) -> u64 {
        self.newest.map_or(self.dropped, |newest| newest.sum)
    }
}
