//! Walks the tree of behaviours, depth first, holding only the current path.

use std::{fmt::Debug, mem, panic::Location, sync::Arc, time::Duration};

use super::{
    Counterexample, ExploreError, Report, Run,
    draws::{Doubt, Draws, Picks, Runner},
    path::Path,
    plan::Plan,
    run::{Stage, Unfinished},
    trace::Trace,
};
use crate::{
    schedule::nth,
    testing::{
        AttemptRecord, Script, Timeline,
        script::{Call, Role},
        watchdog::Watchdog,
    },
};

/// How often the busiest run is repeated. Randomness with only two values escapes once in 2³².
const REPEATS: u32 = 32;
/// The runs that the jitter of one path may take, while a proof is still possible and after that.
const EFFORT: usize = 4096;
const EFFORT_WITHOUT_PROOF: usize = 512;
/// The nth path with jitter gets an nth of these random runs, so that a small search has many too.
const SAMPLES: usize = 512;
const FEWEST_SAMPLES: usize = 4;

pub(super) async fn search<T: Clone + Debug, E: Clone + Debug, F: IntoFuture>(
    build: impl FnMut(Script<T, E>, Timeline) -> F,
    mut plan: Plan<'_, T, E, F::Output>,
    caller: &'static Location<'static>,
) -> Result<Report, ExploreError> {
    if let Some(misuse) = plan.misuse() {
        panic!("the explorer at {caller} cannot run: {misuse}");
    }
    plan.check_size()?;
    let script = Script::of(&plan.behaviours);
    let mut roles = mem::take(&mut plan.others);
    roles.insert(0, Role::new("script".to_owned(), &script));
    let watchdog = Watchdog::start(plan.real_limit, caller);
    let mut search = Search {
        stage: Stage { build, script, roles, virtual_limit: plan.virtual_limit(), watchdog },
        path: Path::new(plan.depth as usize),
        report: Report::new(plan.depth),
        impossible: Report::new(plan.depth),
        shortest: None,
        next: Next::GoOn,
        busiest: None,
        paths_with_jitter: 0,
        plan,
    };
    search.walk().await;
    match search.shortest.take() {
        Some(counterexample) => Err(ExploreError::Violated(counterexample)),
        None => search.confirm().await,
    }
}

struct Search<'a, B, T, E, R> {
    stage: Stage<B, T, E>,
    plan: Plan<'a, T, E, R>,
    path: Path,
    report: Report,
    /// The figures of the runs that a proof needed, and that chance cannot make.
    impossible: Report,
    shortest: Option<Counterexample>,
    next: Next,
    busiest: Option<(Path, Picks, Fingerprint)>,
    paths_with_jitter: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Next {
    GoOn,
    /// A run broke a property, so only shorter ones are of interest.
    Shorten {
        depth: usize,
    },
    Stop,
}

