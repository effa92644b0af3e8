//! How the calls of a policy share a budget: which retries go on, which wait, and in what order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;

use super::{Ledger, RetryBudget, Shared};
use crate::base::{Counts, Span};

/// How often a waiter looks for itself, in case the one at the front is not being polled.
const BACKUP: Duration = Duration::from_secs(5);

/// Calls that fail more often than this are a crowd, even if each is over before the next begins.
const LONE_SPACING: Span = Span::of(Duration::from_millis(10));

/// A call that is quicker than this would not overlap the others of a crowd.
const LONE_LENGTH: Span = Span::of(Duration::from_millis(1));

#[derive(Default)]
pub(super) struct Queue {
    /// The newest is served first. In a queue that cannot serve all, the oldest have no time left.
    waiters: BTreeMap<u64, Waker>,
    joined: u64,
    news: News,
    /// When a call's first attempt last failed.
    last_first_failure: Option<Instant>,
    /// The quickest answer to a retry since the queue formed.
    quickest: Option<Span>,
}

/// Counts of how attempts have ended. Two readings tell what has happened in between.
#[derive(Clone, Copy, Default)]
pub(crate) struct News {
    pub(crate) answers: u64,
    pub(crate) failures: u64,
    pub(crate) failed_retries: u64,
}

/// What a call must do for the retry after a failure.
#[derive(Clone, Copy)]
pub(crate) enum Terms {
    Free,
    /// Take a retry from the budget at once, or give up.
    PayNow,
    /// Take one when the schedule's wait is over, and queue for it if need be.
    PayLater,
}

/// An attempt that the callee has not answered.
#[derive(Clone, Copy)]
pub(crate) struct Failed {
    /// The limit that it has reached, if it has timed out.
    pub(crate) timeout: Option<Span>,
    /// From the start of its call to the retry.
    pub(crate) retry_at: Span,
}

/// A retry from the budget that the callee has answered.
pub(crate) struct Answered {
    pub(crate) took: Span,
    /// The time that the attempt was allowed.
    pub(crate) limit: Span,
    /// The news when it started.
    pub(crate) seen: News,
}

/// Held by a call from its first failure to its end.
pub(crate) struct Member {
    _counted: Arc<()>,
}

/// A call's place in the queue. Dropping it leaves, and returns a retry that was not collected.
pub(crate) struct Place {
    budget: RetryBudget,
    number: Option<u64>,
}

pub(crate) enum Standing {
    Served,
    Waiting { look_again_in: Duration },
}

impl RetryBudget {
    /// Notes that the callee has answered a call, with a value or an error that is not retried.
    #[inline]
    pub(crate) fn note_answer(&self, retry: Option<Answered>) {
        // A healthy callee costs the calls of a policy no lock and no write that they share.
        if self.shared.is_settled.load(Relaxed) == 0 {
            self.with_ledger(|ledger, shared| ledger.note_answer(retry, shared));
        }
    }

    pub(crate) fn enrol(&self) -> Member {
        Member { _counted: self.shared.members.clone() }
    }

    /// Notes a failed attempt, which was a retry if its call is a `member`.
    pub(crate) fn note_failure(&self, failed: Failed, member: Option<&Member>) -> (Terms, News) {
        self.with_ledger(|ledger, shared| {
            let others = Arc::strong_count(&shared.members) - 1 - usize::from(member.is_some());
            // A first retry is paid for while that is possible, since a crowd may be on its way.
            let is_exempt = member.is_some()
                || (ledger.queue.is_spaced_out(failed)
                    && (ledger.left() == 0 || ledger.debt.is_stalled()));
            let (is_alone, queue) = (others == 0 && is_exempt, &mut ledger.queue);
            queue.news.failures += 1;
            queue.news.failed_retries += u64::from(member.is_some());
            let terms = match is_alone {
                // One caller makes no storm, so only numbers that the user has chosen limit it.
                true if shared.is_own => Terms::Free,
                // After a timeout the callee may still be working, and queued retries would bury it.
                false if failed.timeout.is_none() && ledger.reserve > 0 => Terms::PayLater,
                _ => Terms::PayNow,
            };
            (terms, queue.news)
        })
    }

