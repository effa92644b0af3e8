use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;
use pin_project::pin_project;

use super::Resubscribe;

/// The future or stream that [`infallible`](crate::PersevereExt::infallible) returns.
#[pin_project]
#[derive(Debug, Clone)]
#[must_use = "futures and streams do nothing until they are polled"]
pub struct AlwaysOk<I>(#[pin] pub(crate) I);

impl<F: Future> Future for AlwaysOk<F> {
    type Output = Result<F::Output, Infallible>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().0.poll(cx).map(Ok)
    }
}

impl<S: Stream> Stream for AlwaysOk<S> {
    type Item = Result<S::Item, Infallible>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.project().0.poll_next(cx).map(|item| item.map(Ok))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

#[diagnostic::do_not_recommend]
impl<I: Resubscribe> Resubscribe for AlwaysOk<I> {
    fn resubscribe(&self) -> Self {
        Self(self.0.resubscribe())
    }
}
