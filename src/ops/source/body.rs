//! The three things that an attempt can be, behind one way to poll them.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_core::Stream;
use pin_project::pin_project;

use super::{IntoResult, Item, Resubscribe};
use crate::engine::{Many, One, Run, Shape};

/// The user's side of one attempt.
pub trait Body {
    type Ok;
    type Err;
    type Shape: Shape;

    fn poll_body(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
    ) -> Poll<Option<Result<Self::Ok, Self::Err>>>;
}

/// A body that begins as `R`, which is what the user's closure returns.
pub trait Begin<R>: Body {
    fn begin(made: R) -> Self;
}

/// A future.
#[pin_project]
pub struct Call<F>(#[pin] pub(crate) F);

impl<F: Future<Output: IntoResult>> Body for Call<F> {
    type Ok = <F::Output as IntoResult>::Ok;
    type Err = <F::Output as IntoResult>::Err;
    type Shape = One;

    #[inline]
    fn poll_body(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        _: &mut Run,
    ) -> Poll<Option<Result<Self::Ok, Self::Err>>> {
        self.project().0.poll(cx).map(|output| Some(output.into_result()))
    }
}

impl<R: IntoFuture<IntoFuture = F>, F: Future<Output: IntoResult>> Begin<R> for Call<F> {
    #[inline]
    fn begin(made: R) -> Self {
        Self(made.into_future())
    }
}

#[diagnostic::do_not_recommend]
impl<F: Resubscribe> Resubscribe for Call<F> {
    fn resubscribe(&self) -> Self {
        Self(self.0.resubscribe())
    }
}

/// A stream.
#[pin_project]
pub struct Feed<S>(#[pin] pub(crate) S);

impl<S: Stream<Item: IntoResult>> Body for Feed<S> {
    type Ok = <S::Item as IntoResult>::Ok;
    type Err = <S::Item as IntoResult>::Err;
    type Shape = Many;

    #[inline]
    fn poll_body(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        _: &mut Run,
    ) -> Poll<Option<Result<Self::Ok, Self::Err>>> {
        self.project().0.poll_next(cx).map(|item| item.map(IntoResult::into_result))
    }
}

impl<S: Stream<Item: IntoResult>> Begin<S> for Feed<S> {
    #[inline]
    fn begin(stream: S) -> Self {
        Self(stream)
    }
}

#[diagnostic::do_not_recommend]
impl<S: Resubscribe> Resubscribe for Feed<S> {
    fn resubscribe(&self) -> Self {
        Self(self.0.resubscribe())
    }
}

/// A future of a stream, and then that stream.
#[pin_project(project = ConnectProjection)]
pub enum Connect<F, S> {
    Connecting(#[pin] F),
    Connected(#[pin] S),
}

impl<F: Future<Output = Result<S, E>>, S: Stream<Item: Item<E>>, E> Body for Connect<F, S> {
    type Ok = <S::Item as Item<E>>::Ok;
    type Err = E;
    type Shape = Many;

    #[inline]
    fn poll_body(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
    ) -> Poll<Option<Result<Self::Ok, E>>> {
        loop {
            match self.as_mut().project() {
                ConnectProjection::Connecting(future) => {
                    run.connecting = true;
                    let stream = ready!(future.poll(cx))?;
                    self.set(Self::Connected(stream));
                }
                ConnectProjection::Connected(stream) => {
                    return stream.poll_next(cx).map(|item| item.map(Item::into_result));
                }
            }
        }
    }
}

impl<R: IntoFuture<IntoFuture = F>, F, S> Begin<R> for Connect<F, S>
where
    Self: Body,
{
    #[inline]
    fn begin(made: R) -> Self {
        Self::Connecting(made.into_future())
    }
}
