//! Expectations about a future or a stream, in the order of time.

mod history;
mod session;
mod step;
mod subject;

use std::{
    convert::Infallible,
    fmt::{self, Debug},
    ops::RangeInclusive,
    panic::Location,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use futures_core::Stream;
use pin_project::pin_project;
use session::Settings;
use step::{Action, Expected, Step};
use subject::Source;

use crate::{Error, ErrorKind};

/// Checks what a future or a stream does and when, step by step.
///
/// The subject's *events* are its values, its errors and its end. A future is a stream of one
/// item. The subject is polled only when a step needs it and it has asked to be, so a lost wake-up
/// shows. It is dropped after the last step, finished or not.
///
/// ```
/// use persevere::{ErrorKind, prelude::*, schedule::fixed, testing::{Script, Verifier}};
/// # fn ms(n: u64) -> std::time::Duration { std::time::Duration::from_millis(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
///
/// // In a `#[tokio::test(start_paused = true)]`:
/// let script = Script::<u8, u16>::new().fail_after(ms(100), 503).hang();
/// let chain = defer(|| script.call())
///     .timeout_each(ms(700))
///     .retry_when(|_| true, fixed(ms(50)))
///     .timeout_total(ms(1200));
///
/// Verifier::future(chain)
///     .expect_silence(ms(1199))
///     .expect_err(ErrorKind::TotalTimeout)
///     .expect_elapsed(ms(1200))
///     .verify()
///     .await;
/// assert_eq!(script.starts(), [ms(0), ms(150), ms(900)]);
/// # }
/// ```
///
/// # It does not hang
///
/// A subject that never answers or retries for ever meets the
/// [`virtual_limit`](Self::virtual_limit). One that keeps the paused clock from moving meets the
/// [`real_limit`](Self::real_limit).
///
/// Nothing can interrupt a thread, though. If the subject blocks inside a poll, the verifier says
/// so on standard error, and fails when the poll returns. And a runtime waits at its end for its
/// `spawn_blocking` tasks, also after a failure.
#[doc(alias("StepVerifier", "withVirtualTime", "TestScheduler"))]
#[must_use = "a verifier checks nothing until `.verify().await`"]
pub struct Verifier<'a, S, T, E> {
    source: Source<S, T, E>,
    steps: Vec<Step<'a, T, E>>,
    settings: Settings,
}

impl<'a, S, T: Debug, E: Debug> Verifier<'a, S, T, E> {
    /// Verifies a future of a `Result`.
    pub fn future(subject: impl IntoFuture<IntoFuture = S>) -> Self
    where
        S: Future<Output = Result<T, E>>,
    {
        Self::new(Source::future(subject.into_future()))
    }

    /// Verifies a stream of `Result`s. For any other, see [`values`](Verifier::values).
    pub fn stream(subject: S) -> Self
    where
        S: Stream<Item = Result<T, E>>,
    {
        Self::new(Source::stream(subject))
    }

    fn new(source: Source<S, T, E>) -> Self {
        Self { source, steps: Vec::new(), settings: Settings::default() }
    }

    /// The next event is `Ok(value)`.
    #[doc(alias = "expectNext")]
    #[track_caller]
    pub fn expect_ok(self, value: T) -> Self
    where
        T: PartialEq,
    {
        self.step(Action::Event(Expected::Value(value, T::eq)))
    }

    /// The next event is a value that passes `test`.
    #[doc(alias = "expectNextMatches")]
    #[track_caller]
    pub fn expect_ok_with(self, test: impl Fn(&T) -> bool + Send + 'a) -> Self {
        self.step(Action::Event(Expected::ValueWith(Box::new(test))))
    }

    /// The next event is an error that passes `test`.
    #[doc(alias = "expectErrorMatches")]
    #[track_caller]
    pub fn expect_err_with(self, test: impl Fn(&E) -> bool + Send + 'a) -> Self {
        self.step(Action::Event(Expected::ErrorWith(Box::new(test))))
    }

    /// The next event is the end: of a stream, or of a future that has given its result.
    #[doc(alias("expectComplete", "verifyComplete"))]
    #[track_caller]
    pub fn expect_end(self) -> Self {
        self.step(Action::Event(Expected::End))
    }

    /// There is no event until `time` after the step before.
    ///
    /// An event at the very end of the silence does not break it, and is left for the next step.
    /// So `expect_silence(d).expect_ok(v)` passes if `v` comes after exactly `d`, or later.
    #[doc(alias = "expectNoEvent")]
    #[track_caller]
    pub fn expect_silence(self, time: Duration) -> Self {
        self.step(Action::Silence(time))
    }

    /// The step before was met exactly `time` after the verification began.
    ///
    /// For an event, that is when the subject gave it. In [`real_time`](Self::real_time), where
    /// nothing is exact, it means at least `time`.
    #[track_caller]
    pub fn expect_elapsed(self, time: Duration) -> Self {
        self.step(Action::Elapsed(time))
    }

    /// [`expect_elapsed`](Self::expect_elapsed) with a range, for jitter and for real time.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
    /// # fn ms(n: u64) -> Duration { Duration::from_millis(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::testing::{Script, Verifier};
    ///
    /// let script = Script::new().fail_after(ms(0), 503).succeed_after(ms(0), "ok");
    /// let chain = defer(|| script.call()).retry_when(|_| true, fixed(ms(100)).jitter(0.5));
    ///
    /// Verifier::future(chain).expect_ok("ok").expect_elapsed_in(ms(50)..=ms(100)).verify().await;
    /// # }
    /// ```
    #[track_caller]
    pub fn expect_elapsed_in(self, range: RangeInclusive<Duration>) -> Self {
        self.step(Action::ElapsedIn(range))
    }

