//! One run of an exploration.

use std::{fmt::Debug, future::poll_fn, pin::pin, task::Poll, time::Duration};

use tokio::time::Instant;

use crate::testing::{
    AttemptRecord, Fate, Script, Timeline,
    clock::{self, TICK},
    script::{Action, Step},
    timeline::Ending,
    watchdog::Watchdog,
};

/// What one run did, for [`Explorer::always`](super::Explorer::always).
///
/// `T` and `E` are the script's, and `R` is the output of the future under test.
///
/// ```
/// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use persevere::testing::{Explorer, Fate, Script};
///
/// let explorer = Explorer::new(|script: Script<(), u16>, _| {
///     defer(move || script.call()).retry_when(|_| true, fixed(secs(1)).retries(2))
/// });
/// let report = explorer
///     .succeed_after([secs(1)], ())
///     .fail_after([secs(1)], 503)
///     .always("a success is never lost", |run| {
///         run.output().is_ok() == run.attempts().iter().any(|it| it.fate == Fate::Succeeded)
///     })
///     .explore()
///     .await;
///
/// assert!(report.unwrap().is_exhaustive());
/// # }
/// ```
#[derive(Debug)]
pub struct Run<T, E, R> {
    pub(super) output: Result<R, Unfinished>,
    pub(super) elapsed: Duration,
    pub(super) longest_silence: Duration,
    pub(super) attempts: Vec<AttemptRecord>,
    /// The index in the script of each attempt's first step.
    first_steps: Vec<usize>,
    steps: Vec<Step<T, E>>,
    timeline: Timeline,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Unfinished {
    /// It started an attempt for which no behaviour was chosen.
    PastDepth,
    VirtualLimit(Duration),
    RealLimit(Duration),
}

/// All that shows of a run's timing. It is the same whenever a deterministic run is repeated.
pub(super) type Fingerprint = (Duration, Vec<AttemptRecord>, Duration);

impl<T, E, R> Run<T, E, R> {
    /// What the future gave.
    pub fn output(&self) -> &R {
        self.output.as_ref().expect("users see only finished runs")
    }

    /// The time from its first poll to its output.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// What became of each attempt, in the order of their starts.
    pub fn attempts(&self) -> &[AttemptRecord] {
        &self.attempts
    }

    /// The error that the attempt at `index` of [`attempts`](Self::attempts) gave, if it gave one.
    pub fn error_of(&self, index: usize) -> Option<&E> {
        let fate = self.attempts.get(index)?.fate;
        match (
            fate,
            &self.steps[self.first_steps[index]..].iter().find(|it| it.ends_attempt())?.action,
        ) {
            (Fate::Failed, Action::Fail(error)) => Some(error),
            _ => None,
        }
    }

    pub(super) fn attempt_count(&self) -> u32 {
        self.attempts.len().try_into().unwrap_or(u32::MAX)
    }

    /// How many attempts of the script mattered.
    pub(super) fn consumed(&self) -> usize {
        let ended_before =
            |step: usize| self.steps[..step].iter().filter(|it| it.ends_attempt()).count();
        self.first_steps.iter().max().map_or(0, |&last| ended_before(last) + 1)
    }

    pub(super) fn fingerprint(&self) -> Fingerprint {
        (self.elapsed, self.attempts.clone(), self.timeline.waits_planned())
    }
}

impl<T: Clone + Debug, E: Clone + Debug, R> Run<T, E, R> {
    /// Runs the chain against `steps`. One more attempt than that ends the run.
    pub(super) async fn of<F: IntoFuture<Output = R>>(
        build: &mut impl FnMut(Script<T, E>, Timeline) -> F,
        mut steps: Vec<Step<T, E>>,
        virtual_limit: Duration,
        watchdog: &Watchdog,
    ) -> Self {
        let depth = steps.len();
        steps.push(Step { after: Duration::ZERO, action: Action::Hang });
        let (script, timeline) = (Script::of(&steps), Timeline::new());
        watchdog.restart();
        let began = Instant::now();
        let output = {
            let mut subject = pin!(build(script.clone(), timeline.clone()).into_future());
            let mut timer = pin!(clock::timer(began + virtual_limit + TICK));
            poll_fn(|cx| {
                let polled = subject.as_mut().poll(cx);
                if watchdog.has_expired(cx.waker()) {
                    Poll::Ready(Err(Unfinished::RealLimit(watchdog.limit())))
                } else if script.has_reached(depth) {
                    Poll::Ready(Err(Unfinished::PastDepth))
                } else if polled.is_pending() && timer.as_mut().poll(cx).is_ready() {
                    Poll::Ready(Err(Unfinished::VirtualLimit(virtual_limit)))
                } else {
                    polled.map(Ok)
                }
            })
            .await
        };
        let (attempts, first_steps) = (script.attempts(), script.first_steps());
        let times = [vec![began], script.deliveries(), vec![Instant::now()]].concat();
        let longest_silence = times.windows(2).map(|it| it[1] - it[0]).max().unwrap_or_default();
        Self {
            output,
            elapsed: began.elapsed(),
            longest_silence,
            attempts,
            first_steps,
            steps,
            timeline,
        }
    }

    /// The chain's own events if it was observed, or else what the script saw.
    pub(super) fn timeline(&self) -> Timeline {
        if !self.timeline.is_empty() {
            return self.timeline.clone();
        }
        Timeline::of_attempts(self.attempts.iter().enumerate().map(|(index, attempt)| {
            let ending = match (self.error_of(index), attempt.fate) {
                (Some(error), _) => Ending::failed(format_args!("{error:?}")),
                (None, Fate::Succeeded) => Ending::Succeeded,
                (None, _) => Ending::Dropped,
            };
            (attempt.start, attempt.end, ending)
        }))
    }

    /// Rust code for a script that repeats this run.
    pub(super) fn script(&self) -> String {
        let attempts = self.steps.split_inclusive(Step::ends_attempt).take(self.consumed().max(1));
        let calls = attempts.flatten().map(|Step { after, action }| {
            let after = duration_code(*after);
            match action {
                Action::Succeed(value) => format!("\n    .succeed_after({after}, {value:?})"),
                Action::Fail(error) => format!("\n    .fail_after({after}, {error:?})"),
                Action::Connect => format!("\n    .connect_after({after})"),
                Action::Item(item) => format!("\n    .item_after({after}, {item:?})"),
                Action::End => format!("\n    .end_after({after})"),
                Action::Hang => "\n    .hang()".to_owned(),
            }
        });
        format!("Script::new(){}", calls.collect::<String>())
    }
}

fn duration_code(time: Duration) -> String {
    match u64::try_from(time.as_millis()) {
        Ok(millis) if Duration::from_millis(millis) == time => {
            format!("Duration::from_millis({millis})")
        }
        _ => format!("Duration::new({}, {})", time.as_secs(), time.subsec_nanos()),
    }
}
