//! The way from a chain's last operator to its open connection.

use std::pin::Pin;

use super::{Connect, Defer};
use crate::engine::{Many, Sealed, Stack, StopOnDrop};

/// The chain's connections are streams of type `S`, as [`connection`](crate::Chain::connection)
/// requires. A function that returns a chain names it beside [`StreamOp`](crate::op::StreamOp).
#[diagnostic::on_unimplemented(
    message = "this chain has no connection to give",
    note = "begin it with `defer_connect` or `resume_stream`",
    note = "if a function returns it, add `+ Connects<Socket>` to the `impl StreamOp` there"
)]
pub trait Connects<S>: Sealed {
    #[doc(hidden)]
    fn connection(self: Pin<&mut Self>) -> Option<Pin<&mut S>>;
}

#[diagnostic::do_not_recommend]
impl<M, F, S> Connects<S> for Defer<M, Connect<F, S>, Many> {
    fn connection(self: Pin<&mut Self>) -> Option<Pin<&mut S>> {
        self.project().body.as_pin_mut()?.stream()
    }
}

#[diagnostic::do_not_recommend]
impl<O: Connects<S>, L, S> Connects<S> for Stack<O, L> {
    fn connection(self: Pin<&mut Self>) -> Option<Pin<&mut S>> {
        self.project().inner.connection()
    }
}

#[diagnostic::do_not_recommend]
impl<O: Connects<S>, S> Connects<S> for StopOnDrop<O> {
    fn connection(self: Pin<&mut Self>) -> Option<Pin<&mut S>> {
        self.project().inner.connection()
    }
}
