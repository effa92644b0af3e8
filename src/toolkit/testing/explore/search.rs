//! Walks the tree of behaviours, depth first, holding only the current path.

use std::{fmt::Debug, panic::Location, time::Duration};

use super::{
    Counterexample, ExploreError, Plan, Report, Run,
    property::Property,
    run::{Fingerprint, Unfinished},
};
use crate::testing::{
    AttemptRecord, Script, Timeline, clock,
    script::{Action, Step},
    watchdog::Watchdog,
};

/// How often the busiest run is repeated. Jitter with only two values escapes once in 2³².
const REPEATS: u32 = 32;

pub(super) async fn search<T: Clone + Debug, E: Clone + Debug, F: IntoFuture>(
    mut build: impl FnMut(Script<T, E>, Timeline) -> F,
    plan: Plan<'_, T, E, F::Output>,
    caller: &'static Location<'static>,
) -> Result<Report, ExploreError> {
    if let Some(misuse) = plan.misuse() {
        panic!("the explorer at {caller} cannot run: {misuse}");
    }
    plan.check_size()?;
    let (virtual_limit, watchdog) =
        (plan.virtual_limit(), Watchdog::start(plan.real_limit, caller));

    let mut report = Report::new(plan.depth);
    let mut shortest: Option<Counterexample> = None;
    let mut busiest: Option<(Path, Fingerprint)> = None;
    let mut previous_attempts = Vec::new();
    let mut path = Path { choices: vec![0; plan.depth as usize], changed: 0 };
    loop {
        let run = Run::of(&mut build, path.steps(&plan.behaviours), virtual_limit, &watchdog).await;
        report.count(&run);
        let shared = path.changed + 1;
        report.is_sample |=
            report.runs > 1 && !start_alike(&previous_attempts, &run.attempts, shared);
        let fingerprint = run.fingerprint();
        if busiest.as_ref().is_none_or(|(_, best)| activity(&fingerprint) > activity(best)) {
            busiest = Some((path.clone(), fingerprint));
        }

        if shortest.as_ref().is_none_or(|known| run.attempt_count() < known.attempts)
            && let Some((property, finding)) = plan.broken_by(&run)
        {
            shortest = Some(Counterexample::new(property, finding, &run));
            // From here on, only a run with fewer attempts is of interest.
            path.choices.truncate(run.consumed().saturating_sub(1));
        }
        let is_stuck = matches!(run.output, Err(Unfinished::RealLimit(_)));
        if is_stuck || !path.advance(run.consumed(), plan.behaviours.len()) {
            break;
        }
        previous_attempts = run.attempts;
    }
    if let Some(counterexample) = shortest {
        return Err(ExploreError::Violated(counterexample));
    }

    if let Some((path, first)) = busiest {
        for _ in 0..REPEATS {
            let steps = path.steps(&plan.behaviours);
            let again = Run::of(&mut build, steps, virtual_limit, &watchdog).await;
            if let Some((property, finding)) = plan.broken_by(&again) {
                return Err(ExploreError::Violated(Counterexample::new(property, finding, &again)));
            }
            report.note_extremes(&again);
            report.is_sample |= again.fingerprint() != first;
        }
    }
    Ok(report)
}

/// An attempt's start depends only on the behaviours before it, unless something is random.
fn start_alike(one: &[AttemptRecord], other: &[AttemptRecord], attempts: usize) -> bool {
    let start = |attempt: &AttemptRecord| attempt.start;
    one.iter().take(attempts).map(start).eq(other.iter().take(attempts).map(start))
}

/// The run with the most attempts and waits has had the most chances to draw a random number.
fn activity((elapsed, attempts, waits): &Fingerprint) -> (usize, Duration, Duration) {
    (attempts.len(), *waits, *elapsed)
}

/// The behaviour chosen for each attempt.
#[derive(Clone)]
struct Path {
    choices: Vec<usize>,
    /// The first choice that differs from the path before.
    changed: usize,
}

impl Path {
    fn steps<T: Clone, E: Clone>(&self, behaviours: &[Vec<Step<T, E>>]) -> Vec<Step<T, E>> {
        self.choices.iter().flat_map(|&choice| behaviours[choice].iter().cloned()).collect()
    }

    /// Moves to the next path, changing only the first `consumed` choices. False if that was the last.
    fn advance(&mut self, consumed: usize, behaviours: usize) -> bool {
        let mattered = &self.choices[..consumed.min(self.choices.len())];
        let Some(changed) = mattered.iter().rposition(|choice| choice + 1 < behaviours) else {
            return false;
        };
        self.changed = changed;
        self.choices[changed] += 1;
        self.choices[changed + 1..].fill(0);
        true
    }
}

impl<T, E: Debug, R> Plan<'_, T, E, R> {
    fn misuse(&self) -> Option<String> {
        if self.behaviours.is_empty() {
            return Some(
                "it has no behaviours; add `succeed_after`, `fail_after` or `hang`".into(),
            );
        }
        let cannot_fail = self.properties.iter().find(|property| {
            let Property::NeverRetries(error, equal) = property else { return false };
            !self
                .behaviours
                .iter()
                .flatten()
                .any(|step| matches!(&step.action, Action::Fail(it) if equal(it, error)))
        });
        match cannot_fail {
            Some(it) => Some(format!("\"{it}\" cannot fail, as no `fail_after` gives that error")),
            None => clock::misuse(true).map(str::to_owned),
        }
    }

    fn check_size(&self) -> Result<(), ExploreError> {
        let Self { depth, max_runs, .. } = *self;
        let behaviours = u32::try_from(self.behaviours.len()).unwrap_or(u32::MAX);
        match behaviours.checked_pow(depth) {
            Some(size) if size <= max_runs => Ok(()),
            _ => Err(ExploreError::TooLarge { behaviours, depth, max_runs }),
        }
    }

    fn virtual_limit(&self) -> Duration {
        let named = self.properties.iter().filter_map(|property| match property {
            Property::NeverLongerThan(limit) | Property::NeverSilentFor(limit) => Some(*limit),
            _ => None,
        });
        clock::virtual_limit(self.virtual_limit, named.max().unwrap_or_default())
    }

    /// The first property that `run` breaks, and how.
    fn broken_by(&self, run: &Run<T, E, R>) -> Option<(String, String)> {
        let mut stated = self.properties.iter();
        stated.find_map(|it| it.broken_by(run).map(|how| (it.to_string(), how))).or_else(|| {
            let limit = match run.output.as_ref().err()? {
                Unfinished::PastDepth => return None,
                Unfinished::VirtualLimit(limit) => format!("virtual-time limit of {limit:?}"),
                Unfinished::RealLimit(limit) => format!("real-time limit of {limit:?}"),
            };
            Some(("every run finishes".to_owned(), format!("it passed the {limit}")))
        })
    }
}
