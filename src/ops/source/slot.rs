use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::pin::Pin;
use std::task::{Poll, ready};

use super::body::Body;
use crate::deadline::Effect;
use crate::engine::{
    Connection, Cx, ErrorSlot, Limits, Observers, PollState, Reports, Shape, Signal, Stopping,
};
use crate::observe::{Event, Outcome};

/// Counts, polls and drops the attempts of a source.
///
/// The attempt's body is beside it in the source and not in it, which saves a debug build a copy.
pub struct Slot<S> {
    /// The number of the running attempt.
    number: Option<NonZeroU32>,
    is_connecting: bool,
    effect: Effect,
    shape: PhantomData<S>,
}

impl<S> Slot<S> {
    pub(crate) const EMPTY: Self =
        Self { number: None, is_connecting: false, effect: Effect::None, shape: PhantomData };
}

impl<S: Shape> Slot<S> {
    #[inline]
    pub(crate) fn is_running(&self) -> bool {
        self.number.is_some()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn start<E>(&mut self, is_connecting: bool, cx: Cx<E>) {
        let number = NonZeroU32::MIN.saturating_add(*cx.state.attempts());
        (self.number, self.is_connecting, self.effect) = (Some(number), S::MANY, Effect::None);
        *cx.state.attempts() = number.get();
        if !cx.reports.is_empty() {
            Self::report_start(cx.state, cx.reports, cx.limits);
        }
        if !cx.observers.is_empty() {
            announce_start(number.get(), is_connecting, cx.state, cx.observers);
        }
    }

    #[inline(never)]
    fn report_start(state: &mut PollState, reports: Reports, limits: Limits) {
        let allowed = limits.time_allowed(state.now());
        reports.update(|report| {
            report.started = report.started.saturating_add(1);
            report.started_at = report.started_at.or(Some(state.now()));
            if S::MANY {
                report.connection = Some(Connection::Down);
            } else if report.connection.is_some() || report.recovered_from.is_some() {
                // It follows a failure, and a future has no connection to make.
                report.connection = Some(Connection::Up);
            }
            (report.allowed, report.cut, report.recovered_from) = (Some(allowed), None, None);
            report.limits_silence = false;
        });
    }

    /// Polls the running attempt. If there is none, it starts one, whose body `make` puts in place.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn poll<B: Body<S>>(
        &mut self,
        mut body: Pin<&mut Option<B>>,
        mut cx: Cx<B::Err>,
        make: impl FnOnce(Pin<&mut Option<B>>, &mut Cx<B::Err>),
    ) -> Signal<B::Ok> {
        let is_new = !self.is_running();
        if is_new {
            self.start(B::CONNECTS, cx.reborrow());
        }
        let polled = cx.run_attempt(
            &mut self.effect,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |cx| {
                if is_new {
                    make(body.as_mut(), cx);
                }
                let Some(mut running) = body.as_mut().as_pin_mut() else {
                    unreachable!("a source makes a body")
                };
                if S::MANY && (B::CONNECTS || !cx.reports.is_empty()) && self.is_connecting {
                    ready!(cx.call_user(|cx| {
                        cx.poll_attempt(|task| running.as_mut().poll_connect(task))
                    }))?;
                    self.is_connecting = false;
                    cx.reports.note_connected();
                    if B::CONNECTS {
                        cx.emit(|_| Event::Connected {});
                    }
                }
                cx.poll_attempt(|task| running.as_mut().poll_body(task))
            },
        );
        let signal = match polled {
            Poll::Pending if S::MANY => return cx.streaming(),
            Poll::Ready(Some(Ok(item))) if S::MANY => {
                // A stream that delivers again has got over whatever the deadline did.
                self.effect = Effect::None;
                return Signal::Value(item);
            }
            Poll::Ready(Some(Ok(value))) => Signal::Value(value),
            Poll::Ready(Some(Err(failure))) => cx.fail_after(self.effect, failure),
            Poll::Ready(None) if S::MANY => Signal::End,
            // A future never gives `None`. With no arm for that, no match below is a jump table.
            Poll::Pending | Poll::Ready(None) => return cx.running(),
        };
        set(body, || None);
        if let Some(number) = self.number.take()
            && !cx.observers.is_empty()
        {
            announce_end(number.get(), cx.error, cx.state, cx.observers);
        }
        signal
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn stop<B>(&mut self, body: Pin<&mut Option<B>>, stop: Stopping) {
        set(body, || None);
        self.announce_stop(stop);
    }

    #[inline(never)]
    fn announce_stop(&mut self, stop: Stopping) {
        if let Some(attempt) = self.number.take().map(NonZeroU32::get) {
            stop.observers.emit(&Event::AttemptEnded { attempt, outcome: stop.why.outcome() });
        }
    }
}

#[inline(never)]
fn announce_start(attempt: u32, is_connecting: bool, state: &mut PollState, observers: Observers) {
    state.emit(observers, &Event::AttemptStarted { attempt, is_connecting });
}

#[inline(never)]
fn announce_end<E>(
    attempt: u32,
    error: &mut ErrorSlot<E>,
    state: &mut PollState,
    observers: Observers,
) {
    let error = error.view_if_failed();
    let outcome = match Outcome::of(error.as_ref()) {
        // It stands for a propagated deadline, so it is told as any cut by that deadline is.
        Outcome::Failed(failure) if state.timed_out_by.is_some() => {
            observers.emit(&Event::DeadlinePassed { kind: failure.kind() });
            Outcome::Interrupted(failure.kind())
        }
        outcome => outcome,
    };
    state.emit(observers, &Event::AttemptEnded { attempt, outcome });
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
