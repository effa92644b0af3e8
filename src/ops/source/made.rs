//! What a closure of the user's may return: a future or a stream, or one that asks for its attempt.

use futures_core::Stream;

use super::{Attempt, WithAttempt};
use crate::base::{Error, Tick};
use crate::engine::PollState;

#[diagnostic::on_unimplemented(
    message = "this closure must return a future, not `{Self}`",
    note = "for a value that is at hand, write `async {{ Ok(value) }}`",
    note = "for a stream, begin with `defer_stream`"
)]
pub trait MakesFuture: Sized {
    type Future;

    fn make(make: impl FnOnce() -> Self, state: &mut PollState, due: Tick) -> Self::Future;
}

#[diagnostic::do_not_recommend]
impl<I: IntoFuture<IntoFuture = F>, F> MakesFuture for I {
    type Future = F;

    fn make(make: impl FnOnce() -> I, _: &mut PollState, _: Tick) -> F {
        make().into_future()
    }
}

#[diagnostic::do_not_recommend]
impl<F: FnOnce(Attempt) -> I, I: IntoFuture> MakesFuture for WithAttempt<F> {
    type Future = I::IntoFuture;

    fn make(make: impl FnOnce() -> Self, state: &mut PollState, due: Tick) -> I::IntoFuture {
        make().0(Attempt::new(state, due)).into_future()
    }
}

#[diagnostic::on_unimplemented(
    message = "this closure must return a stream, not `{Self}`",
    note = "if it is async and gives a stream once it has connected, begin with `defer_connect` instead"
)]
pub trait MakesStream: Sized {
    type Stream;

    fn make(make: impl FnOnce() -> Self, state: &mut PollState, due: Tick) -> Self::Stream;
}

#[diagnostic::do_not_recommend]
impl<S: Stream> MakesStream for S {
    type Stream = S;

    fn make(make: impl FnOnce() -> S, _: &mut PollState, _: Tick) -> S {
        make()
    }
}

#[diagnostic::do_not_recommend]
impl<F: FnOnce(Attempt) -> S, S: Stream> MakesStream for WithAttempt<F> {
    type Stream = S;

    fn make(make: impl FnOnce() -> Self, state: &mut PollState, due: Tick) -> S {
        make().0(Attempt::new(state, due))
    }
}

/// The closure of a fallback. It is a trait only so that a value in its place gets this message.
#[diagnostic::on_unimplemented(
    message = "a fallback is a closure, not `{Self}`",
    note = "for a value that is at hand, write `|_| async {{ Ok(value) }}`"
)]
pub trait Answers<E, I>: FnMut(&Error<E>) -> I {}

#[diagnostic::do_not_recommend]
impl<F: FnMut(&Error<E>) -> I, E, I> Answers<E, I> for F {}
