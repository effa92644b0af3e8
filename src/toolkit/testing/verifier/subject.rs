//! The future or stream under test, polled only when it has asked to be.

use std::{
    convert::Infallible,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use futures_core::Stream;
use pin_project::pin_project;

use crate::testing::wake_flag::WakeFlag;

/// `None` is the end.
pub(super) type Event<T, E> = Option<Result<T, E>>;

/// Polling through a pointer keeps bounds off the verifier's future, whose `Send` they would hide.
type PollFn<S, T, E> = fn(Pin<&mut S>, &mut Context<'_>) -> Poll<Event<T, E>>;

#[pin_project]
pub(super) struct Source<S, T, E> {
    #[pin]
    subject: S,
    poll: PollFn<S, T, E>,
    is_future: bool,
}

impl<S, T, E> Source<S, T, E> {
    pub(super) fn future(subject: S) -> Self
    where
        S: Future<Output = Result<T, E>>,
    {
        Self { subject, poll: |future, cx| future.poll(cx).map(Some), is_future: true }
    }

    pub(super) fn stream(subject: S) -> Self
    where
        S: Stream<Item = Result<T, E>>,
    {
        Self { subject, poll: S::poll_next, is_future: false }
    }
}

impl<S: Stream> Source<S, S::Item, Infallible> {
    pub(super) fn values(subject: S) -> Self {
        let poll: PollFn<S, _, _> = |stream, cx| stream.poll_next(cx).map(|item| item.map(Ok));
        Self { subject, poll, is_future: false }
    }
}

pub(super) struct Subject<'s, S, T, E> {
    /// `None` once cancelled.
    inner: Pin<&'s mut Option<Source<S, T, E>>>,
    has_ended: bool,
    flag: Arc<WakeFlag>,
}

impl<'s, S, T, E> Subject<'s, S, T, E> {
    pub(super) fn new(inner: Pin<&'s mut Option<Source<S, T, E>>>) -> Self {
        Self { inner, has_ended: false, flag: WakeFlag::new() }
    }

    /// Whether its last event has been given. A future's result is its last.
    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.inner.is_none()
    }

    pub(super) fn cancel(&mut self) {
        self.inner.set(None);
    }

    /// `None` if it was not polled, having nothing to do.
    pub(super) fn poll(&mut self, task: &Waker) -> Option<Poll<Event<T, E>>> {
        let inner = self.inner.as_mut().as_pin_mut().filter(|_| !self.has_ended)?.project();
        if !self.flag.lower(task) {
            return None;
        }
        let waker = Waker::from(Arc::clone(&self.flag));
        let polled = (inner.poll)(inner.subject, &mut Context::from_waker(&waker));
        if let Poll::Ready(event) = &polled {
            self.has_ended = *inner.is_future || event.is_none();
            self.flag.raise();
        }
        Some(polled)
    }
}
