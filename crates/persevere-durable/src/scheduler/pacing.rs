//! Keeps a large backlog from falling due all at once.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::time::Time;

/// The rows of one backlog fall due this far apart.
const GAP: Duration = Duration::from_millis(10);

/// The first hundred rows of a backlog are not delayed.
const BURST: Duration = Duration::from_secs(1);

/// A backlog that would need longer starts from the beginning again, and so comes back faster.
const MAX_DELAY: Duration = Duration::from_mins(5);

/// Clocks and round trips blur the time at which a breaker admits calls again by less than this.
const SAME_TIME_MILLIS: i64 = 500;

const MAX_BACKLOGS: usize = 28_000;

/// The scheduler does not know which host a job is for. It tells backlogs apart by their waits.
#[derive(PartialEq, Eq, Hash)]
enum Backlog {
    /// Rejected until the same time, as by one open breaker.
    Until(i64),
    /// Rejected with the same wait, or with none.
    For(Duration),
    Hook,
}

/// The end of the latest time slot that each backlog has been given.
#[derive(Default)]
pub(super) struct Pacer(Mutex<HashMap<Backlog, Time>>);

impl Pacer {
    /// How much longer than `wait` a rejected job should wait.
    pub fn after_rejection(&self, now: Time, wait: Duration) -> Duration {
        // One lock for both slots, or two threads could each take the later of a pair.
        let ends = &mut *self.ends();
        let same_wait = Self::book(ends, Backlog::For(wait), now, now);
        match now + wait {
            Time::NEVER => same_wait,
            until => {
                let backlog = Backlog::Until(until.millis() / SAME_TIME_MILLIS);
                same_wait.max(Self::book(ends, backlog, until, now))
            }
        }
    }

    /// How much longer than its backoff a failed call of the hook should wait.
    pub fn after_hook_failure(&self, now: Time) -> Duration {
        Self::book(&mut self.ends(), Backlog::Hook, now, now)
    }

    fn ends(&self) -> MutexGuard<'_, HashMap<Backlog, Time>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the backlog's next free slot from `start` on.
    fn book(
        ends: &mut HashMap<Backlog, Time>,
        backlog: Backlog,
        start: Time,
        now: Time,
    ) -> Duration {
        if ends.len() >= MAX_BACKLOGS {
            ends.clear();
        } else if ends.len() == ends.capacity() {
            ends.retain(|_, end| *end > now);
            let kept = ends.len();
            ends.reserve(kept);
        }
        let end = ends.entry(backlog).or_insert(start);
        let ahead = *end - start;
        let ahead = if ahead < BURST + MAX_DELAY { ahead } else { BURST };
        *end = start + ahead + GAP;
        (ahead + GAP).saturating_sub(BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);

    /// The delays of jobs that one breaker rejects, five in each millisecond.
    fn behind_one_breaker(pacer: &Pacer, jobs: u64) -> Vec<Duration> {
        let reject = |job| {
            let elapsed = Duration::from_millis(job / 5);
            pacer.after_rejection(Time::from_millis(0) + elapsed, MINUTE - elapsed)
        };
        (0..jobs).map(reject).collect()
    }

    #[test]
    fn a_backlog_of_100_000_is_spread_evenly_over_five_minutes() {
        let delays = behind_one_breaker(&Pacer::default(), 100_000);

        assert_eq!(delays[..100], [Duration::ZERO; 100]);
        assert_eq!(delays.iter().max(), Some(&MAX_DELAY));
        let in_second = |second| delays.iter().filter(|delay| delay.as_secs() == second).count();
        assert_eq!([1, 60, 150, 299].map(in_second), [400, 400, 300, 300]);
    }

    #[test]
    fn another_breakers_jobs_do_not_wait_behind_it() {
        let pacer = Pacer::default();
        behind_one_breaker(&pacer, 100_000);

        assert_eq!(pacer.after_rejection(Time::from_millis(20_000), MINUTE), Duration::ZERO);
    }

    #[test]
    fn threads_that_are_rejected_together_get_a_slot_each() {
        let pacer = Pacer::default();
        let reject = || {
            Vec::from_iter((0..5_000).map(|_| pacer.after_rejection(Time::from_millis(0), MINUTE)))
        };
        let mut delays = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(reject)).map(|thread| thread.join().unwrap()).concat()
        });
        delays.sort();

        assert!(delays.into_iter().eq((0..20_000_u32).map(|job| GAP * job.saturating_sub(99))));
    }

    #[test]
    fn its_memory_is_bounded() {
        let pacer = Pacer::default();
        for minutes in 1..100_000 {
            pacer.after_rejection(Time::from_millis(0), MINUTE * minutes);
            assert!(pacer.ends().len() <= MAX_BACKLOGS);
        }
    }
}
