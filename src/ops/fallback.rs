use std::mem;
use std::pin::Pin;
use std::task::Poll;

use pin_project::pin_project;

use super::source::FromClosure;
use crate::base::Error;
use crate::deadline::Effect;
use crate::engine::{
    Closure, Connection, Cx, Forkable, Layer, Operator, Same, Shape, Signal, Stopping, inherit,
};
use crate::observe::Event;

#[pin_project]
pub struct Fallback<P, F, R, E> {
    #[pin]
    answer: Option<R>,
    closures: Closure<(P, F)>,
    /// The failure that the answer stands in for, in case a deadline cuts the answer too.
    last_failure: Option<E>,
    effect: Effect,
}

inherit!(Fallback[P, F, R, E]: Restart, NoTotal, SingleAttempt);

impl<P, F, R, E> Fallback<P, F, R, E> {
    pub(crate) fn new(filter: P, make: F) -> Self {
        Self::idle(Closure(Some((filter, make))))
    }

    fn idle(closures: Closure<(P, F)>) -> Self {
        Self { answer: None, closures, last_failure: None, effect: Effect::None }
    }
}

impl<O, P, F, I, R, E> Layer<O> for Fallback<P, F, R, E>
where
    O: Operator<Err = E>,
    P: FnMut(&Error<E>) -> bool,
    F: FnMut(&Error<E>) -> I,
    R: FromClosure<I, O::Shape, Ok = O::Ok, Err = E>,
{
    type Values = Same;
    type Err = E;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<E>) -> Signal<O::Ok> {
        let mut this = self.project();
        let is_new = this.answer.is_none();
        if O::Shape::MANY && !is_new && cx.cuts_connections() {
            return Signal::Pending;
        }
        if is_new {
            let signal = inner.poll_op(cx.reborrow());
            let Signal::Failed = signal else { return signal };
            if cx.error_is_final() || !cx.state.call_user(|| this.closures.get().0(cx.error.get()))
            {
                return Signal::Failed;
            }
            if !cx.may_start() {
                *this.last_failure = cx.error.recover(cx.reports);
                return Signal::Pending;
            }
            cx.emit(|error| Event::FallbackStarted { cause: error.view() });
            *this.effect = Effect::None;
        }
        let polled = cx.run_attempt(this.effect, |cx| {
            if is_new {
                let make = || this.closures.get().1(cx.error.get());
                this.answer.set(R::from_closure(make, cx.state, cx.deadline.due));
                if O::Shape::MANY {
                    cx.reports.update(|report| report.connection = Some(Connection::Up));
                }
                *this.last_failure = cx.error.recover(cx.reports);
            }
            let answer = this.answer.as_mut().as_pin_mut().expect("it was made above");
            cx.poll_attempt(|task| answer.poll_body(task))
        });
        let result = match polled {
            Poll::Pending if O::Shape::MANY => return cx.streaming(),
            Poll::Pending => return cx.running(),
            Poll::Ready(Some(Ok(item))) if O::Shape::MANY => return Signal::Value(item),
            Poll::Ready(result) => result,
        };
        this.answer.set(None);
        *this.last_failure = None;
        match result {
            Some(Ok(value)) => Signal::Value(value),
            Some(Err(failure)) => {
                let failed = cx.fail_after(*this.effect, failure);
                cx.error.get().is_from_fallback = true;
                failed
            }
            None => Signal::End,
        }
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<E> {
        let mut this = self.project();
        this.answer.set(None);
        inner.stop(stop).or(this.last_failure.take())
    }

    fn made_item(&self) -> bool {
        self.answer.is_some()
    }
}

impl<P, F, R, E> Forkable for Fallback<P, F, R, E> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self::idle(Closure(None))
    }

    fn swap_closures(self: Pin<&mut Self>, other: Pin<&mut Self>) {
        mem::swap(self.project().closures, other.project().closures);
    }
}
