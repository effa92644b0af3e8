//! What a closed circuit remembers, for each kind of trip.

use std::collections::VecDeque;
use std::mem;

use super::{atomic_state::ENDLESS, context::Context, trip::Rule};
use crate::base::{Counts, Span, Window, saturate};

pub(super) enum FailureCounter {
    /// `streak` is valid only while the atomic state says that no success has ended it.
    Consecutive {
        limit: u32,
        streak: u32,
    },
    /// Calls are numbered only while a failure is in the window.
    InLast {
        recent: RecentFailures,
        call: u64,
    },
    InPeriod {
        recent: RecentFailures,
    },
    Rate {
        limit: Threshold,
        window: Box<Window>,
    },
    /// Calls are numbered until the window is full, and then only while a failure is in it.
    RateInLast {
        limit: Threshold,
        recent: RecentFailures,
        call: u64,
    },
}

impl FailureCounter {
    pub(super) fn new(rule: Rule) -> Self {
        match rule {
            Rule::Consecutive { failures } => Self::Consecutive { limit: failures, streak: 0 },
            Rule::InLast { failures, calls } => {
                Self::InLast { recent: RecentFailures::new(failures, calls.into()), call: 0 }
            }
            Rule::InPeriod { failures, period } => Self::InPeriod {
                recent: RecentFailures::new(failures, Span::of(period).nanos().max(1)),
            },
            Rule::Rate { percent, min_calls, period } => Self::Rate {
                limit: Threshold { percent, min_calls },
                window: Box::new(Window::new(period)),
            },
            Rule::RateInLast { percent, min_calls, calls } => Self::RateInLast {
                limit: Threshold { percent, min_calls },
                recent: RecentFailures::new(calls, calls.into()),
                call: 0,
            },
        }
    }

    /// Keeps what has been counted if `rule` is of the same kind, and else starts afresh.
    pub(super) fn set_rule(&mut self, rule: Rule, cx: &Context) {
        // This ends any batch, whose successes could open the circuit under the new rule.
        self.failures(cx);
        match (mem::replace(self, Self::new(rule)), self) {
            (Self::Consecutive { streak: old, .. }, Self::Consecutive { streak, .. }) => {
                *streak = old;
            }
            (Self::InPeriod { recent: old }, Self::InPeriod { recent }) => {
                recent.failures = old.failures;
            }
            (Self::InLast { recent: old, call: at }, Self::InLast { recent, call }) => {
                (recent.failures, *call) = (old.failures, at);
            }
            (
                Self::RateInLast { recent: old, call: at, .. },
                Self::RateInLast { recent, call, .. },
            ) => {
                // Numbered anew, or a longer window would take forgotten calls for successes.
                let forgotten = at.saturating_sub(old.window);
                recent.failures = old.failures.iter().map(|at| at - forgotten).collect();
                *call = at - forgotten;
            }
            (Self::Rate { window: old, .. }, Self::Rate { window, .. }) => {
                if let Rule::Rate { period, .. } = rule {
                    *window = old;
                    window.set_period(period, cx.clock.read());
                }
            }
            _ => cx.atomic.end_streak(),
        }
    }

    /// Whether a success would change anything here.
    pub(super) fn counts_successes(&self) -> bool {
        match self {
            Self::Consecutive { .. } | Self::InPeriod { .. } => false,
            Self::InLast { recent, .. } => !recent.failures.is_empty(),
            Self::Rate { .. } => true,
            Self::RateInLast { recent, call, .. } => !recent.is_full_of_successes(*call),
        }
    }

    /// Counts a result. If the circuit must open, gives the number of failures that did it.
    pub(super) fn record(&mut self, failed: bool, cx: &Context) -> Option<u32> {
        match self {
            Self::Consecutive { limit, streak } => {
                let before = if failed && cx.atomic.extend_streak() { *streak } else { 0 };
                *streak = before + u32::from(failed);
                (streak >= limit).then_some(*streak)
            }
            Self::InLast { recent, call } => {
                *call += 1;
                recent.record(failed, *call)
            }
            Self::InPeriod { recent } => recent.record(failed, cx.clock.read()),
            Self::Rate { limit, window } => {
                flush_and_slide(window, cx);
                window.add(Counts { calls: 1, failures: failed.into() });
                if !limit.is_reached(window.total()) {
                    // Until the window slides, successes can only lower the rate.
                    cx.atomic.start_batch(window.next_slide());
                }
                limit.trips(window.total())
            }
            Self::RateInLast { limit, recent, call } => {
                *call += cx.atomic.collect_batch() + 1;
                let failures = recent.add(failed, *call).into();
                let counts = Counts { calls: recent.window.min(*call), failures };
                if !limit.is_reached(counts) && !recent.is_full_of_successes(*call) {
                    // A success adds a call or takes the place of one, so it cannot raise the rate.
                    cx.atomic.start_batch(ENDLESS);
                }
                limit.trips(counts)
            }
        }
    }

    /// The failures that count towards the trip right now.
    pub(super) fn failures(&mut self, cx: &Context) -> u32 {
        match self {
            Self::Consecutive { streak, .. } if cx.atomic.in_streak() => *streak,
            Self::Consecutive { .. } => 0,
            Self::InLast { recent, call } => recent.count_at(*call),
            Self::InPeriod { recent } => recent.count_at(cx.clock.read()),
            Self::Rate { window, .. } => {
                flush_and_slide(window, cx);
                saturate(window.total().failures)
            }
            Self::RateInLast { recent, call, .. } => {
                *call += cx.atomic.collect_batch();
                recent.count_at(*call)
            }
        }
    }
}

/// The share of failures that opens a circuit, once there are enough calls to tell.
pub(super) struct Threshold {
    percent: u32,
    min_calls: u32,
}

impl Threshold {
    fn is_reached(&self, Counts { calls, failures }: Counts) -> bool {
        u128::from(failures) * 100 >= u128::from(calls) * u128::from(self.percent)
    }

    fn trips(&self, counts: Counts) -> Option<u32> {
        let has_enough_calls = counts.calls >= u64::from(self.min_calls);
        (has_enough_calls && self.is_reached(counts)).then(|| saturate(counts.failures))
    }
}

/// Counts the batched successes in the bucket they belong to, and only then slides.
fn flush_and_slide(window: &mut Window, cx: &Context) {
    window.add(Counts { calls: cx.atomic.collect_batch(), failures: 0 });
    window.slide_to(cx.clock.read());
}

/// The positions of the latest failures, in calls or in nanoseconds. Never more than `limit` of them.
pub(super) struct RecentFailures {
    failures: VecDeque<u64>,
    limit: u32,
    window: u64,
}

impl RecentFailures {
    fn new(limit: u32, window: u64) -> Self {
        Self { failures: VecDeque::new(), limit, window }
    }

    fn record(&mut self, failed: bool, position: u64) -> Option<u32> {
        Some(self.add(failed, position)).filter(|&count| count >= self.limit)
    }

    /// Gives the number of failures in the window that ends with this result.
    fn add(&mut self, failed: bool, position: u64) -> u32 {
        if failed {
            self.failures.push_back(position);
        }
        self.count_at(position)
    }

    fn is_full_of_successes(&self, calls: u64) -> bool {
        calls >= self.window && self.failures.is_empty()
    }

    fn count_at(&mut self, position: u64) -> u32 {
        while self
            .failures
            .front()
            .is_some_and(|&oldest| position.saturating_sub(oldest) >= self.window)
        {
            self.failures.pop_front();
        }
        saturate(self.failures.len())
    }
}
