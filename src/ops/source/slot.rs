use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::pin::Pin;
use std::task::{Poll, ready};

use super::body::Body;
use crate::engine::{
    Connection, Cx, ErrorSlot, Observers, PollState, Report, Reports, Shape, Signal, Stopping,
};
use crate::observe::Event;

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

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn start<E>(&mut self, cx: Cx<E>) {
        let number = NonZeroU32::MIN.saturating_add(*cx.state.attempts());
        (self.number, self.is_connecting) = (Some(number), S::MANY);
        *cx.state.attempts() = number.get();
        if !(cx.reports.is_empty() && cx.observers.is_empty()) {
            Self::announce_start(number.get(), cx.state, cx.reports, cx.observers);
        }
    }

    #[inline(never)]
    fn announce_start(attempt: u32, state: &mut PollState, reports: Reports, observers: Observers) {
        reports.update(|report| {
            report.started = report.started.saturating_add(1);
            report.started_at = report.started_at.or(Some(state.now()));
            if S::MANY {
                report.connection = Some(Connection::Down);
            }
        });
        if !observers.is_empty() {
            observers.emit(&Event::AttemptStarted { attempt });
            state.user_code_ran();
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn poll<B: Body<S>>(
        &mut self,
        mut body: Pin<&mut Option<B>>,
        mut cx: Cx<B::Err>,
    ) -> Signal<B::Ok> {
        let Some(mut running) = body.as_mut().as_pin_mut() else {
            unreachable!("a source makes a body")
        };
        let mut poll = || {
            if S::MANY && (B::CONNECTS || !cx.reports.is_empty()) && self.is_connecting {
                ready!(running.as_mut().poll_connect(cx.state.cx))?;
                self.is_connecting = false;
                cx.state.user_code_ran();
                let is_up = |report: &mut Report| {
                    report.connection = Some(Connection::UpSince(cx.state.now()))
                };
                cx.reports.update(is_up);
            }
            running.as_mut().poll_body(cx.state.cx)
        };
        let polled = poll();
        cx.state.user_code_ran();
        let signal = match polled {
            Poll::Pending => return Signal::Pending,
            Poll::Ready(Some(Ok(item))) if S::MANY => return Signal::Value(item),
            Poll::Ready(Some(Ok(value))) => Signal::Value(value),
            Poll::Ready(Some(Err(failure))) => cx.fail(failure),
            Poll::Ready(None) => Signal::End,
        };
        set(body, || None);
        if let Some(number) = self.number.take().filter(|_| !cx.observers.is_empty()) {
            announce_end(number.get(), cx.error, cx.observers);
            cx.state.user_code_ran();
        }
        signal
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn stop<B>(&mut self, body: Pin<&mut Option<B>>, stop: Stopping) {
        set(body, || None);
        if let Some(attempt) = self.number.take().map(NonZeroU32::get) {
            stop.observers.emit(&Event::AttemptEnded { attempt, outcome: stop.why.outcome() });
        }
    }
}

#[inline(never)]
fn announce_end<E>(attempt: u32, error: &mut ErrorSlot<E>, observers: Observers) {
    observers.emit(&Event::AttemptEnded { attempt, outcome: error.outcome() });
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
