//! Constructors of chains that can make a fresh attempt, and so be retried.

use futures_core::Stream;

// Of two bounds that fail alike the compiler reports the last, so the one with the message is last.

use crate::chain::Chain;
use crate::engine::{Many, One};
use crate::ops::source::{
    Attempt, Connect, Defer, IntoResult, Item, Lend, Lent, MakesFuture, MakesStream, Marks, Plain,
    Resume, Reuse, WithAttempt,
};

/// Begins a chain that calls `make` for the future of each attempt.
///
/// A future runs once, so whatever is to be retried begins here. Nothing is called until the chain
/// is polled.
///
/// ```
/// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// async fn fetch(key: &str) -> std::io::Result<usize> {
///     Ok(key.len())
/// }
///
/// let key = String::from("answer");
/// let length = defer(|| fetch(&key)).retry_when(|_| true, fixed(secs(1)).retries(2)).await;
/// assert_eq!(length.unwrap(), 6);
/// # }
/// ```
///
/// If the compiler says "captured variable cannot escape `FnMut` closure body", the future borrows
/// from the closure. For `&mut` state use [`defer_mut`]; in a `move` closure, clone what each
/// attempt needs and move the clone into an `async move` block.
#[inline]
pub fn defer<M, I, F, T, E>(make: M) -> Chain<Defer<Plain<M>, F, One>, T, E>
where
    M: FnMut() -> I,
    F: Future<Output: IntoResult<Ok = T, Err = E>>,
    I: MakesFuture<Future = F>,
{
    chain!(Defer::new(Plain(make)))
}

/// [`defer`] with a closure that is told the attempt's number and deadline.
///
/// In any other constructor, use [`with_attempt`].
///
/// ```
/// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let mut seen = Vec::new();
///
/// let _ = defer_with(|attempt| {
///     seen.push((attempt.number(), attempt.remaining()));
///     tokio::time::sleep(secs(60))
/// })
/// .timeout_each(secs(3))
/// .retry_when(|_| true, immediate())
/// .timeout_total(secs(5))
/// .await;
///
/// assert_eq!(seen, [(1, Some(secs(3))), (2, Some(secs(2)))]);
/// # }
/// ```
#[inline]
pub fn defer_with<M, I, F, T, E>(make: M) -> Chain<Defer<WithAttempt<M>, F, One>, T, E>
where
    M: FnMut(Attempt) -> I,
    F: Future<Output: IntoResult<Ok = T, Err = E>>,
    I: MakesFuture<Future = F>,
{
    chain!(Defer::new(WithAttempt(make)))
}

/// Tells the closure of any constructor the attempt's number and deadline.
///
/// Return it from that closure in place of the future or stream, which `make` then gives. Whatever
/// changes the closure's own variables must come before it.
///
/// ```
/// # use persevere::{prelude::*, schedule::*};
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use futures::{StreamExt, stream};
///
/// // Each connection gives one entry and drops. The next one goes to the other replica.
/// let connect = |from: u64| with_attempt(move |attempt| async move {
///     let replica = ["west", "east"][attempt.number() as usize % 2];
///     Ok(stream::iter([Ok((from, replica)), Err("dropped")]))
/// });
/// let log = resume_stream(0, connect, |cursor, (entry, _)| *cursor = entry + 1)
///     .retry_when(|_| true, immediate());
///
/// assert_eq!(log.take(2).collect::<Vec<_>>().await, [Ok((0, "east")), Ok((1, "west"))]);
/// # }
/// ```
#[inline]
pub fn with_attempt<M: FnOnce(Attempt) -> R, R>(make: M) -> WithAttempt<M> {
    WithAttempt(make)
}

/// [`defer`] for an operation that needs `&mut` or owned state, which is lent to one attempt at a
/// time.
///
/// The state comes back when an attempt finishes or is dropped, so it survives a timeout. If an
/// attempt has moved it into a task, the next one waits for it, under the chain's deadlines. This
/// makes one allocation.
///
/// ```
/// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// struct Connection { sent: u32 }
///
/// impl Connection {
///     async fn send(&mut self) -> Result<(), &'static str> {
///         self.sent += 1;
///         if self.sent < 3 { Err("busy") } else { Ok(()) }
///     }
/// }
///
/// let mut connection = Connection { sent: 0 };
/// defer_mut(&mut connection, |mut connection| async move { connection.send().await })
///     .retry_when(|_| true, fixed(secs(1)))
///     .await
///     .unwrap();
/// assert_eq!(connection.sent, 3);
/// # }
/// ```
#[doc(alias = "RetryableWithContext")]
pub fn defer_mut<S, M, I, F, T, E>(state: S, make: M) -> Chain<Defer<Lend<S, M>, F, One>, T, E>
where
    M: FnMut(Lent<S>) -> I,
    F: Future<Output: IntoResult<Ok = T, Err = E>>,
    I: MakesFuture<Future = F>,
{
    chain!(Defer::new(Lend::new(state, make)))
}

