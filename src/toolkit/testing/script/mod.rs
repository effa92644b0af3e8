//! An operation that does what a test tells it to.

mod attempt;
mod factory;
mod log;
mod record;
mod role;
mod wrap;

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

pub use attempt::{ScriptCall, ScriptConnect, ScriptStream};
use factory::Factory;
pub(super) use log::{Call, Event, Log};
use record::Record;
pub use record::{AttemptRecord, Fate};
pub(super) use role::Role;

use crate::base::lock;

/// A scripted operation, which records what becomes of each attempt.
///
/// Each of [`succeed_after`](Self::succeed_after), [`fail_after`](Self::fail_after),
/// [`end_after`](Self::end_after), [`reply_after`](Self::reply_after) and [`hang`](Self::hang)
/// completes the description of one attempt. The last attempt repeats for ever. A delay of zero is
/// ready at the first poll, and needs no timer. To add faults to a real call, [`wrap`](Self::wrap) it.
///
/// Clones are cheap, and share their place in the script and their record.
///
/// ```
/// use persevere::{prelude::*, schedule::fixed, testing::Script};
/// # fn ms(n: u64) -> std::time::Duration { std::time::Duration::from_millis(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
///
/// let script = Script::<u8, u16>::new().fail_after(ms(100), 503).hang().succeed_after(ms(5), 7);
/// let chain = defer(|| script.call()).timeout_each(ms(700)).retry_when(|_| true, fixed(ms(50)));
///
/// assert_eq!(chain.await, Ok(7));
/// assert_eq!(script.starts(), [ms(0), ms(150), ms(900)]);
/// assert_eq!(script.drops(), [ms(850)]);
/// # }
/// ```
#[doc(alias = "TestPublisher")]
#[doc(alias = "mock")]
#[must_use = "a script does nothing until it is called"]
pub struct Script<T, E> {
    steps: Arc<Vec<Step<Factory<T>, Factory<E>>>>,
    record: Arc<Mutex<Record>>,
}

/// One thing that an attempt does, some time after the one before.
#[derive(Clone)]
pub(super) struct Step<T, E> {
    pub(super) after: Duration,
    pub(super) action: Action<T, E>,
}

/// All but `Connect`, `Item` and `Forward` end their attempt's part of the script.
#[derive(Debug, Clone)]
pub(super) enum Action<T, E> {
    Connect,
    Item(T),
    Succeed(T),
    Fail(E),
    End,
    Forward,
    Reply,
    Hang,
}

impl<T, E> Step<T, E> {
    pub(super) fn ends_attempt(&self) -> bool {
        !matches!(self.action, Action::Connect | Action::Item(_) | Action::Forward)
    }

    fn map<U, F>(&self, value: impl FnOnce(&T) -> U, error: impl FnOnce(&E) -> F) -> Step<U, F> {
        let action = match &self.action {
            Action::Item(item) => Action::Item(value(item)),
            Action::Succeed(answer) => Action::Succeed(value(answer)),
            Action::Fail(failure) => Action::Fail(error(failure)),
            Action::Connect => Action::Connect,
            Action::End => Action::End,
            Action::Forward => Action::Forward,
            Action::Reply => Action::Reply,
            Action::Hang => Action::Hang,
        };
        Step { after: self.after, action }
    }
}

impl<T: fmt::Debug, E: fmt::Debug> fmt::Debug for Step<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cue").field("after", &self.after).field("act", &self.action).finish()
    }
}

impl<T, E> Script<T, E> {
    /// A script with no attempts yet.
    pub fn new() -> Self {
        Self { steps: Arc::default(), record: Arc::default() }
    }

    pub(super) fn of(attempts: &[Vec<Step<T, E>>]) -> Self
    where
        T: Clone,
        E: Clone,
    {
        let steps =
            attempts.iter().flatten().map(|step| step.map(Factory::cloning, Factory::cloning));
        Self { steps: Arc::new(steps.collect()), record: Arc::default() }
    }

    /// What has become of each attempt, in the order of their starts.
    ///
    /// An attempt starts when it is first polled. All times count from the first start.
    pub fn attempts(&self) -> Vec<AttemptRecord> {
        lock(&self.record).attempts.clone()
    }

