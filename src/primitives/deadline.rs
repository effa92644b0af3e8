//! Passes a chain's deadline on to the chains inside its attempts.
//!
//! [`propagate_deadline`](crate::Chain::propagate_deadline) makes the running attempt's deadline
//! visible to everything that the attempt polls. Every chain in there treats it as one more
//! `timeout_total`. It is set only while the attempt is being polled, so it reaches neither another
//! future in a `join!` nor a spawned task.
//!
//! | To | Write |
//! |---|---|
//! | Read it, for example to send it to a server | [`current`] |
//! | Take it along into a spawned task | [`carry`] |
//! | Hide it from clean-up work | [`shield`] |
//!
//! ```
//! # use {persevere::prelude::*, std::time::Duration};
//! # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! // This function knows nothing of its caller's deadline.
//! async fn query() -> Result<Option<Duration>, persevere::Error<u16>> {
//!     defer_with(|attempt| async move { Ok(attempt.remaining()) }).timeout_total(secs(60)).await
//! }
//!
//! assert_eq!(query().await, Ok(Some(secs(60))));
//! assert_eq!(query().timeout_total(secs(2)).propagate_deadline().await, Ok(Some(secs(2))));
//! # }
//! ```

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;
use pin_project::pin_project;
use tokio::task;
use tokio::time::Instant;

thread_local!(static CURRENT: Cell<Option<Propagated>> = const { Cell::new(None) });

#[derive(Clone, Copy)]
struct Propagated {
    deadline: Instant,
    /// An attempt that drives a `LocalSet` polls other tasks on this thread.
    task: Option<task::Id>,
    effects: Effects,
}

/// What a propagated deadline has done inside an attempt.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(crate) enum Effect {
    None,
    /// It may be ending chains in another task.
    Carried,
    /// It has cut a chain, or made one give up early.
    EndedChain,
}

/// How often a deadline has had each effect. An attempt compares them before and after its poll.
#[derive(Clone, Copy, Default)]
pub(crate) struct Effects {
    carried: u32,
    ended: u32,
}

impl Effects {
    pub(crate) fn since(self, before: Self) -> Effect {
        match (self.ended == before.ended, self.carried == before.carried) {
            (false, _) => Effect::EndedChain,
            (true, false) => Effect::Carried,
            (true, true) => Effect::None,
        }
    }
}

/// The deadline that was propagated to the code that is running, or `None` if there is none.
pub fn current() -> Option<Instant> {
    CURRENT.get().filter(|it| it.task == task::try_id()).map(|it| it.deadline)
}

/// Takes the [`current`] deadline along with `work`, a future or a stream, wherever it is polled.
///
/// The chains inside `work` end at that deadline, but `work` itself is not cut. If the attempt
/// fails once its deadline has passed, that is its timeout.
///
/// ```
/// use persevere::{deadline, prelude::*};
/// use std::time::Duration;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let seen = defer(|| tokio::spawn(deadline::carry(async { deadline::current() })))
///     .timeout_total(Duration::from_secs(2))
///     .propagate_deadline();
///
/// assert!(seen.await.unwrap().is_some());
/// # }
/// ```
pub fn carry<W>(work: W) -> Scoped<W> {
    Scoped { work, rule: Rule::Carry(take_along()) }
}

/// The current deadline, for work that is polled elsewhere.
pub(crate) fn take_along() -> Option<Instant> {
    note(Effect::Carried);
    current()
}

/// Hides any propagated deadline from `work`, a future or a stream.
///
/// The chains inside `work` then keep only their own limits. The attempt that awaits it is still
/// dropped at its deadline, so spawn what has to outlive that.
///
/// ```
/// use persevere::{deadline, prelude::*};
/// use std::time::Duration;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let clean_up = deadline::shield(async { deadline::current() });
/// let seen = clean_up.timeout_total(Duration::from_secs(2)).propagate_deadline();
///
/// assert_eq!(seen.await, Ok(None));
/// # }
/// ```
pub fn shield<W>(work: W) -> Scoped<W> {
    Scoped { work, rule: Rule::Shield }
}

/// The future or stream that [`carry`] and [`shield`] return.
#[pin_project]
#[derive(Debug)]
#[must_use = "futures and streams do nothing until they are polled"]
pub struct Scoped<W> {
    #[pin]
    work: W,
    rule: Rule,
}

#[derive(Debug, Clone, Copy)]
enum Rule {
    Carry(Option<Instant>),
    Shield,
}

impl Rule {
    fn enter(self) -> Option<Scope> {
        match self {
            Self::Carry(carried) => Scope::carried(carried),
            Self::Shield => Scope::enter(None),
        }
    }
}

impl<W: Future> Future for Scoped<W> {
    type Output = W::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<W::Output> {
        let _scope = self.rule.enter();
        self.project().work.poll(cx)
    }
}

impl<W: Stream> Stream for Scoped<W> {
    type Item = W::Item;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<W::Item>> {
        let _scope = self.rule.enter();
        self.project().work.poll_next(cx)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.work.size_hint()
    }
}

/// A quick test for every poll. If it passes, [`current`] has the answer.
#[inline]
pub(crate) fn may_be_set() -> bool {
    CURRENT.get().is_some()
}

/// Tells the attempts under the current deadline what it has done.
pub(crate) fn note(effect: Effect) {
    let Some(mut propagated) = CURRENT.get().filter(|_| current().is_some()) else { return };
    let Effects { carried, ended } = &mut propagated.effects;
    let count = if effect == Effect::Carried { carried } else { ended };
    *count = count.wrapping_add(1);
    CURRENT.set(Some(propagated));
}

pub(crate) fn effects() -> Effects {
    CURRENT.get().map(|it| it.effects).unwrap_or_default()
}

/// Sets the current deadline until it is dropped, which it is on a panic too.
pub(crate) struct Scope {
    outer: Option<Propagated>,
}

impl Scope {
    /// Enters a deadline that was taken along, unless the current one is nearer.
    pub(crate) fn carried(deadline: Option<Instant>) -> Option<Self> {
        Self::enter(deadline.into_iter().chain(current()).min())
    }

    /// `None` if the deadline is current already. Its effects then count for the outer attempt too.
    pub(crate) fn enter(deadline: Option<Instant>) -> Option<Self> {
        let new =
            |deadline| Propagated { deadline, task: task::try_id(), effects: Effects::default() };
        (deadline != current()).then(|| Self { outer: CURRENT.replace(deadline.map(new)) })
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        CURRENT.set(self.outer);
    }
}
