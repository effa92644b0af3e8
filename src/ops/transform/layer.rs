//! The layer that runs a [`Transform`].

use std::marker::PhantomData;
use std::mem;
use std::pin::Pin;

use super::relay::Relay;
use super::state::{Keep, Phase, Skipping, Stateful, Stateless, Turn};
use super::{Action, Alarm, Transform};
use crate::base::{Cause, Span};
use crate::engine::{
    Closure, Cx, Forkable, Holder, Layer, New, Operator, Progress, Restart, Shape, Signal,
    SingleAttempt, Stack, Stop, Stopping, Values, inherit,
};

/// `V` is `Same` only if `M` passes each item on or fails, which spares the cursor its marks.
pub struct Transformed<M, V, K> {
    machine: Closure<M>,
    state: K,
    values: PhantomData<fn() -> V>,
}

/// The layer of a machine that may hold items, and makes `U`s of them.
pub(crate) type Holding<M, U, E> = Transformed<M, New<U>, Stateful<E>>;

inherit!(Transformed[M, V, K]: NoTotal);

/// All but a heartbeat: a limit or a reset below it would take a beat for an item.
trait Transparent {}
impl<M, V> Transparent for Transformed<M, V, Stateless> {}
impl<M, V> Transparent for Transformed<M, V, Skipping> {}
impl<M, U, E> Transparent for Transformed<M, New<U>, Stateful<E>> {}

#[diagnostic::do_not_recommend]
impl<O: Restart, M, V, K> Restart for Stack<O, Transformed<M, V, K>> where
    Transformed<M, V, K>: Transparent
{
}
#[diagnostic::do_not_recommend]
impl<O: SingleAttempt, M, V, K> SingleAttempt for Stack<O, Transformed<M, V, K>> where
    Transformed<M, V, K>: Transparent
{
}

impl<M, V, K> Unpin for Transformed<M, V, K> {}

impl<M, V, K: Default> Transformed<M, V, K> {
    #[inline]
    pub(crate) fn new(machine: M) -> Self {
        Self { machine: Closure(Some(machine)), state: K::default(), values: PhantomData }
    }
}

/// One poll of the layer.
struct Run<'a, O: Operator, M, V> {
    inner: Pin<&'a mut O>,
    machine: &'a mut M,
    state: &'a mut Stateful<O::Err>,
    holder: Holder,
    values: PhantomData<V>,
}

