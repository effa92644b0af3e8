use std::{
    num::NonZeroU32,
    pin::Pin,
    task::{Context, Poll},
};

use pin_project::pin_project;

use super::body::Body;
use crate::{
    engine::{Audience, Fault, Run, Scope, Shape, Signal, Stop},
    observe::Event,
};

/// The place where a source's attempt runs. Every attempt is counted, polled and dropped here.
#[pin_project]
pub(super) struct Slot<B> {
    #[pin]
    pub(super) body: Option<B>,
    /// The number of the running attempt.
    running: Option<NonZeroU32>,
}

impl<B> Slot<B> {
    #[inline]
    pub(super) fn new(body: Option<B>) -> Self {
        Self { body, running: None }
    }

    #[inline]
    pub(super) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    #[inline]
    pub(super) fn fill(self: Pin<&mut Self>, body: B) {
        self.project().body.set(Some(body));
    }

    /// Drops the attempt, and gives its number if it had started.
    #[inline]
    fn clear(self: Pin<&mut Self>) -> Option<u32> {
        let mut this = self.project();
        this.body.set(None);
        this.running.take().map(NonZeroU32::get)
    }
}

impl<B: Body> Slot<B> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn count_attempt(self: Pin<&mut Self>, run: &mut Run, scope: Scope<'_, B::Err>) {
        let number = NonZeroU32::MIN.saturating_add(*run.attempts);
        *self.project().running = Some(number);
        *run.attempts = number.get();
        run.connecting |= B::Shape::MANY;
        run.tell(scope.audience, || Event::AttemptStarted { attempt: number.get() });
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn poll(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
        scope: Scope<'_, B::Err>,
        fault: &mut Fault<B::Err>,
    ) -> Signal<B::Ok> {
        let body = self.as_mut().project().body.as_pin_mut().expect("a source fills its slot");
        let polled = body.poll_body(cx, run);
        run.user_code_ran();
        let signal = match polled {
            Poll::Pending => return Signal::Pending,
            Poll::Ready(Some(Ok(item))) if B::Shape::MANY => return Signal::Value(item),
            Poll::Ready(Some(Ok(value))) => Signal::Value(value),
            Poll::Ready(Some(Err(failure))) => fault.raise(run.failure(scope, failure)),
            Poll::Ready(None) => Signal::End,
        };
        if let Some(attempt) = self.clear() {
            let audience = scope.audience;
            run.tell(audience, || Event::AttemptEnded {
                attempt,
                outcome: audience.outcome(&signal, fault),
            });
        }
        signal
    }

    pub(super) fn stop(self: Pin<&mut Self>, why: Stop, audience: Audience<'_, B::Err>) {
        if let Some(attempt) = self.clear() {
            audience.tell(|| Event::AttemptEnded { attempt, outcome: why.outcome() });
        }
    }
}
