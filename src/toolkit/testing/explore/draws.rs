//! Tries one sequence of behaviours with the random waits that it may meet.

use std::{collections::HashMap, sync::Arc};

use super::{
    proof,
    trace::{Drawn, Trace},
};
use crate::schedule::{Options, nth};

/// A run with this many events costs the effort of two short ones.
const EVENTS_PER_EFFORT: usize = 64;

/// What the draws of a run are to give.
#[derive(Clone)]
pub(super) enum Picks {
    /// These, and after them the lowest.
    Exactly(Vec<u128>),
    Highest,
    Random(u64),
}

impl Picks {
    pub(super) fn pick(&self, index: usize, options: Options) -> u128 {
        match self {
            Self::Exactly(values) => values.get(index).copied().unwrap_or(options.low),
            Self::Highest => options.high,
            Self::Random(seed) => options.at(nth(*seed, index as u64) as f64 / u64::MAX as f64),
        }
    }
}

pub(super) trait Runner {
    /// Makes one run and checks its properties. `None` if there is no point in another.
    async fn run(&mut self, picks: Picks) -> Option<Arc<Trace>>;
}

/// Why the runs that were made do not speak for all the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Doubt {
    OwnProperty,
    OwnDraw,
    UnseenTask,
    Irregular,
}

/// The runs of one sequence. Its methods give `None` once the effort is spent.
pub(super) struct Draws<'r, R> {
    runner: &'r mut R,
    effort: usize,
    traces: Vec<Arc<Trace>>,
    by_values: HashMap<Vec<u128>, Arc<Trace>>,
}

impl<'r, R: Runner> Draws<'r, R> {
    /// Goes on from the run whose draws were all the `lowest`, for about `effort` more runs.
    pub(super) fn new(runner: &'r mut R, lowest: Arc<Trace>, effort: usize) -> Self {
        let mut draws = Self { runner, effort, traces: Vec::new(), by_values: HashMap::new() };
        draws.remember(lowest);
        draws
    }

    /// Runs the extremes, then what else a proof takes, and last some `seeds` at random.
    ///
    /// An `own_property` may look at any time, so only a run of every value settles it.
    pub(super) async fn settle(
        mut self,
        own_property: bool,
        seeds: impl ExactSizeIterator<Item = u64>,
    ) -> Result<(), Doubt> {
        self.run(Picks::Highest).await.ok_or(Doubt::Irregular)?;
        let has_extremes = self.walk(|draw| draw.options.high).await.is_some();
        let own_draw = self.traces.iter().flat_map(|it| &it.draws).any(|it| !it.options.are_millis);
        let is_regular = has_extremes && !own_draw && proof::cover(&mut self).await.is_some();
        let doubt = match (own_draw, own_property) {
            (true, _) => Some(Doubt::OwnDraw),
            (_, true) => Some(Doubt::OwnProperty),
            _ if self.traces.iter().any(|it| it.has_unseen_task) => Some(Doubt::UnseenTask),
            _ => (!is_regular).then_some(Doubt::Irregular),
        };
        if self.combinations() <= if doubt.is_some() { self.effort } else { seeds.len() }
            && self.walk(|draw| draw.value + 1).await.is_some()
        {
            return Ok(());
        }

        // These find faults where there is no proof, and otherwise test what the proof assumes.
        let (proved, mut doubt) = (self.traces.len(), doubt);
        self.effort = seeds.len();
        for seed in seeds {
            let Some(sample) = self.run(Picks::Random(seed)).await else { break };
            if doubt.is_none() && !lies_between(&sample, &self.traces[..proved]) {
                doubt = Some(Doubt::Irregular);
            }
        }
        doubt.map_or(Ok(()), Err)
    }

    /// The run whose first draws give `values`, and whose others are the lowest.
    pub(super) async fn at(&mut self, values: Vec<u128>) -> Option<Arc<Trace>> {
        if let Some(known) = self.by_values.get(&values) {
            return Some(Arc::clone(known));
        }
        let trace = self.run(Picks::Exactly(values.clone())).await?;
        self.by_values.insert(values, Arc::clone(&trace));
        Some(trace)
    }

    /// Counts work that made no run.
    pub(super) fn spend(&mut self, effort: usize) -> Option<()> {
        let had_some = self.effort > 0;
        self.effort = self.effort.saturating_sub(effort);
        had_some.then_some(())
    }

    async fn run(&mut self, picks: Picks) -> Option<Arc<Trace>> {
        self.spend(1)?;
        let trace = self.runner.run(picks).await?;
        self.spend(trace.events.len() / EVENTS_PER_EFFORT);
        self.remember(Arc::clone(&trace));
        Some(trace)
    }

    fn remember(&mut self, trace: Arc<Trace>) {
        let needed = trace.draws.iter().rposition(|draw| draw.value != draw.options.low);
        let values = trace.values();
        for count in (needed.map_or(0, |last| last + 1)..=values.len()).take(proof::MOST_WAITS + 1)
        {
            self.by_values.insert(values[..count].to_vec(), Arc::clone(&trace));
        }
        self.traces.push(trace);
    }

    /// Counts through the draws like an odometer, on which `next` follows a value.
    async fn walk(&mut self, next: fn(&Drawn) -> u128) -> Option<()> {
        let mut values = Vec::new();
        loop {
            let trace = self.at(values).await?;
            let Some(last) = trace.draws.iter().rposition(|it| it.value < it.options.high) else {
                return Some(());
            };
            values = trace.values();
            values.truncate(last);
            values.push(next(&trace.draws[last]));
            // Code that does not repeat could lead round in a circle of known runs.
            if self.by_values.contains_key(&values) {
                self.spend(1)?;
            }
        }
    }

    /// About how many runs it takes to try every value.
    fn combinations(&self) -> usize {
        let count = |draw: &Drawn| {
            usize::try_from(draw.options.high - draw.options.low + 1).unwrap_or(usize::MAX)
        };
        let of_run = |run: &Arc<Trace>| run.draws.iter().map(count).fold(1, usize::saturating_mul);
        self.traces.iter().map(of_run).max().unwrap_or(1)
    }
}

/// Whether `known` runs have the events of `sample`, each of them both as early and as late.
fn lies_between(sample: &Trace, known: &[Arc<Trace>]) -> bool {
    let alike = Vec::from_iter(known.iter().filter(|it| it.events == sample.events));
    sample.times.iter().enumerate().all(|(event, time)| {
        alike.iter().any(|it| it.times[event] <= *time)
            && alike.iter().any(|it| it.times[event] >= *time)
    })
}
