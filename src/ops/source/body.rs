//! The things that an attempt can be, behind one way to poll them.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use pin_project::pin_project;

use super::{IntoResult, Item, MakesFuture, MakesStream};
use crate::base::Tick;
use crate::engine::{Many, One, PollState};

/// The user's side of one attempt, in a chain of shape `S`.
pub trait Body<S> {
    type Ok;
    type Err;
    const CONNECTS: bool = false;

    /// A stream's `poll_body` is called only once this has succeeded.
    fn poll_connect(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<(), Self::Err>> {
        Poll::Ready(Ok(()))
    }

    fn poll_body(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Self::Ok, Self::Err>>>;
}

/// A body that is made from `R`, which is what the user's closure returns.
pub trait FromClosure<R, S>: Body<S> + Sized {
    /// Takes a closure and gives the slot's `Option`, because a debug build would copy the body for
    /// each call that it passed through.
    fn from_closure(make: impl FnOnce() -> R, state: &mut PollState, due: Tick) -> Option<Self>;
}

/// A future if `S` is `One`, and a stream if it is `Many`.
pub trait Gives<S> {
    type Value;

    fn poll_value(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Value>>;
}

impl<F: Future> Gives<One> for F {
    type Value = F::Output;

    #[inline(always)]
    fn poll_value(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<F::Output>> {
        Poll::Ready(Some(ready!(self.poll(cx))))
    }
}

impl<S: Stream> Gives<Many> for S {
    type Value = S::Item;

    #[inline(always)]
    fn poll_value(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        self.poll_next(cx)
    }
}

impl<B: Gives<S, Value: IntoResult>, S> Body<S> for B {
    type Ok = <B::Value as IntoResult>::Ok;
    type Err = <B::Value as IntoResult>::Err;

    fn poll_body(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Self::Ok, Self::Err>>> {
        let Some(value) = ready!(self.poll_value(cx)) else { return Poll::Ready(None) };
        Poll::Ready(Some(value.into_result()))
    }
}

impl<R: MakesFuture<Future = F>, F: Future<Output: IntoResult>> FromClosure<R, One> for F {
    fn from_closure(make: impl FnOnce() -> R, state: &mut PollState, due: Tick) -> Option<F> {
        Some(R::make(make, state, due))
    }
}

impl<R: MakesStream<Stream = S>, S: Stream<Item: IntoResult>> FromClosure<R, Many> for S {
    fn from_closure(make: impl FnOnce() -> R, state: &mut PollState, due: Tick) -> Option<S> {
        Some(R::make(make, state, due))
    }
}

/// A future of a stream, and then that stream.
#[pin_project(project = ConnectProjection)]
pub enum Connect<F, S> {
    Connecting(#[pin] F),
    Connected(#[pin] S),
}

impl<F, S> Connect<F, S> {
    #[inline]
    pub(super) fn stream(self: Pin<&mut Self>) -> Option<Pin<&mut S>> {
        if let ConnectProjection::Connected(stream) = self.project() { Some(stream) } else { None }
    }
}

impl<F: Future<Output = Result<S, E>>, S: Stream<Item: Item<E>>, E> Body<Many> for Connect<F, S> {
    type Ok = <S::Item as Item<E>>::Ok;
    type Err = E;
    const CONNECTS: bool = true;

    fn poll_connect(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        if let ConnectProjection::Connecting(future) = self.as_mut().project() {
            let stream = ready!(future.poll(cx))?;
            self.set(Self::Connected(stream));
        }
        Poll::Ready(Ok(()))
    }

    fn poll_body(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Self::Ok, E>>> {
        let Some(stream) = self.stream() else { unreachable!("`poll_connect` has succeeded") };
        stream.poll_next(cx).map(|item| item.map(Item::into_result))
    }
}

impl<R: MakesFuture<Future = F>, F, S> FromClosure<R, Many> for Connect<F, S>
where
    Self: Body<Many>,
{
    fn from_closure(make: impl FnOnce() -> R, state: &mut PollState, due: Tick) -> Option<Self> {
        Some(Self::Connecting(R::make(make, state, due)))
    }
}

/// A stream of `Result`s with the error `E`, or of plain values.
#[pin_project]
pub struct Items<S, E>(#[pin] S, PhantomData<fn() -> E>);

impl<S: Stream<Item: Item<E>>, E> Body<Many> for Items<S, E> {
    type Ok = <S::Item as Item<E>>::Ok;
    type Err = E;

    fn poll_body(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Self::Ok, E>>> {
        self.project().0.poll_next(cx).map(|item| item.map(Item::into_result))
    }
}

impl<S: Stream<Item: Item<E>>, E> FromClosure<S, Many> for Items<S, E> {
    fn from_closure(make: impl FnOnce() -> S, _: &mut PollState, _: Tick) -> Option<Self> {
        Some(Self(make(), PhantomData))
    }
}