impl<B, F, T, E> Search<'_, B, T, E, F::Output>
where
    B: FnMut(Script<T, E>, Timeline) -> F,
    F: IntoFuture,
    E: Clone + Debug,
{
    async fn walk(&mut self) {
        let mut previous: Option<(Arc<Trace>, Call)> = None;
        loop {
            let lowest = self.run(Picks::Exactly(Vec::new())).await;
            if let Some(lowest) = &lowest {
                if let Some((previous, fork)) = &previous {
                    self.report.is_sample |= !start_alike(previous, lowest, *fork);
                }
                if !lowest.draws.is_empty() {
                    self.try_jitter(Arc::clone(lowest)).await;
                }
            }
            match mem::replace(&mut self.next, Next::GoOn) {
                Next::Stop | Next::Shorten { depth: 0 } => return,
                // The same path again, since other waits may break a property sooner.
                Next::Shorten { depth } => self.path.limit_depth(depth),
                Next::GoOn => match self.path.advance(&self.stage.roles) {
                    Some(fork) => previous = lowest.map(|lowest| (lowest, fork)),
                    None => return,
                },
            }
        }
    }

    async fn try_jitter(&mut self, lowest: Arc<Trace>) {
        let may_prove = self.report.doubt.is_none() && self.shortest.is_none();
        let effort = if may_prove { EFFORT } else { EFFORT_WITHOUT_PROOF };
        let runs_left = self.plan.max_runs.saturating_sub(self.report.runs) as usize;
        self.paths_with_jitter += 1;
        let path = self.paths_with_jitter;
        let samples = (SAMPLES / path).max(FEWEST_SAMPLES).min(runs_left);
        let seeds = (0..samples).map(move |sample| nth(path as u64, sample as u64));
        let own_property = self.plan.has_own_property();
        let draws = Draws::new(self, lowest, effort.min(runs_left).max(1));
        let doubt = draws.settle(own_property, seeds).await.err();
        self.report.doubt = self.report.doubt.or(doubt);
    }

    /// Repeats the busiest run, to see whether the code does the same each time.
    async fn confirm(mut self) -> Result<Report, ExploreError> {
        if !self.report.covers(&self.impossible) {
            self.report.doubt.get_or_insert(Doubt::Irregular);
        }
        let Some((path, picks, first)) = self.busiest else { return Ok(self.report) };
        for _ in 0..REPEATS {
            let again = self.stage.play(&self.plan.behaviours, &path, picks.clone()).await;
            self.report.is_sample |= Fingerprint::of(&again, &self.stage.roles) != first;
            if !again.trace.is_possible() {
                continue;
            }
            if let Some(broken) = self.plan.broken_by(&again) {
                let found = Counterexample::new(broken, &again, &self.stage.roles, &path);
                return Err(ExploreError::Violated(found));
            }
            self.report.note_extremes(&again);
        }
        Ok(self.report)
    }

    fn judge(&mut self, run: &Run<T, E, F::Output>) {
        let is_stuck = matches!(run.output, Err(Unfinished::RealLimit(_)));
        if !run.trace.is_possible() && !is_stuck {
            self.impossible.count(run);
            if self.plan.broken_by(run).is_some() {
                self.report.doubt.get_or_insert(Doubt::Irregular);
            }
            return;
        }
        self.report.count(run);
        let fingerprint = Fingerprint::of(run, &self.stage.roles);
        if self.busiest.as_ref().is_none_or(|(.., best)| fingerprint.activity() > best.activity()) {
            let picks = Picks::Exactly(run.trace.values());
            self.busiest = Some((self.path.clone(), picks, fingerprint));
        }

        let attempts = run.trace.starts().count();
        if self.shortest.as_ref().is_none_or(|known| attempts < known.attempts)
            && let Some(broken) = self.plan.broken_by(run)
        {
            self.shortest = Some(Counterexample::new(broken, run, &self.stage.roles, &self.path));
            let calls = run.trace.starts().map(|(call, _)| call.number + 1);
            self.next = Next::Shorten { depth: calls.fold(attempts, usize::max).saturating_sub(1) };
        }
        if is_stuck {
            self.next = Next::Stop;
        }
    }
}

impl<B, F, T, E> Runner for Search<'_, B, T, E, F::Output>
where
    B: FnMut(Script<T, E>, Timeline) -> F,
    F: IntoFuture,
    E: Clone + Debug,
{
    async fn run(&mut self, picks: Picks) -> Option<Arc<Trace>> {
        if self.next != Next::GoOn {
            return None;
        }
        let run = self.stage.play(&self.plan.behaviours, &self.path, picks).await;
        self.path.extend(run.trace.starts().map(|(call, _)| call));
        self.judge(&run);
        (self.next == Next::GoOn).then_some(run.trace)
    }
}

/// An attempt's start depends only on the behaviours before it, unless something is random.
fn start_alike(one: &Trace, other: &Trace, fork: Call) -> bool {
    let shared = one.starts().position(|(call, _)| call == fork).map_or(usize::MAX, |at| at + 1);
    one.starts().take(shared).eq(other.starts().take(shared))
}

/// All that shows of a run's timing. It is the same whenever a deterministic run is repeated.
#[derive(PartialEq)]
struct Fingerprint {
    attempts: Vec<AttemptRecord>,
    waits_planned: Duration,
    elapsed: Duration,
    draws: usize,
}

impl Fingerprint {
    fn of<T, E, R>(run: &Run<T, E, R>, roles: &[Role]) -> Self {
        Self {
            attempts: roles.iter().flat_map(Role::attempts).collect(),
            waits_planned: run.timeline.waits_planned(),
            elapsed: run.elapsed,
            draws: run.trace.draws.len(),
        }
    }

    /// The run with the most attempts and waits has had the most chances to be random.
    fn activity(&self) -> (usize, Duration, Duration) {
        (self.attempts.len(), self.waits_planned, self.elapsed)
    }
}