    /// Takes a retry if there is one. Once a timeout has found none, the callee counts as stalled,
    /// and no timeout gets one until it answers or a window passes without one.
    pub(crate) fn take(&self, after_timeout: bool) -> Option<News> {
        self.with_ledger(|ledger, _| {
            if ledger.left() > 0 && !(after_timeout && ledger.debt.is_stalled()) {
                ledger.debt.add_retry();
                return Some(ledger.queue.news);
            }
            if after_timeout {
                ledger.debt.set_stalled_for(ledger.settings.window);
            }
            None
        })
    }

    pub(crate) fn news(&self) -> News {
        self.with_ledger(|ledger, _| ledger.queue.news)
    }

    /// Returns a retry that never reached the callee.
    pub(crate) fn give_back(&self) {
        self.with_ledger(|ledger, _| ledger.debt.pay(100));
    }

    pub(crate) fn join_queue(&self, waker: &Waker) -> Place {
        let waker = waker.clone();
        self.with_ledger(|Ledger { queue, .. }, _| {
            if queue.waiters.is_empty() {
                queue.quickest = None;
            }
            queue.joined += 1;
            queue.waiters.insert(queue.joined, waker);
            Place { budget: self.clone(), number: Some(queue.joined) }
        })
    }
}

impl Place {
    pub(crate) fn poll(&mut self, waker: &Waker) -> (Standing, News) {
        let number = self.number.expect("a place is not polled after its turn");
        // The old waker is dropped outside the lock, since that can drop another waiter.
        let mut waker = waker.clone();
        self.budget.with_ledger(|Ledger { queue, debt, settings, .. }, _| {
            let is_front = queue.front() == Some(number);
            let Some(registered) = queue.waiters.get_mut(&number) else {
                self.number = None;
                return (Standing::Served, queue.news);
            };
            std::mem::swap(registered, &mut waker);
            let look_again_in = if is_front { debt.next_retry_in(settings) } else { BACKUP };
            (Standing::Waiting { look_again_in }, queue.news)
        })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let Some(number) = self.number else { return };
        let _waker = self.budget.with_ledger(|Ledger { queue, debt, .. }, _| {
            let waker = queue.waiters.remove(&number);
            if waker.is_none() {
                debt.pay(100);
            }
            waker
        });
    }
}

impl Queue {
    pub(super) fn front(&self) -> Option<u64> {
        self.waiters.last_key_value().map(|(&number, _)| number)
    }

    /// The waiter that has come to the front since `before` was there. It must set its timer.
    pub(super) fn promoted_since(&self, before: Option<u64>) -> Option<Waker> {
        let (&number, waker) = self.waiters.last_key_value()?;
        (Some(number) < before).then(|| waker.clone())
    }

    pub(super) fn len(&self) -> usize {
        self.waiters.len()
    }

    /// Notes the failure of a first attempt, and tells if it could be one caller's after the last.
    fn is_spaced_out(&mut self, Failed { timeout, retry_at }: Failed) -> bool {
        let now = Instant::now();
        let spacing = LONE_SPACING.max(timeout.unwrap_or(Span::ZERO));
        let last = self.last_first_failure.replace(now);
        retry_at >= LONE_LENGTH && last.is_some_and(|last| Span::between(last, now) >= spacing)
    }

    /// What an answered retry gives back, in percent of a retry. While calls wait, that sets how
    /// many of them run at once, much as TCP's slow start does.
    fn refund(&mut self, Answered { took, limit, seen }: Answered) -> u32 {
        if self.waiters.is_empty() {
            return 100;
        }
        let quickest = *self.quickest.insert(self.quickest.map_or(took, |it| it.min(took)));
        if took.half() > quickest && took > limit.half().half() {
            // The retries are queueing at the callee, and would soon time out.
            0
        } else if seen.failures == self.news.failures {
            200
        } else {
            100
        }
    }
}

impl Ledger {
    /// Takes a retry for each waiter that can have one.
    pub(super) fn serve(&mut self, woken: &mut Vec<Waker>) {
        while !self.queue.waiters.is_empty() && self.left() > 0 {
            self.debt.add_retry();
            woken.extend(self.queue.waiters.pop_last().map(|(_, waker)| waker));
        }
    }

    fn note_answer(&mut self, retry: Option<Answered>, shared: &Shared) {
        self.queue.news.answers += 1;
        self.debt.set_stalled_for(Duration::ZERO);
        self.debt.pay(retry.map_or(0, |retry| self.queue.refund(retry)));
        if self.debt.is_settled() && !shared.is_own {
            self.recent.add(Counts { calls: 1, failures: 0 });
        } else {
            self.debt.pay(self.settings.percent);
        }
    }
}