    /// Lets `time` pass while the subject runs.
    ///
    /// Its events wait for the next steps, each with the time at which it came. A value or an
    /// error from before the end of that time fails the verification if no step takes it.
    #[doc(alias = "thenAwait")]
    #[track_caller]
    pub fn advance(self, time: Duration) -> Self {
        self.step(Action::Advance(time))
    }

    /// Lets `time` pass without polling the subject, as a slow consumer does.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # fn ms(n: u64) -> Duration { Duration::from_millis(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::testing::{Script, Verifier};
    ///
    /// // A consumer that pauses for a minute does not trip the limit on each item.
    /// let script = Script::<char, u16>::new().item_after(ms(10), 'a').item_after(ms(10), 'b');
    /// let feed = script.stream().timeout_each(ms(100));
    ///
    /// Verifier::stream(feed).expect_ok('a').stall(secs(60)).expect_ok('b').verify().await;
    /// # }
    /// ```
    #[track_caller]
    pub fn stall(self, time: Duration) -> Self {
        self.step(Action::Stall(time))
    }

    /// Runs `action` between two steps, to send a signal or to assert something.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::{ErrorKind, testing::Verifier};
    ///
    /// let (shut_down, signal) = tokio::sync::oneshot::channel();
    /// Verifier::future(tokio::time::sleep(secs(60)).into_chain().cancel_on(signal))
    ///     .advance(secs(5))
    ///     .then(|| shut_down.send(()).unwrap())
    ///     .expect_err(ErrorKind::Cancelled)
    ///     .expect_elapsed(secs(5))
    ///     .verify()
    ///     .await;
    /// # }
    /// ```
    #[track_caller]
    pub fn then(self, action: impl FnOnce() + Send + 'a) -> Self {
        self.step(Action::Then(Some(Box::new(action))))
    }

    /// Drops the subject. Later steps can let time pass, to see that nothing goes on.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::testing::{Script, Verifier};
    ///
    /// let script = Script::<(), u16>::new().hang();
    /// let chain = defer(|| script.call()).retry_when(|_| true, immediate());
    ///
    /// Verifier::future(chain).expect_silence(secs(5)).cancel().advance(secs(60)).verify().await;
    /// assert_eq!((script.starts(), script.drops()), (vec![secs(0)], vec![secs(5)]));
    /// # }
    /// ```
    #[doc(alias = "thenCancel")]
    #[track_caller]
    pub fn cancel(self) -> Self {
        self.step(Action::Cancel)
    }

    /// Fails once the paused clock is more than `limit` past the start.
    ///
    /// The default is one day more than all the times that the steps name.
    pub fn virtual_limit(mut self, limit: Duration) -> Self {
        self.settings.virtual_limit = Some(limit);
        self
    }

    /// Fails once the verification has taken `limit` of real time.
    ///
    /// The default is 10 s; in [`real_time`](Self::real_time), 10 s more than all the times that
    /// the steps name.
    pub fn real_limit(mut self, limit: Duration) -> Self {
        self.settings.real_limit = Some(limit);
        self
    }

    /// Runs the steps on a clock that is not paused, for tests over sockets.
    pub fn real_time(mut self) -> Self {
        self.settings.real_time = true;
        self
    }

    /// Runs the steps. The future is `Send` if the subject and its results are.
    ///
    /// Leaving out the `.await` is a warning:
    ///
    /// ```compile_fail
    /// # #![deny(unused_must_use)]
    /// # use persevere::testing::Verifier;
    /// Verifier::future(async { Ok::<_, ()>(1) }).expect_ok(2).verify();
    /// ```
    ///
    /// # Panics
    ///
    /// At the first expectation that fails or limit that passes, with the step, its line, the time
    /// and the history so far. Also if no step expects anything, or if the clock is not paused
    /// (in [`real_time`](Self::real_time), if it is).
    #[track_caller]
    #[must_use = "a verifier checks nothing until `.verify()` is awaited"]
    pub fn verify(self) -> impl Future<Output = ()> + use<'a, S, T, E> {
        PanicAtCaller(session::run(self.source, self.steps, self.settings, Location::caller()))
    }

    #[track_caller]
    fn step(mut self, action: Action<'a, T, E>) -> Self {
        self.steps.push(Step { action, written_at: Location::caller() });
        self
    }
}

impl<S: Stream<Item = T>, T: Debug> Verifier<'_, S, T, Infallible> {
    /// Verifies a stream of plain values. Each counts as an `Ok`.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::testing::Verifier;
    ///
    /// let letters = futures::stream::iter(['a', 'b']);
    /// Verifier::values(letters).expect_ok('a').expect_ok('b').expect_end().verify().await;
    /// # }
    /// ```
    pub fn values(subject: S) -> Self {
        Self::new(Source::values(subject))
    }
}

impl<S, T: Debug, E: Debug> Verifier<'_, S, T, Error<E>> {
    /// The next event is a chain's error of this `kind`.
    #[doc(alias = "expectError")]
    #[track_caller]
    pub fn expect_err(self, kind: ErrorKind) -> Self {
        self.step(Action::Event(Expected::Kind(kind, Error::kind)))
    }
}

impl<S, T: Debug, E> Debug for Verifier<'_, S, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps: Vec<_> = self.steps.iter().map(|step| step.action.to_string()).collect();
        f.debug_struct("Verifier")
            .field("steps", &steps)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}

/// An `async fn` cannot track its caller, but a `poll` can: it is called from the user's `.await`.
#[pin_project]
struct PanicAtCaller<F>(#[pin] F);

impl<F: Future<Output = Result<(), String>>> Future for PanicAtCaller<F> {
    type Output = ();

    #[track_caller]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        match self.project().0.poll(cx) {
            Poll::Ready(Err(report)) => panic!("{report}"),
            other => other.map(drop),
        }
    }
}
