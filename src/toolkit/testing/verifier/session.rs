//! Takes a subject through its steps.

use std::{
    collections::VecDeque,
    fmt::Debug,
    future::poll_fn,
    panic::Location,
    pin::pin,
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::Instant;

use super::{
    history::History,
    step::{Action, Step},
    subject::{Event, Source, Subject},
};
use crate::testing::{
    clock::{self, DEFAULT_REAL_LIMIT, TICK},
    watchdog::{Watchdog, print_uncaptured},
};

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Settings {
    pub(super) virtual_limit: Option<Duration>,
    pub(super) real_limit: Option<Duration>,
    pub(super) real_time: bool,
}

/// The error is the report.
pub(super) async fn run<S, T: Debug, E: Debug>(
    source: Source<S, T, E>,
    steps: Vec<Step<'_, T, E>>,
    settings: Settings,
    caller: &'static Location<'static>,
) -> Result<(), String> {
    if let Some(misuse) = misuse(&steps, settings.real_time) {
        return Err(format!("the verifier at {caller} cannot run: {misuse}"));
    }
    let named = steps.iter().map(|step| step.action.named_time());
    let named = named.fold(Duration::ZERO, Duration::saturating_add);
    let (virtual_limit, real_limit) = if settings.real_time {
        (None, DEFAULT_REAL_LIMIT.saturating_add(named))
    } else {
        (settings.virtual_limit, DEFAULT_REAL_LIMIT)
    };

    let source = pin!(Some(source));
    let count = steps.len();
    let mut session = Session {
        subject: Subject::new(source),
        real_time: settings.real_time,
        virtual_limit: clock::virtual_limit(virtual_limit, named),
        watchdog: Watchdog::start(settings.real_limit.unwrap_or(real_limit), caller),
        waiting: VecDeque::new(),
        max_waiting: count + 1,
        ended_at: None,
        met_at: Duration::ZERO,
        polls: 0,
        history: History::default(),
        origin: Instant::now(),
    };
    for (number, Step { mut action, written_at }) in (1..).zip(steps) {
        if let Err(what) = session.run_step(&mut action).await {
            let step = format!("step {number} of {count} failed: {action}");
            return Err(session.report(&step, written_at, &what));
        }
        session.history.record(session.now(), &format!("passed {action}"));
    }
    match session.waiting.front() {
        Some((at, event)) if *at < session.now() => {
            let what = format!("got {} at {at:?}", describe(event.as_ref()));
            Err(session.report("no step expects this event", caller, &what))
        }
        _ => Ok(()),
    }
}

fn misuse<T, E>(steps: &[Step<'_, T, E>], real_time: bool) -> Option<&'static str> {
    if !steps.iter().any(|step| step.action.is_expectation()) {
        Some("it has no expectations; add one, such as `expect_ok`")
    } else if steps[0].action.is_about_elapsed() {
        Some("`expect_elapsed` does not wait; write it after the step that it times")
    } else {
        clock::misuse(!real_time)
    }
}

fn describe<T: Debug, E: Debug>(event: Option<&Result<T, E>>) -> String {
    event.map_or_else(|| "the end".to_owned(), |result| format!("{result:?}"))
}

/// What the verifier does with the subject while time passes.
#[derive(Clone, Copy, PartialEq)]
enum Polling {
    UntilEvent,
    Throughout,
    Never,
}

/// All times count from `origin`.
struct Session<'s, S, T, E> {
    subject: Subject<'s, S, T, E>,
    real_time: bool,
    virtual_limit: Duration,
    watchdog: Watchdog,
    /// Values and errors that no step has taken yet, with the times at which they came.
    waiting: VecDeque<(Duration, Event<T, E>)>,
    /// The steps cannot take more than this, so an endless stream need not fill the memory.
    max_waiting: usize,
    ended_at: Option<Duration>,
    /// When the latest step was met.
    met_at: Duration,
    /// How often the subject was polled in this step.
    polls: u64,
    history: History,
    origin: Instant,
}

impl<S, T: Debug, E: Debug> Session<'_, S, T, E> {
    fn now(&self) -> Duration {
        self.origin.elapsed()
    }

    /// The error says what happened instead.
    async fn run_step(&mut self, action: &mut Action<'_, T, E>) -> Result<(), String> {
        self.polls = 0;
        let until = self.now().saturating_add(action.named_time());
        match action {
            Action::Event(expected) => {
                if self.subject.is_cancelled() && self.next_event_at().is_none() {
                    return Err("the subject was cancelled before".to_owned());
                }
                self.wait(Duration::MAX, Polling::UntilEvent).await?;
                let (at, event) = self.take_event();
                self.met_at = at;
                let met = expected.is_met_by(event.as_ref());
                return require(met, || format!("got {} at {at:?}", describe(event.as_ref())));
            }
            Action::Elapsed(time) if self.real_time => return self.timed(self.met_at >= *time),
            Action::Elapsed(time) => return self.timed(self.met_at == *time),
            Action::ElapsedIn(range) => return self.timed(range.contains(&self.met_at)),
            Action::Silence(_) => {
                self.wait(until, Polling::UntilEvent).await?;
                if self.next_event_at().is_some_and(|at| at < until) {
                    let (at, event) = self.take_event();
                    let event = describe(event.as_ref());
                    return Err(format!("got {event} at {at:?}, {:?} too early", until - at));
                }
            }
            Action::Advance(_) => self.wait(until, Polling::Throughout).await?,
            Action::Stall(_) => self.wait(until, Polling::Never).await?,
            Action::Then(action) => action.take().into_iter().for_each(|action| action()),
            Action::Cancel => self.subject.cancel(),
        }
        self.met_at = self.now();
        Ok(())
    }

    fn timed(&self, met: bool) -> Result<(), String> {
        require(met, || format!("the step before was met at {:?}", self.met_at))
    }

    fn next_event_at(&self) -> Option<Duration> {
        self.waiting.front().map(|(at, _)| *at).or(self.ended_at)
    }

    /// For when there is one. The end can be taken again and again.
    fn take_event(&mut self) -> (Duration, Event<T, E>) {
        self.waiting.pop_front().unwrap_or((self.ended_at.unwrap_or_default(), None))
    }

    /// The subject is polled whenever it wakes, and paused time moves only when no task is awake,
    /// so each event is seen at its own time.
    async fn wait(&mut self, until: Duration, polling: Polling) -> Result<(), String> {
        // One tick past the limit, since an event at the limit itself is still in time.
        let mut timer = pin!(clock::timer(self.origin + until.min(self.virtual_limit + TICK)));
        poll_fn(|cx| {
            let has_event =
                |this: &Self| polling == Polling::UntilEvent && this.next_event_at().is_some();
            let gave_event = polling != Polling::Never && !has_event(self) && self.poll_subject(cx);
            if self.watchdog.has_expired(cx.waker()) {
                return Poll::Ready(Err(self.out_of_real_time()));
            }
            if self.now() > self.virtual_limit {
                return Poll::Ready(Err(self.out_of_virtual_time()));
            }
            if has_event(self) || self.now() >= until {
                return Poll::Ready(Ok(()));
            }
            if timer.as_mut().poll(cx).is_ready() || gave_event {
                cx.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await
    }

    /// True if it gave an event.
    fn poll_subject(&mut self, cx: &Context<'_>) -> bool {
        let Some(polled) = self.subject.poll(cx.waker()) else { return false };
        self.polls += 1;
        let Poll::Ready(event) = polled else { return false };
        let now = self.now();
        self.history.record(now, &format!("got {}", describe(event.as_ref())));
        self.ended_at = self.subject.has_ended().then_some(now);
        if event.is_some() && self.waiting.len() < self.max_waiting {
            self.waiting.push_back((now, event));
        }
        true
    }

    fn out_of_virtual_time(&self) -> String {
        let cause = match self.polls {
            0 | 1 => {
                "Nothing woke the subject. If it waits for a socket or a thread, paused time has \
                 jumped ahead of it: see `hold_clock`"
            }
            _ => "The subject kept waking; it may retry for ever",
        };
        format!("the virtual-time limit of {:?} passed. {cause}", self.virtual_limit)
    }

    fn out_of_real_time(&self) -> String {
        let passed = format!("the real-time limit of {:?} passed", self.watchdog.limit());
        match self.polls {
            _ if self.real_time => passed,
            0..100 => {
                let what = format!(
                    "{passed} with the paused clock held: by `spawn_blocking`, by `hold_clock`, \
                     by a task that never rests, or by code that blocks the thread"
                );
                // The runtime may wait for that task for ever, and the report would never be shown.
                print_uncaptured(&format!("a verifier has failed: {what}"));
                what
            }
            polls => format!(
                "{passed} after {polls} polls in this step: the subject retries, wakes itself or \
                 yields items without end"
            ),
        }
    }

    fn report(&self, headline: &str, place: &Location<'_>, what: &str) -> String {
        let clock = if self.real_time { "real" } else { "virtual" };
        let (now, history) = (self.now(), &self.history);
        format!("{headline}\n  written at {place}\n  {what}\n  {clock} time: {now:?}\n{history}")
    }
}

fn require(met: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if met { Ok(()) } else { Err(otherwise()) }
}
