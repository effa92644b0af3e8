use std::{
    marker::PhantomData,
    num::NonZeroU32,
    pin::Pin,
    task::{Poll, ready},
};

use super::body::Body;
use crate::{
    engine::{Connection, ErrorSlot, Observers, PollState, Scope, Shape, Signal, Stop},
    observe::Event,
};

/// Counts, polls and drops the attempts of a source.
///
/// The attempt's body is beside it in the source and not in it, which saves a debug build a copy.
pub struct Slot<S> {
    /// The number of the running attempt.
    number: Option<NonZeroU32>,
    is_connecting: bool,
    shape: PhantomData<S>,
}

impl<S> Slot<S> {
    pub(crate) const EMPTY: Self = Self { number: None, is_connecting: false, shape: PhantomData };
}

impl<S: Shape> Slot<S> {
    #[inline]
    pub(crate) fn is_running(&self) -> bool {
        self.number.is_some()
    }

    #[inline]
    pub(crate) fn start(&mut self, state: &mut PollState, scope: Scope) {
        let number = NonZeroU32::MIN.saturating_add(*state.attempts());
        (self.number, self.is_connecting) = (Some(number), S::MANY);
        *state.attempts() = number.get();
        if !(scope.reports.is_empty() && scope.observers.is_empty()) {
            Self::announce_start(number.get(), state, scope);
        }
    }

    fn announce_start(attempt: u32, state: &mut PollState, scope: Scope) {
        scope.report(|report| {
            report.started = report.started.saturating_add(1);
            report.started_at = report.started_at.or(Some(state.now()));
            if S::MANY {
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

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn poll<B: Body<S>>(
        &mut self,
        mut body: Pin<&mut Option<B>>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<B::Err>,
    ) -> Signal<B::Ok> {
        let Some(mut running) = body.as_mut().as_pin_mut() else {
            unreachable!("a source makes a body")
        };
        let mut poll = || {
            if S::MANY && self.is_connecting {
                ready!(running.as_mut().poll_connect(state.cx))?;
                self.connected(state, scope);
            }
            running.as_mut().poll_body(state.cx)
        };
        let polled = poll();
        state.user_code_ran();
        let signal = match polled {
            Poll::Pending => return Signal::Pending,
            Poll::Ready(Some(Ok(item))) if S::MANY => return Signal::Value(item),
            Poll::Ready(Some(Ok(value))) => Signal::Value(value),
            Poll::Ready(Some(Err(failure))) => {
                error.fail(failure, state, scope);
                Signal::Failed
            }
            Poll::Ready(None) => Signal::End,
        };
        set(body, || None);
        self.end(state, scope, error);
        signal
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn stop<B>(&mut self, body: Pin<&mut Option<B>>, why: Stop, observers: Observers) {
        set(body, || None);
        if let Some(number) = self.number.take() {
            observers.emit(&Event::AttemptEnded { attempt: number.get(), outcome: why.outcome() });
        }
    }
}

/// `Pin::set` in two frames, so that a debug build's copies of a large body, while making it and
/// while storing it, are not on the stack together.
#[inline]
pub(crate) fn set<T>(place: Pin<&mut T>, make: impl FnOnce() -> T) {
    #[inline]
    fn store<T>(mut place: Pin<&mut T>, value: T) {
        place.set(value);
    }
    store(place, make());
}
