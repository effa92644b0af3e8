use std::mem;
use std::pin::Pin;
use std::task::Poll;

use pin_project::pin_project;

use crate::base::{Cause, Error};
use crate::engine::{Closure, Cx, Forkable, Layer, One, Operator, Signal, Stopping, inherit};
use crate::observe::Event;

#[pin_project]
pub struct Fallback<P, F, R, E> {
    #[pin]
    answer: Option<R>,
    closures: Closure<(P, F)>,
    /// The failure that the answer stands in for, in case a deadline cuts the answer too.
    last_failure: Option<E>,
}

inherit!(Fallback[P, F, R, E]: Restart, NoTotal, SingleAttempt);

impl<P, F, R, E> Fallback<P, F, R, E> {
    pub(crate) fn new(filter: P, make: F) -> Self {
        Self { answer: None, closures: Closure(Some((filter, make))), last_failure: None }
    }
}

impl<O, P, F, I, R, E> Layer<O> for Fallback<P, F, R, E>
where
    O: Operator<Err = E, Shape = One>,
    P: FnMut(&Error<E>) -> bool,
    F: FnMut(&Error<E>) -> I,
    I: IntoFuture<IntoFuture = R>,
    R: Future<Output = Result<O::Ok, E>>,
{
    type Err = E;
    type Shape = One;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<E>) -> Signal<O::Ok> {
        let mut this = self.project();
        if this.answer.is_none() {
            let signal = inner.poll_op(cx.reborrow());
            let Signal::Failed = signal else { return signal };
            let (filter, make) = this.closures.get();
            cx.state.user_code_ran();
            if matches!(cx.error.get().cause, Cause::Cancelled) || !filter(cx.error.get()) {
                return Signal::Failed;
            }
            if cx.may_start() {
                cx.emit(|error| Event::FallbackStarted { cause: error.view() });
                this.answer.set(Some(make(cx.error.get()).into_future()));
            }
            *this.last_failure = cx.error.recover();
        }
        let Some(answer) = this.answer.as_mut().as_pin_mut() else { return Signal::Pending };
        let polled = answer.poll(cx.state.cx);
        cx.state.user_code_ran();
        let Poll::Ready(result) = polled else { return Signal::Pending };
        this.answer.set(None);
        *this.last_failure = None;
        match result {
            Ok(value) => Signal::Value(value),
            Err(failure) => cx.fail(failure),
        }
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<E> {
        let mut this = self.project();
        this.answer.set(None);
        inner.stop(stop).or(this.last_failure.take())
    }
}

impl<P, F, R, E> Forkable for Fallback<P, F, R, E> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self { answer: None, closures: Closure(None), last_failure: None }
    }

    fn swap_closures(self: Pin<&mut Self>, other: Pin<&mut Self>) {
        mem::swap(self.project().closures, other.project().closures);
    }
}
