//! One run of an exploration.

use std::{
    future::poll_fn,
    marker::PhantomData,
    pin::pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
    time::Duration,
};

use tokio::time::Instant;

use super::{
    draws::Picks,
    path::Path,
    trace::{Drawn, Trace},
};
use crate::{
    base::lock,
    schedule::Steering,
    testing::{
        AttemptRecord, Fate, Script, Timeline,
        clock::{self, TICK},
        script::{Action, Event, Log, Role, Step},
        wake_flag::WakeFlag,
        watchdog::Watchdog,
    },
};

/// What one run did, for [`Explorer::always`](super::Explorer::always).
///
/// `T` and `E` are the first script's, and `R` is the output of the future under test.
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
    /// For each of `attempts`, the error that its behaviour gave.
    errors: Vec<Option<E>>,
    /// The most attempts of any one script.
    pub(super) attempt_count: u32,
    pub(super) trace: Arc<Trace>,
    pub(super) timeline: Timeline,
    value: PhantomData<fn() -> T>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Unfinished {
    /// It started an attempt for which no behaviour was chosen.
    PastDepth,
    VirtualLimit(Duration),
    RealLimit(Duration),
}

impl<T, E, R> Run<T, E, R> {
    /// What the future gave.
    pub fn output(&self) -> &R {
        self.output.as_ref().expect("users see only finished runs")
    }

    /// The time from its first poll to its output.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// What became of each attempt of the first script, in the order of their starts.
    pub fn attempts(&self) -> &[AttemptRecord] {
        &self.attempts
    }

    /// The error that the attempt at `index` of [`attempts`](Self::attempts) gave, if it gave one.
    pub fn error_of(&self, index: usize) -> Option<&E> {
        self.errors.get(index)?.as_ref()
    }
}

/// Makes runs of the code under test.
pub(super) struct Stage<B, T, E> {
    pub(super) build: B,
    /// Has every behaviour once, and is the first of `roles`.
    pub(super) script: Script<T, E>,
    pub(super) roles: Vec<Role>,
    pub(super) virtual_limit: Duration,
    pub(super) watchdog: Watchdog,
}

impl<B, T, E: Clone> Stage<B, T, E> {
    /// An attempt past the depth of `path` ends the run.
    pub(super) async fn play<F: IntoFuture>(
        &mut self,
        behaviours: &[Vec<Step<T, E>>],
        path: &Path,
        picks: Picks,
    ) -> Run<T, E, F::Output>
    where
        B: FnMut(Script<T, E>, Timeline) -> F,
    {
        let Self { build, script, roles, virtual_limit, watchdog } = self;
        let (script, timeline, log) = (roles[0].recast(script), Timeline::new(), Log::new());
        for (index, role) in roles.iter().enumerate() {
            role.direct(index, path.behaviours(index), log.clone());
        }
        let (steering, draws) = steer(picks, log.clone());
        let flag = WakeFlag::new();
        let waker = Waker::from(Arc::clone(&flag));
        watchdog.restart();
        let began = Instant::now();
        let output = {
            let mut subject = pin!(build(script, timeline.clone()).into_future());
            let mut timer = pin!(clock::timer(began + *virtual_limit + TICK));
            poll_fn(|cx| {
                // Another explorer may have run in this task since.
                steering.resume();
                let was_woken = flag.lower(cx.waker());
                let polled = subject.as_mut().poll(&mut Context::from_waker(&waker));
                log.count_tasks();
                if polled.is_ready() {
                    log.note(Event::Output);
                } else if was_woken && !lock(&draws).is_empty() {
                    log.note_wake();
                }
                if watchdog.has_expired(cx.waker()) {
                    Poll::Ready(Err(Unfinished::RealLimit(watchdog.limit())))
                } else if log.depth() > path.depth() {
                    Poll::Ready(Err(Unfinished::PastDepth))
                } else if polled.is_pending() && timer.as_mut().poll(cx).is_ready() {
                    Poll::Ready(Err(Unfinished::VirtualLimit(*virtual_limit)))
                } else {
                    polled.map(Ok)
                }
            })
            .await
        };
        drop(steering);
        log.note(Event::Over);

        let (events, times) = log.take().into_iter().unzip();
        let draws = std::mem::take(&mut *lock(&draws));
        let trace = Trace { events, times, draws, has_unseen_task: log.has_unseen_task() };
        let (attempts, chosen) = (roles[0].attempts(), path.behaviours(0));
        let calls = trace.starts().filter(|(call, _)| call.script == 0);
        let errors = calls.zip(&attempts).map(|((call, _), attempt)| {
            match &behaviours[*chosen.get(call.number)?].last()?.action {
                Action::Fail(error) if attempt.fate == Fate::Failed => Some(error.clone()),
                _ => None,
            }
        });
        let counts = roles[1..].iter().map(|role| role.attempts().len());
        Run {
            output,
            elapsed: began.elapsed(),
            longest_silence: trace.longest_silence(),
            errors: errors.collect(),
            attempt_count: counts.fold(attempts.len(), usize::max).try_into().unwrap_or(u32::MAX),
            attempts,
            trace: Arc::new(trace),
            timeline,
            value: PhantomData,
        }
    }
}

/// Makes the thread's draws follow `picks`, and lists them.
fn steer(picks: Picks, log: Log) -> (Steering, Arc<Mutex<Vec<Drawn>>>) {
    let draws = Arc::<Mutex<Vec<Drawn>>>::default();
    let list = Arc::clone(&draws);
    let steering = Steering::new(move |options| {
        let mut draws = lock(&list);
        let value = picks.pick(draws.len(), options);
        draws.push(Drawn { options, value });
        log.note(Event::Draw);
        Some(value)
    });
    (steering, draws)
}
