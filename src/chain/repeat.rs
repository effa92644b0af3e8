use std::time::Duration;

use super::Chain;
use crate::base::{Error, Span};
use crate::engine::{Many, Operator, Stack};
use crate::ops::{ContinueWhen, Repeat};
use crate::schedule::Schedule;

/// # Settings of `repeat`
impl<O, W, C, T, E> Chain<Stack<O, Repeat<W, C>>, T, E, Many> {
    /// Starts the schedule of the [`repeat`](Self::repeat) directly above again after a round that
    /// has yielded an item.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    ///
    /// // Stop after three more batches that are all empty.
    /// let mut batches = [vec![], vec![], vec![1, 2], vec![], vec![3]].into_iter();
    /// let jobs = defer_stream(|| stream::iter(batches.next().unwrap_or_default()))
    ///     .repeat(fixed(secs(1)).retries(3))
    ///     .reset_on_item();
    ///
    /// assert_eq!(jobs.collect::<Vec<_>>().await, [Ok(1), Ok(2), Ok(3)]);
    /// # }
    /// ```
    pub fn reset_on_item(mut self) -> Self {
        self.op.layer.reset.on_item = true;
        self
    }

    /// Starts the schedule of the [`repeat`](Self::repeat) directly above again after a round
    /// in which a connection had that much [uptime](crate::manual::streams#uptime).
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration, tokio::time::{Instant, sleep}};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    ///
    /// let (began, mut lives) = (Instant::now(), [0, 0, 100, 0].into_iter());
    /// let feed = defer_stream(|| stream::once(sleep(secs(lives.next().unwrap()))))
    ///     .repeat(exponential(secs(1)))
    ///     .reset_after(secs(60));
    ///
    /// assert_eq!(feed.take(4).count().await, 4);
    /// assert_eq!(began.elapsed(), secs(1 + 2 + 100 + 1));
    /// # }
    /// ```
    pub fn reset_after(mut self, uptime: Duration) -> Self {
        self.op.layer.reset.after = Span::of(uptime);
        self
    }

    /// Counts each wait of the [`repeat`](Self::repeat) directly above from when the round before was
    /// due, and not from its end, so that a period does not drift.
    ///
    /// Rounds never overlap and never catch up: a tick that passes during a round is skipped. If the
    /// consumer is late, one round starts when it polls, and the next is on a tick again.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration, tokio::time::{Instant, sleep}};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::TryStreamExt;
    ///
    /// let (began, mut lengths) = (Instant::now(), [3, 25, 3].into_iter());
    /// let starts = defer(|| {
    ///     let (start, length) = (began.elapsed().as_secs(), lengths.next().unwrap());
    ///     async move { sleep(secs(length)).await; start }
    /// })
    /// .repeat(fixed(secs(10)).retries(2))
    /// .fixed_rate();
    ///
    /// assert_eq!(starts.try_collect::<Vec<_>>().await, Ok(vec![0, 10, 40]));
    /// # }
    /// ```
    #[doc(alias("interval", "MissedTickBehavior", "scheduleAtFixedRate"))]
    pub fn fixed_rate(mut self) -> Self {
        self.op.layer.is_fixed_rate = true;
        self
    }
}

impl<O: Operator<Ok = T, Err = E>, W: Schedule, T, E> Chain<Stack<O, Repeat<W>>, T, E, Many> {
    /// Tells the [`repeat`](Self::repeat) directly above to go on after a round that fails with an
    /// error that `filter` matches. The error is not yielded, so log it in the filter. Observers get it with
    /// [`RepeatScheduled`](crate::observe::Event::RepeatScheduled).
    ///
    /// The round counts as any other, and the next one waits at least for the error's
    /// [`retry_after`](Error::retry_after). If the schedule has no further round, the stream ends with
    /// the error. A cancellation is never matched. Until a round succeeds, a total or a signal that ends
    /// the stream has the [`last_failure`](Error::last_failure).
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::TryStreamExt;
    ///
    /// let mut answers = [Ok(1), Err(503), Ok(3)].into_iter();
    /// let polls = defer(|| std::future::ready(answers.next().unwrap()))
    ///     .repeat(fixed(secs(10)).retries(2))
    ///     .continue_when(|error| error.failure() == Some(&503));
    ///
    /// assert_eq!(polls.try_collect::<Vec<_>>().await, Ok(vec![1, 3]));
    /// # }
    /// ```
    #[doc(alias = "onErrorContinue")]
    pub fn continue_when<F: FnMut(&Error<E>) -> bool>(
        self,
        filter: F,
    ) -> Chain<Stack<O, Repeat<W, ContinueWhen<F, E>>>, T, E, Many> {
        self.map_layer(|repeat| repeat.continuing(filter))
    }
}
