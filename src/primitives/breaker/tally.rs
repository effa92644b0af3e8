//! What a closed circuit remembers, for each kind of trip.

use std::collections::VecDeque;

use super::{gate::Gate, trip::Rule};
use crate::base::{Counts, Span, Stopwatch, Window, saturate};

pub(super) enum Tally {
    /// `streak` holds only while the gate says that no success has ended it.
    Consecutive {
        limit: u32,
        streak: u32,
    },
    /// Calls are numbered only while a failure is in the window.
    InLast {
        recent: Recent,
        call: u64,
    },
    InPeriod {
        recent: Recent,
    },
    Rate {
        percent: u32,
        min_calls: u32,
        window: Box<Window>,
    },
}

impl Tally {
    pub(super) fn new(rule: Rule) -> Self {
        match rule {
            Rule::Consecutive { failures } => Self::Consecutive { limit: failures, streak: 0 },
            Rule::InLast { failures, calls } => {
                Self::InLast { recent: Recent::new(failures, calls.into()), call: 0 }
            }
            Rule::InPeriod { failures, period } => {
                Self::InPeriod { recent: Recent::new(failures, Span::of(period).nanos().max(1)) }
            }
            Rule::Rate { percent, min_calls, period } => {
                Self::Rate { percent, min_calls, window: Box::new(Window::new(period)) }
            }
        }
    }

    /// Whether a success would change anything here.
    pub(super) fn counts_successes(&self) -> bool {
        match self {
            Self::Consecutive { .. } | Self::InPeriod { .. } => false,
            Self::InLast { recent, .. } => !recent.failures.is_empty(),
            Self::Rate { .. } => true,
        }
    }

    /// Counts a result. If the circuit must open, gives the number of failures that did it.
    pub(super) fn record(&mut self, failed: bool, gate: &Gate, clock: &Stopwatch) -> Option<u32> {
        match self {
            Self::Consecutive { limit, streak } => {
                *streak = if !failed {
                    0
                } else if gate.extend_streak() {
                    *streak + 1
                } else {
                    1
                };
                (streak >= limit).then_some(*streak)
            }
            Self::InLast { recent, call } => {
                *call += 1;
                recent.record(failed, *call)
            }
            Self::InPeriod { recent } => recent.record(failed, clock.read()),
            Self::Rate { percent, min_calls, window } => {
                catch_up(window, gate, clock);
                window.add(Counts { calls: 1, setbacks: failed.into() });
                let Counts { calls, setbacks: failures } = window.total();
                let too_many =
                    u128::from(failures) * 100 >= u128::from(calls) * u128::from(*percent);
                if !too_many {
                    // Until the window slides, successes can only lower the rate.
                    gate.start_batch(window.still_until());
                }
                (too_many && calls >= u64::from(*min_calls)).then(|| saturate(failures))
            }
        }
    }

    /// The failures that count towards the trip right now.
    pub(super) fn failures(&mut self, gate: &Gate, clock: &Stopwatch) -> u32 {
        match self {
            Self::Consecutive { streak, .. } if gate.in_streak() => *streak,
            Self::Consecutive { .. } => 0,
            Self::InLast { recent, call } => recent.count_at(*call),
            Self::InPeriod { recent } => recent.count_at(clock.read()),
            Self::Rate { window, .. } => {
                catch_up(window, gate, clock);
                saturate(window.total().setbacks)
            }
        }
    }
}

/// Counts the batched successes in the bucket they belong to, and only then slides.
fn catch_up(window: &mut Window, gate: &Gate, clock: &Stopwatch) {
    window.add(Counts { calls: gate.collect_batch(), setbacks: 0 });
    window.slide_to(clock.read());
}

/// The positions of the latest failures, in calls or in nanoseconds. Never more than `limit` of them.
pub(super) struct Recent {
    failures: VecDeque<u64>,
    limit: u32,
    reach: u64,
}

impl Recent {
    fn new(limit: u32, reach: u64) -> Self {
        Self { failures: VecDeque::new(), limit, reach }
    }

    fn record(&mut self, failed: bool, position: u64) -> Option<u32> {
        if failed {
            self.failures.push_back(position);
        }
        Some(self.count_at(position)).filter(|&count| count >= self.limit)
    }

    fn count_at(&mut self, position: u64) -> u32 {
        while self
            .failures
            .front()
            .is_some_and(|&oldest| position.saturating_sub(oldest) >= self.reach)
        {
            self.failures.pop_front();
        }
        saturate(self.failures.len())
    }
}
