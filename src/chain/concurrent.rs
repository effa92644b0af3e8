use std::hash::Hash;

use super::Chain;
use crate::engine::{Many, Operator};
use crate::ops::{
    ByKey, Checkpoints, InOrder, InScope, MapConcurrent, Order, Runner, Scope, Spawned, Tag,
    Unordered, Untagged,
};

/// How many items beyond the limit `in_order_by_key` holds, unless `read_ahead` says otherwise.
const READ_AHEAD_BY_KEY: usize = 1024;

pub(super) type Calls<O, F, R, U, E> = Chain<MapConcurrent<O, F, R, U, E>, U, E, Many>;

/// # A call for each item
impl<O: Operator<Ok = T, Err = E, Shape = Many>, T, E> Chain<O, T, E, Many> {
    /// Makes a call for each item, up to `limit` at once, and yields each output as a value when
    /// its call ends. The manual has a [page on it](crate::manual::pipelines).
    ///
    /// A call that fails is an output like any other, and the stream goes on. The calls run in
    /// tasks, so a slow consumer does not hold them up. They take along the propagated
    /// [deadline](crate::deadline) and, with the feature `tracing`, the current span. For calls
    /// that borrow, use [`map_concurrent_scoped`](Self::map_concurrent_scoped).
    ///
    /// An item is read only while the stream is polled, and counts towards the limit until its
    /// output is yielded. The timeouts above, other than a total, count neither the time at the
    /// limit nor the consumer's time. While 128 calls or more are running or have an output that
    /// waits, each such output lets only one more item be read.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration, tokio::time::sleep};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{TryStreamExt, stream};
    ///
    /// let outputs = stream::iter([60, 2, 1]).map_concurrent(2, |item| async move {
    ///     (item, sleep(secs(item)).timeout_total(secs(10)).await.is_ok())
    /// });
    ///
    /// assert_eq!(outputs.try_collect::<Vec<_>>().await, Ok(vec![(2, true), (1, true), (60, false)]));
    /// # }
    /// ```
    ///
    /// # How it ends
    ///
    /// | What happens | The items that have been read |
    /// |---|---|
    /// | The operators above end or fail, also by a total or a signal written there. | All are called and yielded first. A retry below waits for that, and one above does not. |
    /// | A [`stop_on`](Self::stop_on) below has its signal. | The same, and no more are read. |
    /// | A total below passes. | Running calls are dropped, even if the consumer is busy. The outputs that are ready are yielded first. |
    /// | A [`cancel_on`](Self::cancel_on) or another timeout below ends the stream. | The same, when the stream is next polled. |
    /// | The stream is dropped, a `check` below refuses an output, or a call panics. | All are dropped. |
    ///
    /// If a retry below follows the loss of items, a [`resume_stream`](crate::resume_stream) goes
    /// back to the first of them. The items that had overtaken it are then called again.
    ///
    /// To end the calls on a signal while the consumer is busy, cancel the consumer, which drops the
    /// stream: `outputs.for_each(handle).into_chain().cancel_on(signal)`.
    ///
    /// # Panics
    ///
    /// If `limit` is zero; `usize::MAX` is no limit. A call's panic is resumed in the consumer.
    #[doc(alias("buffer_unordered", "for_each_concurrent", "flatMap", "mergeMap", "JoinSet"))]
    #[track_caller]
    pub fn map_concurrent<F, C, U>(self, limit: usize, call: F) -> Calls<O, F, Spawned<C, U>, U, E>
    where
        F: FnMut(T) -> C,
        C: Future<Output = U> + Send + 'static,
        U: Send + 'static,
    {
        chain!(MapConcurrent::new(into_op!(self), limit, call, Spawned::new()))
    }

    /// [`map_concurrent`](Self::map_concurrent) for calls that borrow, or are not `Send`.
    ///
    /// Such calls cannot have tasks. So `consume` is given the stream, and the future that this
    /// returns polls the calls beside it, whatever it awaits. That future gives the result of
    /// `consume`, and then drops any calls that are left. If the stream outlives it, the stream
    /// fails with [`Cancelled`](crate::ErrorKind::Cancelled).
    ///
    /// ```
    /// # use persevere::prelude::*;
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{TryStreamExt, stream};
    ///
    /// let prices = vec![10, 20, 30];
    /// let price_of = async |id: usize| prices[id];
    ///
    /// let found = stream::iter([2, 0]).map_concurrent_scoped(
    ///     8,
    ///     |id| price_of(id),
    ///     |outputs| outputs.in_order().try_collect::<Vec<_>>(),
    /// );
    /// assert_eq!(found.await, Ok(vec![30, 10]));
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// As `map_concurrent` does.
    #[track_caller]
    pub fn map_concurrent_scoped<F, C, U, W: Future>(
        self,
        limit: usize,
        call: F,
        consume: impl FnOnce(Calls<O, F, InScope<C, U>, U, E>) -> W,
    ) -> Scope<W, C, U>
    where
        F: FnMut(T) -> C,
        C: Future<Output = U>,
    {
        let (of_stream, of_scope) = InScope::pair();
        let outputs = chain!(MapConcurrent::new(into_op!(self), limit, call, of_stream));
        Scope::new(consume(outputs), of_scope)
    }
}

