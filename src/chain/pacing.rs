use std::time::Duration;

use super::Chain;
use crate::engine::{Many, Operator, Stack};
use crate::ops::{Batch, Debounce, Holding, Sample};

/// # Operators of time
///
/// Each yields what it holds before the stream ends or fails, also at a timeout or a signal below.
/// Below a retry it holds on through a reconnect; above one, it yields when the connection fails.
impl<O: Operator<Ok = T, Err = E, Shape = Many>, T, E> Chain<O, T, E, Many> {
    /// Gathers items, and yields them once there are `max`, or `within` after the first. No batch
    /// is empty.
    ///
    /// With a `within` of zero, a batch has the items that are ready, up to 256 of them.
    /// `Duration::MAX` is no limit.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration, tokio::time::sleep};
    /// # fn ms(n: u64) -> Duration { Duration::from_millis(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, TryStreamExt, stream};
    ///
    /// let rows = stream::iter([1, 2, 3, 500]).then(|gap| async move { sleep(ms(gap)).await; gap });
    ///
    /// let batches = rows.batch(2, ms(100)).try_collect::<Vec<_>>().await;
    /// assert_eq!(batches, Ok(vec![vec![1, 2], vec![3], vec![500]]));
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If `max` is zero.
    #[doc(alias("chunks_timeout", "bufferTimeout", "bufferTime"))]
    #[track_caller]
    pub fn batch(
        self,
        max: usize,
        within: Duration,
    ) -> Chain<Stack<O, Holding<Batch<T>, Vec<T>, E>>, Vec<T>, E, Many> {
        self.transform(Batch::new(max, within))
    }

    /// Yields an item once no other has come for `quiet`, and drops those that another follows sooner.
    ///
    /// The time counts from the first poll that finds nothing, so a source that is always ready
    /// yields only its last item.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration, tokio::time::sleep};
    /// # fn ms(n: u64) -> Duration { Duration::from_millis(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, TryStreamExt, stream};
    ///
    /// let typed = stream::iter([(0, "r"), (50, "ru"), (900, "rus"), (50, "rust")])
    ///     .then(|(gap, text)| async move { sleep(ms(gap)).await; text });
    ///
    /// assert_eq!(typed.debounce(ms(300)).try_collect::<Vec<_>>().await, Ok(vec!["ru", "rust"]));
    /// # }
    /// ```
    #[doc(alias("debounceTime", "sampleTimeout"))]
    pub fn debounce(
        self,
        quiet: Duration,
    ) -> Chain<Stack<O, Holding<Debounce<T>, T, E>>, T, E, Many> {
        self.transform(Debounce::new(quiet))
    }

    /// Yields the latest new item at each multiple of `period` from the first poll, and drops the
    /// others. It sets no timer while it holds nothing.
    ///
    /// With a `period` of zero, it yields the latest of the items that are ready.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration, tokio::time::sleep};
    /// # fn ms(n: u64) -> Duration { Duration::from_millis(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, TryStreamExt, stream};
    ///
    /// let percent = stream::iter(1..=8).then(|n| async move { sleep(ms(30)).await; n });
    ///
    /// assert_eq!(percent.sample(ms(100)).try_collect::<Vec<_>>().await, Ok(vec![3, 6, 8]));
    /// # }
    /// ```
    #[doc(alias("sampleTime", "throttleLast"))]
    pub fn sample(self, period: Duration) -> Chain<Stack<O, Holding<Sample<T>, T, E>>, T, E, Many> {
        self.transform(Sample::new(period))
    }
}