    /// When each attempt started, counted from the first.
    pub fn starts(&self) -> Vec<Duration> {
        lock(&self.record).attempts.iter().map(|attempt| attempt.start).collect()
    }

    /// When attempts were dropped unfinished, counted from the first start.
    pub fn drops(&self) -> Vec<Duration> {
        let attempts = self.attempts().into_iter();
        attempts.filter(|it| it.fate == Fate::Dropped).filter_map(|it| it.end).collect()
    }

    /// The attempt gives `value` after `delay`. As a stream, it then ends.
    pub fn succeed_after(self, delay: Duration, value: T) -> Self
    where
        T: Clone,
    {
        self.with(delay, Action::Succeed(Factory::cloning(&value)))
    }

    /// [`succeed_after`](Self::succeed_after) for a value that is not `Clone`: `make` is called
    /// for each attempt that is to give it.
    pub fn succeed_after_with(
        self,
        delay: Duration,
        make: impl Fn() -> T + Send + Sync + 'static,
    ) -> Self {
        self.with(delay, Action::Succeed(Factory::Closure(Arc::new(make))))
    }

    /// The attempt gives `error` after `delay`. As a stream, it then ends.
    pub fn fail_after(self, delay: Duration, error: E) -> Self
    where
        E: Clone,
    {
        self.with(delay, Action::Fail(Factory::cloning(&error)))
    }

    /// [`fail_after`](Self::fail_after) for an error that is not `Clone`, such as `io::Error`:
    /// `make` is called for each attempt that is to give it.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # fn ms(n: u64) -> Duration { Duration::from_millis(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use std::io::ErrorKind::ConnectionReset;
    ///
    /// let script = persevere::testing::Script::<(), std::io::Error>::new()
    ///     .fail_after_with(ms(5), || ConnectionReset.into());
    /// assert_eq!(script.call().await.unwrap_err().kind(), ConnectionReset);
    /// # }
    /// ```
    pub fn fail_after_with(
        self,
        delay: Duration,
        make: impl Fn() -> E + Send + Sync + 'static,
    ) -> Self {
        self.with(delay, Action::Fail(Factory::Closure(Arc::new(make))))
    }

    /// The attempt gives nothing more, and never ends.
    pub fn hang(self) -> Self {
        self.with(Duration::ZERO, Action::Hang)
    }

    /// The attempt, made with [`connect`](Self::connect), connects after `delay` and goes on.
    pub fn connect_after(self, delay: Duration) -> Self {
        self.with(delay, Action::Connect)
    }

    /// The attempt, a [`stream`](Self::stream), yields `item` after `gap` and goes on.
    ///
    /// A gap runs from the first poll after the item before. If the script stops here, the stream
    /// then hangs.
    pub fn item_after(self, gap: Duration, item: T) -> Self
    where
        T: Clone,
    {
        self.with(gap, Action::Item(Factory::cloning(&item)))
    }

    /// The attempt, a [`stream`](Self::stream), ends cleanly after `gap`.
    pub fn end_after(self, gap: Duration) -> Self {
        self.with(gap, Action::End)
    }

    /// The next attempt, as a future. It borrows nothing, and is `Send` if `T` and `E` are.
    ///
    /// # Panics
    ///
    /// If the script is empty, or this attempt is written as a stream or for [`wrap`](Self::wrap).
    #[track_caller]
    pub fn call(&self) -> ScriptCall<T, E> {
        let attempt = self.stream();
        attempt.assert_is_no_stream("call");
        ScriptCall(attempt)
    }

    /// The next attempt, as a stream. It borrows nothing, and is `Send` if `T` and `E` are.
    ///
    /// ```
    /// use persevere::{prelude::*, schedule::fixed, testing::{Script, Verifier}};
    /// # fn ms(n: u64) -> std::time::Duration { std::time::Duration::from_millis(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    ///
    /// let script = Script::new()
    ///     .item_after(ms(10), 'a').fail_after(ms(10), "reset") // the first connection
    ///     .item_after(ms(10), 'b').end_after(ms(10)); // the second
    ///
    /// Verifier::stream(defer_stream(|| script.stream()).retry_when(|_| true, fixed(ms(100))))
    ///     .expect_ok('a').expect_ok('b').expect_end().expect_elapsed(ms(140))
    ///     .verify().await;
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If the script is empty, or this attempt is written for [`wrap`](Self::wrap).
    #[track_caller]
    pub fn stream(&self) -> ScriptStream<T, E> {
        let attempt = self.next_attempt();
        assert!(
            !attempt.needs_real_call(),
            "this attempt of the script makes a real call: give that to `wrap`"
        );
        attempt
    }

