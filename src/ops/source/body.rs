//! The three things that an attempt can be, behind one way to poll them.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_core::Stream;
use pin_project::pin_project;

use super::{IntoResult, Item, Resubscribe};
use crate::engine::{Many, One, Shape};

/// The user's side of one attempt.
pub trait Body {
    type Ok;
    type Err;
    type Shape: Shape;

    /// A stream's `poll_body` is called only once this has succeeded.
    #[inline]
    fn poll_connect(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<(), Self::Err>> {
        Poll::Ready(Ok(()))
    }

    fn poll_body(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Self::Ok, Self::Err>>>;
}

/// A body that is made from `R`, which is what the user's closure returns.
pub trait FromClosure<R>: Body {
    fn from_closure(made: R) -> Self;
}

/// A future.
#[pin_project]
pub struct FutureBody<F>(#[pin] pub(crate) F);

impl<F: Future<Output: IntoResult>> Body for FutureBody<F> {
    type Ok = <F::Output as IntoResult>::Ok;
    type Err = <F::Output as IntoResult>::Err;
    type Shape = One;

    #[inline]
    fn poll_body(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Self::Ok, Self::Err>>> {
        self.project().0.poll(cx).map(|output| Some(output.into_result()))
    }
}

impl<R: IntoFuture<IntoFuture = F>, F: Future<Output: IntoResult>> FromClosure<R>
    for FutureBody<F>
{
    #[inline]
    fn from_closure(made: R) -> Self {
        Self(made.into_future())
    }
}

#[diagnostic::do_not_recommend]
impl<F: Resubscribe> Resubscribe for FutureBody<F> {
    fn resubscribe(&self) -> Self {
        Self(self.0.resubscribe())
    }
}

/// A stream.
#[pin_project]
pub struct StreamBody<S>(#[pin] pub(crate) S);

impl<S: Stream<Item: IntoResult>> Body for StreamBody<S> {
    type Ok = <S::Item as IntoResult>::Ok;
    type Err = <S::Item as IntoResult>::Err;
    type Shape = Many;

    #[inline]
    fn poll_body(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Self::Ok, Self::Err>>> {
        self.project().0.poll_next(cx).map(|item| item.map(IntoResult::into_result))
    }
}

impl<S: Stream<Item: IntoResult>> FromClosure<S> for StreamBody<S> {
    #[inline]
    fn from_closure(stream: S) -> Self {
        Self(stream)
    }
}

#[diagnostic::do_not_recommend]
impl<S: Resubscribe> Resubscribe for StreamBody<S> {
    fn resubscribe(&self) -> Self {
        Self(self.0.resubscribe())
    }
}

/// A future of a stream, and then that stream.
#[pin_project(project = ConnectProjection)]
pub enum ConnectBody<F, S> {
    Connecting(#[pin] F),
    Connected(#[pin] S),
}

impl<F: Future<Output = Result<S, E>>, S: Stream<Item: Item<E>>, E> Body for ConnectBody<F, S> {
    type Ok = <S::Item as Item<E>>::Ok;
    type Err = E;
    type Shape = Many;

    fn poll_connect(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        if let ConnectProjection::Connecting(future) = self.as_mut().project() {
            let stream = ready!(future.poll(cx))?;
            self.set(Self::Connected(stream));
        }
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn poll_body(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Self::Ok, E>>> {
        let ConnectProjection::Connected(stream) = self.project() else {
            unreachable!("`poll_connect` has succeeded")
        };
        stream.poll_next(cx).map(|item| item.map(Item::into_result))
    }
}

impl<R: IntoFuture<IntoFuture = F>, F, S> FromClosure<R> for ConnectBody<F, S>
where
    Self: Body,
{
    #[inline]
    fn from_closure(made: R) -> Self {
        Self::Connecting(made.into_future())
    }
}
