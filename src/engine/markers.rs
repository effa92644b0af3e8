//! The traits through which the compiler checks where an operator is written.

use super::{Forkable, Many, One, Operator};

pub trait Sealed {}

/// An operator that makes attempts. It has no waits and no deadline.
pub trait Source {}

impl<S: Source> Sealed for S {}
#[diagnostic::do_not_recommend]
impl<S: Source> NoTotal for S {}
#[diagnostic::do_not_recommend]
impl<S: Source> SingleAttempt for S {}

// `T` and `E` are parameters because an associated type in a helper's signature breaks `Send`.

/// The operators of a future chain with value `T` and failure `E`.
pub trait FutureOp<T, E>: Operator<Ok = T, Err = E, Shape = One> {}

impl<O: Operator<Ok = T, Err = E, Shape = One>, T, E> FutureOp<T, E> for O {}

/// The operators of a stream chain with item `T` and failure `E`.
///
/// ```
/// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use futures::{StreamExt, stream};
/// use persevere::{Chain, op::{Many, StreamOp}};
///
/// fn prices() -> Chain<impl StreamOp<u32, &'static str>, u32, &'static str, Many> {
///     defer_stream(|| stream::iter([Ok(7), Err("reset")])).retry_when(|_| true, fixed(secs(1)))
/// }
///
/// assert_eq!(prices().take(2).collect::<Vec<_>>().await, [Ok(7), Ok(7)]);
/// # }
/// ```
pub trait StreamOp<T, E>: Operator<Ok = T, Err = E, Shape = Many> {}

impl<O: Operator<Ok = T, Err = E, Shape = Many>, T, E> StreamOp<T, E> for O {}

/// The chain can start again, as `retry_when` and `repeat` require.
#[diagnostic::on_unimplemented(
    message = "this chain runs once, so it cannot be started again",
    label = "needs a way to make a fresh attempt",
    note = "if there is a `.map`, `.map_ok` or `.and_then` between two operators, write `.map_value` in its place",
    note = "if it begins with a plain future or stream, begin with `defer(|| make_the_future())` or `defer_stream(|| make_the_stream())`",
    note = "if the chain has a `cancel_on`, `stop_on`, `heartbeat`, `connection_events` or `with_checkpoint`, move it below `retry_when`, `repeat` and `hedge`"
)]
pub trait Restart: Restartable {}

pub trait Restartable {
    /// Called while the chain is built, by an operator that will start this one again.
    #[doc(hidden)]
    fn expect_restarts(&mut self) {}
}

/// The chain has no total deadline, as `retry_when` and `hedge` require.
#[diagnostic::on_unimplemented(
    message = "`timeout_total` is written above a retry or a `hedge`, so it would restart on every retry",
    label = "the total deadline must come after this",
    note = "move `timeout_total` below, or use `timeout_each` to limit one attempt",
    note = "if all of the above is one attempt of an outer retry, write `.as_attempt()` first"
)]
pub trait NoTotal: Sealed {}

/// The chain has no waits and no total deadline, as `timeout_each` requires.
#[diagnostic::on_unimplemented(
    message = "`timeout_each` is written below a retry, `repeat`, `timeout_total` or a guard, so it would count waits, or below `timeout_first`",
    label = "this is more than one attempt, or has `timeout_first`",
    note = "move `timeout_each` above them, or use `timeout_total` to limit the whole",
    note = "on a stream, write `.timeout_connect(..).timeout_each(..).timeout_first(..)` in that order, and `heartbeat` later",
    note = "if all of the above is one attempt of an outer retry, write `.as_attempt()` first"
)]
pub trait SingleAttempt: Sealed {}

/// The chain can run several attempts at once, as `hedge` requires.
#[diagnostic::on_unimplemented(
    message = "`hedge` cannot run two attempts of this chain at once",
    note = "begin with `defer` or `defer_with`: a plain future runs once, and `defer_mut` lends its state to one attempt at a time",
    note = "a guard above `hedge` must be `Clone`, or be given by reference",
    note = "if the chain has a `cancel_on`, `stop_on`, `retry_until` or `with_summary`, move it below `hedge`"
)]
pub trait Fork: Restart + Forkable {}

#[diagnostic::do_not_recommend]
impl<O: Restart + Forkable> Fork for O {}

/// The shape of a future, for the operators that have no meaning on a stream.
#[diagnostic::on_unimplemented(
    message = "this operator is for futures, and the chain is a stream",
    note = "if the chain has a `repeat`, move that below",
    note = "on a stream, `check` and `retry_when` reconnect after an unwanted item, and `timeout_each` limits the wait for one"
)]
pub trait FutureShape {}

#[diagnostic::do_not_recommend]
impl FutureShape for One {}

/// `inherit!(Check[F]: Restart)` makes `Stack<O, Check<F>>` `Restart` whenever `O` is.
macro_rules! inherit {
    ($layer:ident $params:tt: $($marker:ident),*) => {
        $(inherit!(@one $marker $layer $params);)*
    };
    (@one $marker:ident $layer:ident [$($param:ident),*]) => {
        #[diagnostic::do_not_recommend]
        impl<O: $crate::engine::$marker, $($param),*> $crate::engine::$marker
            for $crate::engine::Stack<O, $layer<$($param),*>> {}
    };
}
pub(crate) use inherit;