    /// The next attempt, as a future of a stream, for [`defer_connect`](crate::defer_connect).
    ///
    /// An attempt that begins with [`fail_after`](Self::fail_after) or [`hang`](Self::hang) does
    /// that while it connects. One that begins with an item or its end connects at once.
    ///
    /// ```
    /// use persevere::{prelude::*, schedule::fixed, testing::{Script, Verifier}};
    /// # fn ms(n: u64) -> std::time::Duration { std::time::Duration::from_millis(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    ///
    /// let script = Script::<char, u16>::new()
    ///     .hang() // never connects
    ///     .connect_after(ms(20)).item_after(ms(500), 'a').end_after(ms(0));
    /// let feed = defer_connect(|| script.connect()).timeout_connect(ms(100));
    ///
    /// Verifier::stream(feed.retry_when(|_| true, fixed(ms(10))))
    ///     .expect_ok('a').expect_end().expect_elapsed(ms(630))
    ///     .verify().await;
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If the script is empty, or this attempt is written for [`wrap`](Self::wrap).
    #[track_caller]
    pub fn connect(&self) -> ScriptConnect<T, E> {
        ScriptConnect(Some(self.stream()))
    }

    /// The steps of each attempt. One that is not ended hangs.
    pub(super) fn into_attempts(self) -> Vec<Vec<Step<T, E>>> {
        let hang = Step { after: Duration::ZERO, action: Action::Hang };
        let open = self.steps.last().is_some_and(|step| !step.ends_attempt()).then_some(&hang);
        let steps = Vec::from_iter(self.steps.iter().chain(open));
        let make = |step: &&Step<_, _>| step.map(Factory::make, Factory::make);
        let attempts = steps.split_inclusive(|step| step.ends_attempt());
        attempts.map(|attempt| attempt.iter().map(make).collect()).collect()
    }

    /// Notes that the consumer of the chain under test has got an item.
    pub(super) fn note_delivery(&self) {
        if let Some(direction) = &lock(&self.record).direction {
            direction.log.note(Event::Delivery);
        }
    }

    #[track_caller]
    fn next_attempt(&self) -> ScriptStream<T, E> {
        assert!(
            !self.steps.is_empty(),
            "the script is empty: add `succeed_after`, `fail_after` or `hang`"
        );
        let mut record = lock(&self.record);
        let ticket = record.ticket();
        let attempt = if let Some(direction) = &record.direction {
            let behaviour = direction.behaviours.get(ticket.number);
            let mut attempts = self.steps.split_inclusive(Step::ends_attempt);
            behaviour.and_then(|&behaviour| attempts.nth(behaviour)).unwrap_or_default()
        } else {
            let rest = &self.steps[record.next_step..];
            let attempt = rest.split_inclusive(Step::ends_attempt).next().unwrap_or_default();
            if attempt.len() < rest.len() {
                record.next_step += attempt.len();
            }
            attempt
        };
        drop(record);
        let steps = attempt.iter().map(|step| step.map(Factory::make, Factory::make));
        ScriptStream::new(ticket, steps.collect(), Arc::clone(&self.record))
    }

    fn with(mut self, after: Duration, action: Action<Factory<T>, Factory<E>>) -> Self {
        Arc::make_mut(&mut self.steps).push(Step { after, action });
        self
    }
}

impl<T, E> Default for Script<T, E> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, E> Clone for Script<T, E> {
    fn clone(&self) -> Self {
        Self { steps: Arc::clone(&self.steps), record: Arc::clone(&self.record) }
    }
}

impl<T: fmt::Debug, E: fmt::Debug> fmt::Debug for Script<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script")
            .field("cues", &self.steps)
            .field("attempts", &self.attempts())
            .finish()
    }
}
