use std::mem;
use std::pin::Pin;

use super::TimeoutEach;
use crate::base::Span;
use crate::engine::{Closure, Cx, Forkable, Layer, Operator, Same, Signal, Stopping, inherit};
use crate::schedule::{Schedule, Step, fresh_seed};

pub struct TimeoutEachFrom<S> {
    each: TimeoutEach,
    /// Lent like a closure, so that the attempts of a hedge take their limits in turn.
    limits: Closure<(S, Option<Given>)>,
}

inherit!(TimeoutEachFrom[S]: Restart, NoTotal, SingleAttempt);

/// The limit of the latest attempt.
#[derive(Clone, Copy)]
struct Given {
    limit: Span,
    number: u32,
    round: u32,
    /// The chain's count before it. If that still stands, the attempt was rejected, or the limit was zero.
    attempts: u32,
}

impl<S: Schedule> TimeoutEachFrom<S> {
    pub(crate) fn new(schedule: S) -> Self {
        Self { each: TimeoutEach::new(Span::FOREVER), limits: Closure(Some((schedule, None))) }
    }

    fn next_limit<E>(&mut self, cx: Cx<E>) -> Span {
        let (schedule, given) = self.limits.get();
        let (round, attempts) = (cx.round, *cx.state.attempts());
        let latest = given.filter(|given| given.round == round);
        let (number, previous) = match latest {
            Some(latest) if latest.attempts == attempts && latest.limit != Span::ZERO => {
                return latest.limit;
            }
            Some(latest) => (latest.number.saturating_add(1), latest.limit),
            None => (1, Span::ZERO),
        };
        let elapsed = cx.state.now().since(cx.began).duration();
        let step = Step::new(number, elapsed, previous.duration(), fresh_seed());
        let next = cx.state.call_user(|| schedule.delay(&step));
        let limit = next.map(Span::of).or(latest.map(|it| it.limit)).unwrap_or(Span::FOREVER);
        given.insert(Given { limit, number, round, attempts }).limit
    }
}

impl<O: Operator, S: Schedule> Layer<O> for TimeoutEachFrom<S> {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let this = self.get_mut();
        if !this.each.is_running() {
            this.each = TimeoutEach::new(this.next_limit(cx.reborrow()));
        }
        Pin::new(&mut this.each).poll(inner, cx)
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        Pin::new(&mut self.get_mut().each).stop(inner, stop)
    }
}

impl<S> Forkable for TimeoutEachFrom<S> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self { each: TimeoutEach::new(Span::FOREVER), limits: Closure(None) }
    }

    fn swap_closures(mut self: Pin<&mut Self>, mut other: Pin<&mut Self>) {
        mem::swap(&mut self.limits, &mut other.limits);
    }
}
