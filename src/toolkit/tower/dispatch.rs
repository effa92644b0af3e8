//! The source whose attempts are calls of a service.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project::pin_project;
use tower_service::Service;

use crate::base::Cause;
use crate::engine::{Cx, One, Operator, Restart, Restartable, Signal, Source, Stopping};
use crate::ops::source::Slot;

/// The service's future `F` and error `E` are parameters, so that `Send` needs no bound proved.
#[pin_project]
pub struct Dispatch<S, R, C, F, E> {
    #[pin]
    answer: Option<Answer<F, E>>,
    slot: Slot<One>,
    /// The service was not ready, so it may hold a permit or a place in a queue.
    is_queued: bool,
    service: S,
    requests: Requests<R, C>,
}

struct Requests<R, C> {
    /// The caller's own, which may have parts that no copy has.
    first: Option<R>,
    spare: Option<R>,
    copy: C,
}

impl<R, C: FnMut(&R) -> Option<R>> Requests<R, C> {
    fn next(&mut self) -> Option<R> {
        self.first
            .take()
            .or_else(|| (self.copy)(self.spare.as_ref()?).or_else(|| self.spare.take()))
    }
}

/// A call, or the error that the service gave instead of becoming ready.
#[pin_project(project = AnswerProjection)]
enum Answer<F, E> {
    Coming(#[pin] F),
    Broken(Option<E>),
}

impl<F: Future<Output = Result<T, E>>, T, E> Future for Answer<F, E> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        match self.project() {
            AnswerProjection::Coming(future) => future.poll(cx),
            AnswerProjection::Broken(error) => {
                Poll::Ready(Err(error.take().expect("a finished attempt is not polled again")))
            }
        }
    }
}

impl<S, R, C, F, E> Dispatch<S, R, C, F, E> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn new(service: S, first: R, spare: Option<R>, copy: C) -> Self {
        let requests = Requests { first: Some(first), spare, copy };
        Self { answer: None, slot: Slot::EMPTY, is_queued: false, service, requests }
    }
}

impl<S, R, C, F, T, E> Operator for Dispatch<S, R, C, F, E>
where
    S: Service<R, Response = T, Error = E, Future = F> + Clone,
    C: FnMut(&R) -> Option<R>,
    F: Future<Output = Result<T, E>>,
{
    type Ok = T;
    type Err = E;
    type Shape = One;

    fn poll_op(self: Pin<&mut Self>, mut cx: Cx<E>) -> Signal<T> {
        let this = self.project();
        let mut readiness = Ok(());
        if !this.slot.is_running() {
            if this.requests.first.is_none() && this.requests.spare.is_none() {
                return cx.interrupt(Cause::Cancelled, None);
            }
            if !cx.may_start() {
                return Signal::Pending;
            }
            // A check that passes is the beginning of its attempt, so the clock is not read again.
            let polled = this.service.poll_ready(&mut Context::from_waker(cx.state.waker()));
            *this.is_queued = polled.is_pending();
            let Poll::Ready(answer) = polled else { return cx.state.call_user(|| Signal::Pending) };
            readiness = answer;
        }
        this.slot.poll(this.answer, cx, |mut answer, _| {
            answer.set(Some(match readiness {
                Ok(()) => {
                    let request = this.requests.next().expect("there was a request a moment ago");
                    Answer::Coming(this.service.call(request))
                }
                Err(error) => {
                    // tower forbids any further use of the instance that failed.
                    *this.service = this.service.clone();
                    Answer::Broken(Some(error))
                }
            }));
        })
    }

    fn stop(self: Pin<&mut Self>, stop: Stopping) -> Option<E> {
        let this = self.project();
        if mem::take(this.is_queued) {
            // Only dropping a service gives back what it has reserved, and a clone has nothing.
            *this.service = this.service.clone();
        }
        this.slot.stop(this.answer, stop);
        None
    }
}

impl<S, R, C, F, E> Source for Dispatch<S, R, C, F, E> {}
#[diagnostic::do_not_recommend]
impl<S, R, C, F, E> Restart for Dispatch<S, R, C, F, E> {}
impl<S, R, C, F, E> Restartable for Dispatch<S, R, C, F, E> {}
