//! What an attempt holds of its rate limiters, and taking that without a wait.

use std::iter::{Peekable, successors};
use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use super::RateLimiter;
use super::ledger::Receipt;
use super::shared::Shared;
use crate::base::{Outcome, lock};
use crate::guard::Cost;
use crate::guard::durations::End;

/// What an attempt holds of one or more rate limiters.
#[derive(Debug, Default)]
pub struct Slot {
    receipt: Receipt,
    /// Boxed, so that a call with one limiter and a known cost is no larger for it.
    more: Option<Box<More>>,
}

#[derive(Debug, Default)]
struct More {
    /// For an estimate. The receipt goes to whichever comes first, the true cost or a refund.
    open: Option<Arc<Mutex<Option<Receipt>>>>,
    /// That of the next limiter.
    next: Option<Slot>,
}

impl Slot {
    #[inline]
    pub(super) fn new(shared: &Arc<Shared>, receipt: Receipt, cost: &Cost) -> Self {
        let more = if cost.is_estimate() { More::of_estimate(shared, receipt, cost) } else { None };
        Self { receipt, more }
    }

    /// Takes the slots of all `limiters` together with what `start` gives, or nothing at all.
    pub(crate) fn take_with<T>(
        limiters: &[RateLimiter],
        cost: &Cost,
        start: impl FnOnce() -> Option<T>,
    ) -> Option<(Self, T)> {
        if limiters.is_empty() {
            return Some((Self::default(), start()?));
        }
        let instant = Instant::now();
        let ask =
            |it: &Shared| Some((it.charge_for(cost.amount()).ok()?, it.clock.reading_at(instant)));
        let is_free =
            |it: &Shared| ask(it).is_some_and(|(cost, now)| it.next_slot(cost, now) <= now);
        let started = distinct(limiters).all(|it| is_free(it)).then(start)??;
        let take = |it: &Shared| ask(it).and_then(|(cost, now)| it.take(cost, now).ok());
        Some((
            Self::take_each(&mut distinct(limiters).peekable(), cost, &mut |it| take(it))?,
            started,
        ))
    }

    /// Gives back what it has taken if `take` fails for any, as it does if another thread was quicker.
    pub(super) fn take_each<'a>(
        limiters: &mut Peekable<impl Iterator<Item = &'a Arc<Shared>>>,
        cost: &Cost,
        take: &mut impl FnMut(&Shared) -> Option<Receipt>,
    ) -> Option<Self> {
        let shared = limiters.next()?;
        let receipt = take(shared)?;
        let next = limiters.peek().is_some().then(|| Self::take_each(limiters, cost, take));
        if let Some(None) = next {
            shared.settle(receipt, 0);
            return None;
        }
        let mut slot = Self::new(shared, receipt, cost);
        if let Some(next) = next {
            slot.more.get_or_insert_default().next = next;
        }
        Some(slot)
    }

    #[inline]
    pub(crate) fn finish<E>(self, limiters: &[RateLimiter], outcome: Outcome<'_, E>) {
        // Only a queue needs to know how long attempts take.
        if self.receipt.has_waited {
            self.record(limiters, outcome.end());
        }
    }

    #[cold]
    fn record(&self, limiters: &[RateLimiter], end: End) {
        self.beside(limiters).for_each(|(shared, slot)| shared.record(slot.receipt.at, end));
    }

    #[cold]
    pub(crate) fn give_back(self, limiters: &[RateLimiter]) {
        for (shared, slot) in self.beside(limiters) {
            match slot.more.as_ref().and_then(|more| more.open.as_ref()) {
                Some(open) => settle_once(shared, open, 0),
                None => shared.settle(slot.receipt, 0),
            }
        }
    }

    /// Has the slots count from now, or says that they must be asked for again.
    #[cold]
    pub(crate) fn renew(&mut self, limiters: &[RateLimiter]) -> bool {
        let mut next = Some(self);
        distinct(limiters).all(|shared| {
            let Some(Self { receipt, more }) = next.take() else { return true };
            let is_good = match more.as_ref().and_then(|more| more.open.as_ref()) {
                Some(open) => lock(open).as_mut().is_none_or(|open| shared.renew(open)),
                None => shared.renew(receipt),
            };
            next = more.as_mut().and_then(|more| more.next.as_mut());
            is_good
        })
    }

    fn beside<'a>(
        &'a self,
        limiters: &'a [RateLimiter],
    ) -> impl Iterator<Item = (&'a Arc<Shared>, &'a Self)> {
        distinct(limiters).zip(successors(Some(self), |it| it.more.as_ref()?.next.as_ref()))
    }
}

impl More {
    #[inline(never)]
    fn of_estimate(shared: &Arc<Shared>, receipt: Receipt, cost: &Cost) -> Option<Box<Self>> {
        if shared.rules.read(|rules| rules.settings.is_per_call) {
            return None;
        }
        let open = Arc::new(Mutex::new(Some(receipt)));
        let (shared, kept) = (shared.clone(), open.clone());
        cost.on_settle(move |actual| settle_once(&shared, &open, actual));
        Some(Box::new(Self { open: Some(kept), next: None }))
    }
}

fn settle_once(shared: &Shared, open: &Mutex<Option<Receipt>>, actual: u32) {
    let receipt = lock(open).take();
    if let Some(receipt) = receipt {
        shared.settle(receipt, actual);
    }
}

/// A limiter that is named twice is asked once, or a call would wait behind itself.
pub(super) fn distinct(limiters: &[RateLimiter]) -> impl Iterator<Item = &Arc<Shared>> {
    let is_first = |&(index, it): &(usize, &RateLimiter)| {
        !limiters[..index].iter().any(|earlier| Arc::ptr_eq(&earlier.shared, &it.shared))
    };
    limiters.iter().enumerate().filter(is_first).map(|(_, it)| &it.shared)
}
