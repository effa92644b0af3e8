//! What the script is asked, and what it answers. Both are rows of little-endian doubles, which Lua
//! reads in one step.

use crate::rules::Rules;
use crate::time::{FOREVER, HORIZON, Nanos, nanos};

pub(crate) const SOURCE: &str = include_str!("decide.lua");

/// Everything that one process has to say about one key.
#[derive(Default)]
pub(crate) struct Request {
    pub(crate) wants_count: bool,
    pub(crate) pause: Nanos,
    pub(crate) corrections: Vec<Correction>,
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
    /// Zero unless it was asked for.
    pub(crate) processes: u32,
    pub(crate) paused_until: Nanos,
    pub(crate) forecast: Forecast,
    /// In the order of the asks, up to the first that is queued.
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

impl Request {
    pub(crate) fn encode(&self, rules: &Rules, process: u64) -> Vec<u8> {
        let head = [
            rules.quota.calls.into(),
            nanos(rules.quota.period) as f64,
            rules.interval as f64,
            rules.quota.burst.into(),
            HORIZON as f64,
            process as f64,
            self.wants_count.into(),
            self.pause as f64,
            self.corrections.len() as f64,
        ];
        let corrections = self.corrections.iter().flat_map(|it| {
            let Entry([born, at, paid_for]) = it.entry;
            [born, at, paid_for, it.charged.into(), it.actual.into()]
        });
        let asks = self
            .asks
            .iter()
            .flat_map(|it| [it.cost.into(), it.patience as f64, it.is_estimate.into()]);
        head.into_iter().chain(corrections).chain(asks).flat_map(f64::to_le_bytes).collect()
    }
}

impl Reply {
    /// Times are counted from `now`, when the reply has come, so nothing starts before its slot.
    pub(crate) fn decode(bytes: &[u8], now: Nanos) -> Option<Self> {
        let numbers = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes));
        let (&[born, processes, paused, empty, room, cost, room_for_cost, has_estimates], rest) =
            numbers.split_first_chunk()?;
        let time = |from_now: f64| (from_now as Nanos).saturating_add(now).clamp(-FOREVER, FOREVER);
        let answer = |&[kind, slot, at, paid_for]: &[f64; 4]| match kind as u8 {
            0 => (Answer::Granted(Entry([born, at, paid_for])), time(slot)),
            1 => (Answer::Refused, time(slot)),
            _ => (Answer::Queued, time(slot)),
        };
        Some(Self {
            processes: processes as u32,
            paused_until: if paused > 0.0 { time(paused) } else { 0 },
            forecast: Forecast {
                empty_at: time(empty),
                room: [(0, time(room)), (cost as u32, time(room_for_cost))],
                is_certain: has_estimates == 0.0,
            },
            answers: rest.as_chunks().0.iter().map(answer).collect(),
        })
    }
}
