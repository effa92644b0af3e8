//! What the script is asked, and what it answers. Both are rows of little-endian doubles, which Lua
//! reads in one step.

use crate::keys::Key;
use crate::rules::Rules;
use crate::time::{FOREVER, HORIZON, Nanos, nanos};

pub(crate) const SOURCE: &str = include_str!("decide.lua");

/// One run of the script.
pub(crate) struct Batch {
    pub(crate) wants_count: bool,
    pub(crate) requests: Vec<(Key, Request)>,
}

pub(crate) struct Replies {
    /// Zero unless it was asked for.
    pub(crate) processes: u32,
    /// In the order of the requests.
    pub(crate) by_key: Vec<Reply>,
}

/// Everything that one process has to say about one key.
#[derive(Default)]
pub(crate) struct Request {
    pub(crate) pause: Nanos,
    pub(crate) corrections: Vec<Correction>,
    /// Charges, with their costs, that are to count from now.
    pub(crate) renewals: Vec<(Entry, u32)>,
    pub(crate) asks: Vec<Ask>,
}

pub(crate) struct Ask {
    /// Stays in this process, to find the caller again.
    pub(crate) id: u64,
    pub(crate) cost: u32,
    pub(crate) patience: Nanos,
    pub(crate) is_estimate: bool,
}

pub(crate) struct Correction {
    pub(crate) entry: Entry,
    pub(crate) charged: u32,
    pub(crate) actual: u32,
}

/// How the script finds a charge again: the state's birth, the charge's time, and the time that pays for it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Entry([f64; 3]);

pub(crate) struct Reply {
    pub(crate) paused_until: Nanos,
    pub(crate) forecast: Forecast,
    /// In the order of the renewals and then the asks, up to the first that is queued.
    pub(crate) answers: Vec<(Answer, Nanos)>,
}

pub(crate) enum Answer {
    Granted(Entry),
    Refused,
    /// The process has a ticket, which keeps its turn until it asks again.
    Queued,
}

/// The earliest that the key can admit anything. Other processes only make that later, unless they
/// settle an estimate.
#[derive(Clone, Copy, Default)]
pub(crate) struct Forecast {
    /// The bucket gains one slot in each interval from then on.
    pub(crate) empty_at: Nanos,
    /// When the period has room for a cost of 1, and for the cost that was last asked.
    pub(crate) room: [(u32, Nanos); 2],
    pub(crate) is_certain: bool,
}

impl Batch {
    pub(crate) fn encode(&self, rules: &Rules, process: u64) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(56 + 56 * self.requests.len());
        let mut write = |row: &[f64]| row.iter().for_each(|it| bytes.extend(it.to_le_bytes()));
        write(&[
            rules.quota.calls.into(),
            nanos(rules.quota.period) as f64,
            rules.interval as f64,
            rules.quota.burst.into(),
            HORIZON as f64,
            process as f64,
            self.wants_count.into(),
        ]);
        for (_, Request { pause, corrections, renewals, asks }) in &self.requests {
            write(&[
                *pause as f64,
                corrections.len() as f64,
                renewals.len() as f64,
                asks.len() as f64,
            ]);
            for &Correction { entry: Entry([born, at, paid_for]), charged, actual } in corrections {
                write(&[born, at, paid_for, charged.into(), actual.into()]);
            }
            for &(Entry([born, at, paid_for]), cost) in renewals {
                write(&[born, at, paid_for, cost.into()]);
            }
            for ask in asks {
                write(&[ask.cost.into(), ask.patience as f64, ask.is_estimate.into()]);
            }
        }
        bytes
    }

    /// Times are counted from `now`, when the reply has come, so nothing starts before its slot.
    pub(crate) fn decode(&self, bytes: &[u8], now: Nanos) -> Option<Replies> {
        let numbers = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes));
        let (&processes, mut rest) = numbers.split_first()?;
        let by_key = self.requests.iter().map(|_| Reply::take(&mut rest, now));
        Some(Replies { processes: processes as u32, by_key: by_key.collect::<Option<_>>()? })
    }
}

impl Reply {
    fn take(numbers: &mut &[f64], now: Nanos) -> Option<Self> {
        let (&[born, count, paused, empty, room, cost, room_for_cost, has_estimates], rest) =
            numbers.split_first_chunk()?;
        *numbers = rest;
        let answers = numbers.split_off(..(count as usize).checked_mul(4)?)?;
        let time = |from_now: f64| (from_now as Nanos).saturating_add(now).clamp(-FOREVER, FOREVER);
        let answer = |&[kind, slot, at, paid_for]: &[f64; 4]| match kind as u8 {
            0 => (Answer::Granted(Entry([born, at, paid_for])), time(slot)),
            1 => (Answer::Refused, time(slot)),
            _ => (Answer::Queued, time(slot)),
        };
        Some(Self {
            paused_until: if paused > 0.0 { time(paused) } else { 0 },
            forecast: Forecast {
                empty_at: time(empty),
                room: [(0, time(room)), (cost as u32, time(room_for_cost))],
                is_certain: has_estimates == 0.0,
            },
            answers: answers.as_chunks().0.iter().map(answer).collect(),
        })
    }
}