/// Begins a chain that calls `make` for the stream of each attempt.
///
/// For an `async fn` that gives a stream, use [`defer_connect`].
///
/// ```
/// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use futures::{StreamExt, stream};
///
/// let items = defer_stream(|| stream::iter([Ok(1), Ok(2), Err("dropped")]))
///     .retry_when(|_| true, fixed(secs(1)).retries(1))
///     .map(Result::ok);
///
/// assert_eq!(items.collect::<Vec<_>>().await, [Some(1), Some(2), Some(1), Some(2), None]);
/// # }
/// ```
#[inline]
pub fn defer_stream<M, I, S, T, E>(make: M) -> Chain<Defer<Plain<M>, S, Many>, T, E, Many>
where
    M: FnMut() -> I,
    S: Stream<Item: IntoResult<Ok = T, Err = E>>,
    I: MakesStream<Stream = S>,
{
    chain!(Defer::new(Plain(make)))
}

/// [`defer_stream`] for a stream that has to be connected first.
///
/// Connecting and the stream that it gives are one attempt, and fail with the same error type. A
/// `timeout_each` counts connecting as part of the wait for the first item.
///
/// ```
/// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use futures::{TryStreamExt, stream};
///
/// let mut answers = [Err("refused"), Ok(stream::iter([1, 2]))].into_iter();
/// let items = defer_connect(|| std::future::ready(answers.next().unwrap()))
///     .retry_when(|_| true, fixed(secs(1)));
///
/// assert_eq!(items.try_collect::<Vec<_>>().await, Ok(vec![1, 2]));
/// # }
/// ```
#[inline]
pub fn defer_connect<M, I, F, S, T, E>(
    connect: M,
) -> Chain<Defer<Plain<M>, Connect<F, S>, Many>, T, E, Many>
where
    M: FnMut() -> I,
    F: Future<Output = Result<S, E>>,
    S: Stream<Item: Item<E, Ok = T>>,
    I: MakesFuture<Future = F>,
{
    chain!(Defer::new(Plain(connect)))
}

/// [`defer_connect`] that reconnects from the last delivered item.
///
/// `connect` gets a clone of the cursor, and `advance` moves the cursor past each item as it is
/// handed to the consumer, after all operators. If the source honours the cursor, every item comes
/// exactly once. An item that a [`check`](Chain::check) refuses is read again.
///
/// [`map_value`](Chain::map_value), [`filter_value`](Chain::filter_value),
/// [`transform`](Chain::transform) and the operators of time use an item up. So `advance` runs
/// before them, and the chain keeps a clone of the cursor to go back to.
///
/// ```
/// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use futures::{StreamExt, stream};
///
/// // Each connection gives two entries and drops.
/// async fn subscribe(from: u64) -> Result<impl futures::Stream<Item = Result<u64, ()>>, ()> {
///     Ok(stream::iter([Ok(from), Ok(from + 1), Err(())]))
/// }
///
/// let log = resume_stream(0, subscribe, |cursor, entry| *cursor = entry + 1)
///     .retry_when(|_| true, fixed(secs(1)));
///
/// assert_eq!(log.take(5).collect::<Vec<_>>().await, [0, 1, 2, 3, 4].map(Ok));
/// # }
/// ```
#[inline]
pub fn resume_stream<C, M, I, F, S, A, T, E>(
    cursor: C,
    connect: M,
    advance: A,
) -> Chain<Defer<Resume<C, M, A>, Connect<F, S>, Many>, T, E, Many>
where
    C: Clone,
    M: FnMut(C) -> I,
    F: Future<Output = Result<S, E>>,
    S: Stream<Item: Item<E, Ok = T>>,
    A: FnMut(&mut C, &T),
    I: MakesFuture<Future = F>,
{
    chain!(Defer::new(Resume { cursor, connect, advance, marks: Marks::new() }))
}

/// Begins a chain on a stream that goes on after an `Err` item, as an accept loop does.
///
/// Each attempt polls the same stream, so a retry is only a pause. A timeout does not drop it either.
///
/// ```
/// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use futures::{TryStreamExt, stream};
///
/// let accepted = stream::iter([Ok(1), Err("too many open files"), Ok(2)]);
/// let clients = reuse_stream(accepted)
///     .retry_when(|_| true, exponential(Duration::from_millis(5)))
///     .reset_on_item();
///
/// assert_eq!(clients.try_collect::<Vec<_>>().await, Ok(vec![1, 2]));
/// # }
/// ```
#[inline]
pub fn reuse_stream<S, T, E>(stream: S) -> Chain<Reuse<S>, T, E, Many>
where
    S: Stream<Item: IntoResult<Ok = T, Err = E>>,
{
    chain!(Reuse::new(stream))
}
