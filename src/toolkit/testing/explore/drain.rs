use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use pin_project::pin_project;

use crate::testing::Script;

/// A prompt consumer of a stream under test. It notes when each item comes.
#[pin_project]
#[derive(Debug)]
pub struct Drain<S: Stream, T, E> {
    #[pin]
    pub(super) stream: S,
    pub(super) items: Vec<S::Item>,
    pub(super) script: Script<T, E>,
}

impl<S: Stream, T, E> Future for Drain<S, T, E> {
    type Output = Vec<S::Item>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let Some(item) = ready!(this.stream.as_mut().poll_next(cx)) else {
            return Poll::Ready(mem::take(this.items));
        };
        this.items.push(item);
        this.script.note_delivery();
        // One at a time, so that the explorer's limits can end a stream that is always ready.
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}
