//! The traits through which the compiler checks where an operator is written.

use std::pin::Pin;

use super::{Many, One, Operator};

pub trait Sealed {}

// `T` and `E` are parameters because an associated type in a helper's signature breaks `Send`.

/// The operators of a future chain with value `T` and failure `E`.
pub trait FutureOp<T, E>: Operator<Ok = T, Err = E, Shape = One> {}

impl<O: Operator<Ok = T, Err = E, Shape = One>, T, E> FutureOp<T, E> for O {}

/// The operators of a stream chain with item `T` and failure `E`.
pub trait StreamOp<T, E>: Operator<Ok = T, Err = E, Shape = Many> {}

impl<O: Operator<Ok = T, Err = E, Shape = Many>, T, E> StreamOp<T, E> for O {}

/// The chain can start again, as `retry_when` and `repeat` require.
#[diagnostic::on_unimplemented(
    message = "this chain runs once, so it cannot be started again",
    label = "needs a way to make a fresh attempt",
    note = "begin with `defer(|| make_the_future())` or `defer_stream(|| make_the_stream())`",
    note = "if the chain has a `cancel_on`, move it below `retry_when`, `repeat` and `hedge`"
)]
pub trait Restart: Restartable {}

pub trait Restartable {
    /// Called while the chain is built, by an operator that will start this one again.
    #[doc(hidden)]
    fn expect_restarts(&mut self);
}

/// The chain has no total deadline, as `retry_when` and `hedge` require.
#[diagnostic::on_unimplemented(
    message = "`timeout_total` is written above `retry_when` or `hedge`, so it would restart on every retry",
    label = "the total deadline must come after this",
    note = "move `timeout_total` below, or use `timeout_each` to limit one attempt",
    note = "if all of the above is one attempt of an outer tier, write `.as_attempt()` first"
)]
pub trait NoTotal: Sealed {}

/// The chain has no waits and no total deadline, as `timeout_each` requires.
#[diagnostic::on_unimplemented(
    message = "`timeout_each` is written below `retry_when`, `repeat` or `timeout_total`, so it would count waits",
    label = "this is more than one attempt",
    note = "move `timeout_each` above them, or use `timeout_total` to limit the whole",
    note = "if all of the above is one attempt of an outer tier, write `.as_attempt()` first"
)]
pub trait SingleAttempt: Sealed {}

/// The chain can run several attempts at once, as `hedge` requires.
#[diagnostic::on_unimplemented(
    message = "`hedge` cannot run two attempts of this chain at once",
    note = "begin with `defer` or `defer_with`: a plain future runs once, and `defer_mut` lends its state to one attempt at a time",
    note = "if the chain has a `cancel_on`, move it below `hedge`"
)]
pub trait Fork: Restart + Forkable {}

pub trait Forkable {
    /// An idle twin that shares this one's closures.
    #[doc(hidden)]
    fn fork(self: Pin<&mut Self>) -> Self;
}

/// Gives an operator the markers of its `inner`, which is its first type parameter `O`.
macro_rules! inherit {
    ($op:ident $params:tt: $($marker:ident),*) => {
        inherit!(@one Sealed $op $params);
        $(inherit!(@one $marker $op $params);)*
    };
    (@one Sealed $op:ident [$($param:ident),*]) => {
        impl<$($param),*> $crate::engine::Sealed for $op<$($param),*> {}
    };
    (@one Restart $op:ident [O $(, $param:ident)*]) => {
        #[diagnostic::do_not_recommend]
        impl<O: $crate::engine::Restart $(, $param)*> $crate::engine::Restart for $op<O $(, $param)*> {}

        impl<O: $crate::engine::Restart $(, $param)*> $crate::engine::Restartable for $op<O $(, $param)*> {
            #[inline]
            fn expect_restarts(&mut self) {
                self.inner.expect_restarts();
            }
        }
    };
    (@one $marker:ident $op:ident [O $(, $param:ident)*]) => {
        #[diagnostic::do_not_recommend]
        impl<O: $crate::engine::$marker $(, $param)*> $crate::engine::$marker for $op<O $(, $param)*> {}
    };
}
pub(crate) use inherit;
