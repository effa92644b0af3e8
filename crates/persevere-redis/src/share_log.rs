//! What a process has spent of its share in the latest period of an outage.
//!
//! Even spacing keeps to the share until a call starts late. From then on this must have room too.

use std::collections::VecDeque;

use crate::time::{FOREVER, Nanos};

#[derive(Default)]
pub(crate) struct ShareLog {
    /// Times and amounts, oldest first. There is one for each hundredth of the period at most.
    entries: VecDeque<(Nanos, u64)>,
    is_uneven: bool,
}

impl ShareLog {
    pub(crate) fn add(&mut self, at: Nanos, amount: u32, period: Nanos) {
        while self.entries.front().is_some_and(|&(oldest, _)| oldest <= at - period) {
            self.entries.pop_front();
        }
        self.is_uneven &= !self.entries.is_empty();
        let grain = period / 100 + 1;
        match self.entries.back_mut() {
            Some((newest, sum)) if *newest / grain >= at / grain => {
                (*newest, *sum) = (at.max(*newest), *sum + u64::from(amount));
            }
            _ => self.entries.push_back((at, amount.into())),
        }
    }

    /// Takes back some of what was added `at` a time that lies less than a period back.
    pub(crate) fn take_back(&mut self, at: Nanos, amount: u32) {
        if let Some((_, sum)) = self.entries.iter_mut().find(|(time, _)| *time >= at) {
            *sum = sum.saturating_sub(amount.into());
        }
    }

    pub(crate) fn postpone(&mut self, from: Nanos, to: Nanos, amount: u32, period: Nanos) {
        self.take_back(from, amount);
        self.add(to, amount, period);
        self.is_uneven = true;
    }

    /// When `cost` fits. One that is more than a period's share needs a period to itself.
    pub(crate) fn room_at(&self, cost: u32, period: Nanos, interval: Nanos) -> Nanos {
        if !self.is_uneven {
            return 0;
        }
        let most = (period / interval).unsigned_abs().saturating_sub(cost.into());
        let mut later = 0;
        let must_expire = self.entries.iter().rev().find(|(_, amount)| {
            later += amount;
            later > most
        });
        must_expire.map_or(0, |&(at, _)| at.saturating_add(period).min(FOREVER))
    }
}
