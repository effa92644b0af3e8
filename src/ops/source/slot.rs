use std::{
    num::NonZeroU32,
    pin::Pin,
    task::{Poll, ready},
};

use pin_project::pin_project;

use super::body::Body;
use crate::{
    engine::{Connection, ErrorSlot, Observers, PollState, Scope, Shape, Signal, Stop},
    observe::Event,
};

/// The place where a source's attempt runs. Every attempt is counted, polled and dropped here.
#[pin_project]
pub(super) struct Slot<B> {
    #[pin]
    pub(super) body: Option<B>,
    pub(super) attempt: Current,
}

/// What is known of the running attempt, whatever its type.
#[derive(Default)]
pub(super) struct Current {
    number: Option<NonZeroU32>,
    is_connecting: bool,
}

impl Current {
    #[inline]
    pub(super) fn is_running(&self) -> bool {
        self.number.is_some()
    }

    #[inline]
    fn start(&mut self, is_stream: bool, state: &mut PollState, scope: Scope) {
        let number = NonZeroU32::MIN.saturating_add(*state.attempts());
        *self = Self { number: Some(number), is_connecting: is_stream };
        *state.attempts() = number.get();
        if !(scope.reports.is_empty() && scope.observers.is_empty()) {
            self.announce_start(number.get(), state, scope);
        }
    }

    fn announce_start(&self, attempt: u32, state: &mut PollState, scope: Scope) {
        scope.report(|report| {
            report.started = report.started.saturating_add(1);
            report.started_at = report.started_at.or(Some(state.now()));
            if self.is_connecting {
                report.connection = Some(Connection::Down);
            }
        });
        state.emit(scope.observers, || Event::AttemptStarted { attempt });
    }

    fn connected(&mut self, state: &mut PollState, scope: Scope) {
        self.is_connecting = false;
        state.user_code_ran();
        scope.report(|report| report.connection = Some(Connection::UpSince(state.now())));
    }

    #[inline]
    fn end<E>(&mut self, state: &mut PollState, scope: Scope, error: &mut ErrorSlot<E>) {
        #[cold]
        #[inline(never)]
        fn emit<E>(attempt: u32, state: &mut PollState, to: Observers, error: &mut ErrorSlot<E>) {
            state.emit(to, || Event::AttemptEnded { attempt, outcome: error.outcome() });
        }
        if let Some(number) = self.number.take().filter(|_| !scope.observers.is_empty()) {
            emit(number.get(), state, scope.observers, error);
        }
    }

    fn stop(&mut self, why: Stop, observers: Observers) {
        if let Some(number) = self.number.take() {
            observers.emit(&Event::AttemptEnded { attempt: number.get(), outcome: why.outcome() });
        }
    }
}

impl<B> Slot<B> {
    #[inline]
    pub(super) fn empty() -> Self {
        Self { body: None, attempt: Current::default() }
    }

    #[inline]
    pub(super) fn fill(self: Pin<&mut Self>, body: B) {
        self.project().body.set(Some(body));
    }

    #[cold]
    #[inline(never)]
    pub(super) fn stop(self: Pin<&mut Self>, why: Stop, observers: Observers) {
        let this = self.project();
        clear(this.body);
        this.attempt.stop(why, observers);
    }
}

/// Apart, so that a debug build's room for a whole `None` is not on the stack during a poll.
#[inline]
fn clear<B>(mut body: Pin<&mut Option<B>>) {
    body.set(None);
}

impl<B: Body> Slot<B> {
    #[inline]
    pub(super) fn start(self: Pin<&mut Self>, state: &mut PollState, scope: Scope) {
        self.project().attempt.start(B::Shape::MANY, state, scope);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn poll(
        self: Pin<&mut Self>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<B::Err>,
    ) -> Signal<B::Ok> {
        let mut this = self.project();
        let Some(mut body) = this.body.as_mut().as_pin_mut() else {
            unreachable!("a source fills its slot")
        };
        let mut poll = || {
            if B::Shape::MANY && this.attempt.is_connecting {
                ready!(body.as_mut().poll_connect(state.cx))?;
                this.attempt.connected(state, scope);
            }
            body.as_mut().poll_body(state.cx)
        };
        let polled = poll();
        state.user_code_ran();
        let signal = match polled {
            Poll::Pending => return Signal::Pending,
            Poll::Ready(Some(Ok(item))) if B::Shape::MANY => return Signal::Value(item),
            Poll::Ready(Some(Ok(value))) => Signal::Value(value),
            Poll::Ready(Some(Err(failure))) => {
                error.fail(failure, state, scope);
                Signal::Failed
            }
            Poll::Ready(None) => Signal::End,
        };
        clear(this.body);
        this.attempt.end(state, scope, error);
        signal
    }
}
