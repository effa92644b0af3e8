//! An operation that does what a test tells it to.

mod play;
mod record;
mod supply;

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

pub use play::{ScriptCall, ScriptStream};
use record::Record;
pub use record::{AttemptRecord, Fate};
use supply::Supply;

use crate::base::lock;

/// A scripted operation, which records what becomes of each attempt.
///
/// Each of [`succeed_after`](Self::succeed_after), [`fail_after`](Self::fail_after),
/// [`end_after`](Self::end_after) and [`hang`](Self::hang) completes the description of one
/// attempt. The last attempt repeats for ever. A delay of zero is ready at the first poll, and
/// needs no timer.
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
#[must_use = "a script does nothing until it is called"]
pub struct Script<T, E> {
    cues: Arc<Vec<Cue<Supply<T>, Supply<E>>>>,
    record: Arc<Mutex<Record>>,
}

/// One thing that an attempt does, some time after the one before.
#[derive(Debug, Clone)]
pub(super) struct Cue<T, E> {
    pub(super) after: Duration,
    pub(super) act: Act<T, E>,
}

/// All but `Item` end their attempt's part of the script.
#[derive(Debug, Clone)]
pub(super) enum Act<T, E> {
    Item(T),
    Succeed(T),
    Fail(E),
    End,
    Hang,
}

impl<T, E> Cue<T, E> {
    fn map<U, F>(&self, value: impl FnOnce(&T) -> U, error: impl FnOnce(&E) -> F) -> Cue<U, F> {
        let act = match &self.act {
            Act::Item(item) => Act::Item(value(item)),
            Act::Succeed(answer) => Act::Succeed(value(answer)),
            Act::Fail(failure) => Act::Fail(error(failure)),
            Act::End => Act::End,
            Act::Hang => Act::Hang,
        };
        Cue { after: self.after, act }
    }
}

impl<T, E> Script<T, E> {
    /// A script with no attempts yet.
    pub fn new() -> Self {
        Self { cues: Arc::default(), record: Arc::default() }
    }

    pub(super) fn of(cues: &[Cue<T, E>]) -> Self
    where
        T: Clone,
        E: Clone,
    {
        let cues = cues.iter().map(|cue| cue.map(Supply::copies, Supply::copies));
        Self { cues: Arc::new(cues.collect()), record: Arc::default() }
    }

    /// Whether an attempt has started that begins at this place in the script.
    pub(super) fn has_reached(&self, cue: usize) -> bool {
        lock(&self.record).first_cues.contains(&cue)
    }

    /// Where each attempt's part of the script begins, in the order of their starts.
    pub(super) fn first_cues(&self) -> Vec<usize> {
        lock(&self.record).first_cues.clone()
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
        self.with(delay, Act::Succeed(Supply::copies(&value)))
    }

    /// [`succeed_after`](Self::succeed_after) for a value that is not `Clone`: `make` is called
    /// for each attempt that is to give it.
    pub fn succeed_after_with(
        self,
        delay: Duration,
        make: impl Fn() -> T + Send + Sync + 'static,
    ) -> Self {
        self.with(delay, Act::Succeed(Supply::Made(Arc::new(make))))
    }

    /// The attempt gives `error` after `delay`. As a stream, it then ends.
    pub fn fail_after(self, delay: Duration, error: E) -> Self
    where
        E: Clone,
    {
        self.with(delay, Act::Fail(Supply::copies(&error)))
    }

    /// [`fail_after`](Self::fail_after) for an error that is not `Clone`, such as `io::Error`:
    /// `make` is called for each attempt that is to give it.
    pub fn fail_after_with(
        self,
        delay: Duration,
        make: impl Fn() -> E + Send + Sync + 'static,
    ) -> Self {
        self.with(delay, Act::Fail(Supply::Made(Arc::new(make))))
    }

    /// The attempt gives nothing more, and never ends.
    pub fn hang(self) -> Self {
        self.with(Duration::ZERO, Act::Hang)
    }

    /// The attempt, a [`stream`](Self::stream), yields `item` after `gap` and goes on.
    ///
    /// A gap runs from the first poll after the item before. If the script stops here, the stream
    /// then hangs.
    pub fn item_after(self, gap: Duration, item: T) -> Self
    where
        T: Clone,
    {
        self.with(gap, Act::Item(Supply::copies(&item)))
    }

    /// The attempt, a [`stream`](Self::stream), ends cleanly after `gap`.
    pub fn end_after(self, gap: Duration) -> Self {
        self.with(gap, Act::End)
    }

    /// The next attempt, as a future. It borrows nothing, and is `Send` if `T` and `E` are.
    ///
    /// # Panics
    ///
    /// If the script is empty, or this attempt is written as a stream.
    #[track_caller]
    pub fn call(&self) -> ScriptCall<T, E> {
        let attempt = self.stream();
        assert!(
            !attempt.is_for_streams_only(),
            "this attempt of the script is a stream: use `stream()` in place of `call()`"
        );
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
    /// If the script is empty.
    #[track_caller]
    pub fn stream(&self) -> ScriptStream<T, E> {
        assert!(
            !self.cues.is_empty(),
            "the script is empty: add `succeed_after`, `fail_after` or `hang`"
        );
        let mut record = lock(&self.record);
        let first = record.next_cue;
        let rest = &self.cues[first..];
        let last = rest.iter().position(|cue| !matches!(cue.act, Act::Item(_)));
        let attempt = last.map_or(rest, |last| &rest[..=last]);
        if attempt.len() < rest.len() {
            record.next_cue += attempt.len();
        }
        drop(record);
        let cues = attempt.iter().map(|cue| cue.map(Supply::one, Supply::one));
        ScriptStream::new(first, cues.collect(), Arc::clone(&self.record))
    }

    fn with(mut self, after: Duration, act: Act<Supply<T>, Supply<E>>) -> Self {
        Arc::make_mut(&mut self.cues).push(Cue { after, act });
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
        Self { cues: Arc::clone(&self.cues), record: Arc::clone(&self.record) }
    }
}

impl<T: fmt::Debug, E: fmt::Debug> fmt::Debug for Script<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script")
            .field("cues", &self.cues)
            .field("attempts", &self.attempts())
            .finish()
    }
}