impl<O: Operator, M: Transform<O::Ok, O::Err>, V: Values<O::Ok>> Run<'_, O, M, V> {
    #[inline]
    fn note(&mut self, progress: Progress<O::Ok>) {
        if O::Shape::MANY && V::ARE_NEW {
            self.inner.as_mut().note(progress);
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(mut self, mut cx: Cx<O::Err>) -> Signal<M::Output> {
        let mut is_over = false;
        match &mut self.state.phase {
            Phase::Idle => {
                self.state.phase = Phase::Running;
                cx.state.call_user(|| self.machine.on_start(&mut self.state.alarm));
            }
            Phase::Ending(error) => {
                error.take().into_iter().for_each(|error| cx.error.set(*error));
                is_over = true;
            }
            Phase::Draining => {
                if let Some(value) = cx.state.call_user(|| self.machine.flush()) {
                    return Signal::Value(value);
                }
                (self.state.phase, self.state.may_hold) = (Phase::Waiting, false);
                // Nothing above was polled, so nothing would wake a stream that goes on.
                cx.state.waker().wake_by_ref();
                return Signal::Pending;
            }
            _ => {}
        }
        if !is_over && let Some(signal) = self.feed(cx.reborrow()) {
            return signal;
        }
        self.end(cx)
    }

    /// Feeds the machine until it emits or has to wait. `None` means that the operators above are
    /// done, with their error in the slot if they have failed.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn feed(&mut self, mut cx: Cx<O::Err>) -> Option<Signal<M::Output>> {
        self.state.alarm.postpone(cx.consumer_took);
        let mut turn = Turn::NEW;
        let is_tie = self.state.is_tie();
        loop {
            let relay = Relay::new(cx.observers, None);
            let is_past = !is_tie && self.state.is_alarm_past();
            let mut signal = Signal::Pending;
            if !is_past && !turn.is_over() {
                if let Phase::Ahead { since } = self.state.phase {
                    cx.note_consumer_since(since);
                }
                signal = relay.with_observers(|observers| {
                    self.inner.as_mut().poll_op(Cx { observers, ..cx.reborrow() })
                });
                let is_waiting = matches!(signal, Signal::Pending);
                self.state.phase = if is_waiting { Phase::Waiting } else { Phase::Running };
                cx.consumer_took = Span::ZERO;
            }
            let has_ended = signal.is_last::<O::Shape>();
            let may_drain = O::Shape::MANY && matches!(signal, Signal::Pending);
            let action = match signal {
                Signal::Value(value) => {
                    self.note(Progress::Item(&value, Some(Holder::LATEST)));
                    cx.state.call_user(|| self.machine.on_value(value, &mut self.state.alarm))
                }
                Signal::Pending if self.state.failure.is_some() => {
                    self.state.failure.take().map_or(Action::Skip, |failure| Action::Fail(*failure))
                }
                Signal::Pending
                    if is_past || self.state.alarm.is_due(turn.is_over(), cx.reborrow()) =>
                {
                    if !is_past {
                        self.state.phase = Phase::Ahead { since: cx.state.now() };
                    }
                    cx.reports.update(|report| report.is_made_up = !self.state.has_held);
                    self.state.alarm = Alarm::OFF;
                    cx.state.call_user(|| self.machine.on_alarm(&mut self.state.alarm))
                }
                Signal::Pending => {
                    if turn.is_over() {
                        // The next poll tells whether a connection is still running above.
                        return Some(cx.streaming());
                    }
                    self.state.still_turns = 0;
                    return Some(Signal::Pending);
                }
                Signal::Failed => {
                    cx.state.call_user(|| self.machine.on_failure(cx.error.get()));
                    return None;
                }
                Signal::End => Action::Skip,
            };
            // One that emits may keep a part of the item, as a splitter of lines does.
            self.state.may_hold |= V::ARE_NEW;
            let failure = match action {
                Action::Emit(value) => {
                    self.emit(has_ended, cx);
                    return Some(Signal::Value(value));
                }
                Action::Fail(failure) if may_drain && self.inner.as_mut().drain() => {
                    self.state.failure = Some(Box::new(failure));
                    None
                }
                Action::Fail(failure) => Some(failure),
                Action::Hold | Action::Skip => {
                    let to = matches!(action, Action::Hold).then_some(self.holder);
                    self.note(Progress::Passed(Holder::LATEST, to));
                    self.state.has_held |= to.is_some();
                    has_ended.then(|| cx.state.call_user(|| self.machine.on_end()).err()).flatten()
                }
            };
            if let Some(failure) = failure {
                relay.refuse(failure, cx, |stop| drop(self.inner.as_mut().stop(stop)));
                self.note(Progress::Lost(Holder::LATEST));
                return None;
            } else if has_ended {
                return None;
            } else if turn.is_over() {
                return Some(cx.streaming());
            }
            self.state.still_turns = turn.skip(self.state.still_turns, cx.reborrow());
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn emit(&mut self, has_ended: bool, mut cx: Cx<O::Err>) {
        if O::Shape::MANY {
            self.note(Progress::Passed(Holder::LATEST, Some(self.holder)));
            self.state.alarm.pause(cx.state);
            return;
        }
        if !has_ended {
            self.inner.as_mut().stop(cx.stopping(Stop::Dropped));
        }
        self.become_idle();
    }

    /// Gives the next value that the machine holds, or else the end or the error.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn end(&mut self, mut cx: Cx<O::Err>) -> Signal<M::Output> {
        let is_failed = cx.error.is_set();
        let may_yield = O::Shape::MANY || !is_failed;
        let flushed = cx.state.call_user(|| may_yield.then(|| self.machine.flush()).flatten());
        if O::Shape::MANY && flushed.is_some() {
            self.state.postpone_end(cx.reborrow());
        } else {
            self.state.may_hold &= !O::Shape::MANY;
            self.become_idle();
        }
        match flushed {
            Some(value) => Signal::Value(value),
            None if is_failed => Signal::Failed,
            None if O::Shape::MANY => Signal::End,
            None => cx.interrupt(Cause::NotAccepted, None),
        }
    }

    /// Drops what the machine still holds, so that a restart cannot repeat it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn become_idle(&mut self) {
        if mem::take(self.state).may_hold {
            while self.machine.flush().is_some() {}
        }
        self.note(Progress::Lost(self.holder));
    }
}

impl<O, M, V, K> Layer<O> for Transformed<M, V, K>
where
    O: Operator,
    M: Transform<O::Ok, O::Err>,
    V: Values<O::Ok, Ok = M::Output>,
    K: Keep<O::Err>,
{
    type Values = V;
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, cx: Cx<O::Err>) -> Signal<V::Ok> {
        let (holder, this) = (Holder::of(&*self), self.get_mut());
        let machine = this.machine.get();
        this.state.with(
            #[cfg_attr(not(debug_assertions), inline(always))]
            |state| Run { inner, machine, state, holder, values: PhantomData::<V> }.poll(cx),
        )
    }

    fn stop(self: Pin<&mut Self>, mut inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        let (holder, this) = (Holder::of(&*self), self.get_mut());
        let mut last_failure = inner.as_mut().stop(stop);
        this.state.with(|state| {
            if let Phase::Ending(Some(error)) = &mut state.phase {
                last_failure = error.last_failure.take();
            }
            // A fork that is stopped by its destructor has no machine.
            if let Closure(Some(machine)) = &mut this.machine {
                Run { inner, machine, state, holder, values: PhantomData::<V> }.become_idle();
            }
        });
        last_failure
    }

    #[inline]
    fn made_item(&self) -> bool {
        !V::ARE_NEW && self.state.is_ahead()
    }

    #[inline]
    fn drain(self: Pin<&mut Self>) -> bool {
        self.get_mut().state.with(|state| {
            let holds = O::Shape::MANY && state.may_hold;
            if holds && !matches!(state.phase, Phase::Ending(_)) {
                state.phase = Phase::Draining;
            }
            holds
        })
    }
}

impl<M, V> Forkable for Transformed<M, V, Stateless> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self { machine: Closure(None), state: Stateless, values: PhantomData }
    }

    fn swap_closures(mut self: Pin<&mut Self>, mut other: Pin<&mut Self>) {
        mem::swap(&mut self.machine, &mut other.machine);
    }
}

/// Each attempt of a hedge has a machine of its own.
impl<M: Clone, V, E> Forkable for Transformed<M, V, Stateful<E>> {
    fn fork(mut self: Pin<&mut Self>) -> Self {
        Self::new(self.machine.get().clone())
    }
}