/// # Settings of `map_concurrent`
impl<O, F, R, G, T, U, V, E> Chain<MapConcurrent<O, F, R, U, E, Unordered, G>, V, E, Many>
where
    O: Operator<Ok = T, Err = E, Shape = Many>,
    F: FnMut(T) -> R::Future,
    R: Runner<Output = U>,
    G: Tag<T, U, Tagged = V>,
{
    /// Yields the outputs of the [`map_concurrent`](Chain::map_concurrent) directly above in the
    /// order of their items.
    ///
    /// An output that waits for an earlier one still counts towards the limit, unless
    /// [`read_ahead`](Chain::read_ahead) makes room. It is dropped if that earlier call is.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration, tokio::time::sleep};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{TryStreamExt, stream};
    ///
    /// let wait = |secs| async move { sleep(Duration::from_secs(secs)).await; secs };
    /// let outputs = stream::iter([3, 1, 2]).map_concurrent(3, wait).in_order();
    ///
    /// assert_eq!(outputs.try_collect::<Vec<_>>().await, Ok(vec![3, 1, 2]));
    /// # }
    /// ```
    #[doc(alias("buffered", "flatMapSequential"))]
    pub fn in_order(self) -> Chain<MapConcurrent<O, F, R, U, E, InOrder<U>, G>, V, E, Many> {
        chain!(into_op!(self).with_order(InOrder::new()))
    }

    /// Has the [`map_concurrent`](Chain::map_concurrent) directly above call the items of one key
    /// one after another. Each starts once the output before it has been yielded.
    ///
    /// An item that waits for its key leaves its place to other keys. To bound the memory, reading
    /// pauses while 1,024 items more than the limit are held; [`read_ahead`](Chain::read_ahead)
    /// changes that number.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration, tokio::time::sleep};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{TryStreamExt, stream};
    ///
    /// let outputs = stream::iter([("ann", 9), ("ann", 1), ("bob", 2)])
    ///     .map_concurrent(2, |(_, secs)| async move { sleep(Duration::from_secs(secs)).await; secs })
    ///     .in_order_by_key(|&(user, _)| user);
    ///
    /// assert_eq!(outputs.try_collect::<Vec<_>>().await, Ok(vec![2, 9, 1]));
    /// # }
    /// ```
    #[doc(alias("groupBy", "partition"))]
    pub fn in_order_by_key<H: FnMut(&T) -> K, K: Hash + Eq + Clone>(
        mut self,
        key: H,
    ) -> Chain<MapConcurrent<O, F, R, U, E, ByKey<H, K, T>, G>, V, E, Many> {
        self.op.window.read_ahead.get_or_insert(READ_AHEAD_BY_KEY);
        chain!(into_op!(self).with_order(ByKey::new(key)))
    }
}

impl<O, F, R, S, T, U, E> Chain<MapConcurrent<O, F, R, U, E, S, Untagged>, U, E, Many>
where
    O: Operator<Ok = T, Err = E, Shape = Many>,
    F: FnMut(T) -> R::Future,
    R: Runner<Output = U>,
    S: Order<T, U>,
{
    /// Pairs each output of the [`map_concurrent`](Chain::map_concurrent) directly above with the
    /// position that is safe to commit once you have handled it and the outputs before it.
    ///
    /// That is the `position` of the last item up to which every output has been yielded, or `None`
    /// if this output has not moved it. A call that has failed is done too. Write any retry of the
    /// stream above `map_concurrent`.
    ///
    /// An output that a filter below drops takes its checkpoint along, and a later one makes up for
    /// it.
    ///
    /// Every other `map_concurrent` that polls this one, or is polled by its source, yields as with
    /// [`in_order`](Chain::in_order), so that no checkpoint overtakes an item. That holds across
    /// adapters of other crates, such as `map_ok` and `boxed`. It cannot hold across a channel, where
    /// neither polls the other, for an adapter that reorders by itself, such as `buffer_unordered`, or
    /// for items that an earlier stage had read before this one first polled it.
    ///
    /// A `map_concurrent` within a call keeps its own order. So to race several calls for each item,
    /// do that in the call of a `map_concurrent`, and not in a `then` above.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration, tokio::time::sleep};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{TryStreamExt, stream};
    ///
    /// let outputs = stream::iter([(100, 2), (101, 1), (102, 3)])
    ///     .map_concurrent(3, |(offset, secs)| async move { sleep(Duration::from_secs(secs)).await; offset })
    ///     .with_checkpoint(|&(offset, _)| offset);
    ///
    /// let seen = outputs.try_collect::<Vec<_>>().await.unwrap();
    /// assert_eq!(seen, [(101, None), (100, Some(101)), (102, Some(102))]);
    /// # }
    /// ```
    #[doc(alias("watermark", "commit", "offset"))]
    pub fn with_checkpoint<H: FnMut(&T) -> P, P>(
        self,
        position: H,
    ) -> Chain<MapConcurrent<O, F, R, U, E, S, Checkpoints<H, P>>, (U, Option<P>), E, Many> {
        chain!(into_op!(self).with_tag(Checkpoints::new(position)))
    }
}

impl<O, F, R, S, G, U, V, E> Chain<MapConcurrent<O, F, R, U, E, S, G>, V, E, Many> {
    /// Lets the [`map_concurrent`](Chain::map_concurrent) directly above hold this many `items`
    /// more than its limit, while they wait for their turn in an order. No more calls run at once.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration, tokio::time::{Instant, sleep}};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{StreamExt, stream};
    ///
    /// let began = Instant::now();
    /// let outputs = stream::iter([3, 1, 1, 1]).map_concurrent(2, |n| sleep(secs(n)));
    ///
    /// assert_eq!(outputs.in_order().read_ahead(2).count().await, 4);
    /// assert_eq!(began.elapsed(), secs(3));
    /// # }
    /// ```
    pub fn read_ahead(mut self, items: usize) -> Self {
        self.op.window.read_ahead = Some(items);
        self
    }
}
