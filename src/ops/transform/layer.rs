//! The layer that runs a [`Transform`].

use std::marker::PhantomData;
use std::mem;
use std::pin::Pin;
use std::time::Duration;

use super::relay::Relay;
use super::{Action, Alarm, Transform};
use crate::base::{Cause, Error, Span, Tick};
use crate::engine::{
    Closure, Cx, Forkable, Holder, Layer, New, Operator, Progress, Restart, Shape, Signal,
    SingleAttempt, Stack, Stop, Stopping, Values, inherit,
};

/// After this many actions in a row that emit nothing, other tasks and the timer get a turn.
const SKIPS_IN_A_TURN: u8 = 128;

/// So many turns on a clock that stands still mean paused time, which moves only for a real wait.
const STILL_TURNS: u16 = 8192;

/// `V` is `Same` only if `M` passes each item on or fails, which spares the cursor its marks.
pub struct Transformed<M, V, K> {
    machine: Closure<M>,
    state: K,
    values: PhantomData<fn() -> V>,
}

inherit!(Transformed[M, V, K]: NoTotal);

/// All but a heartbeat: a limit or a reset below it would take a beat for an item.
trait Transparent {}
impl<M, V> Transparent for Transformed<M, V, Stateless> {}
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

/// What is kept for a machine from one poll to the next.
pub trait Keep<E> {
    fn get(&mut self) -> Option<&mut Stateful<E>>;

    fn is_ahead(&self) -> bool;
}

/// For a machine that answers each value at once and sets no alarm.
#[derive(Default)]
pub struct Stateless;

impl<E> Keep<E> for Stateless {
    #[inline]
    fn get(&mut self) -> Option<&mut Stateful<E>> {
        None
    }

    #[inline]
    fn is_ahead(&self) -> bool {
        false
    }
}

pub struct Stateful<E> {
    phase: Phase<E>,
    alarm: Alarm,
    may_hold: bool,
    still_turns: u16,
}

enum Phase<E> {
    Idle,
    Running,
    /// The latest poll of the operators above found nothing.
    Waiting,
    /// So did this one, and then the consumer got a value from the alarm.
    Ahead {
        since: Tick,
    },
    /// An operator below will end the stream once the machine is flushed.
    Draining,
    /// This follows once the machine is flushed. `None` is a clean end.
    Ending(Option<Box<Error<E>>>),
}

impl<E> Default for Stateful<E> {
    #[inline]
    fn default() -> Self {
        Self { phase: Phase::Idle, alarm: Alarm::OFF, may_hold: false, still_turns: 0 }
    }
}

impl<E> Keep<E> for Stateful<E> {
    #[inline]
    fn get(&mut self) -> Option<&mut Self> {
        Some(self)
    }

    #[inline]
    fn is_ahead(&self) -> bool {
        matches!(self.phase, Phase::Ahead { .. })
    }
}

impl<E> Stateful<E> {
    /// Has the chain polled again, after a turn of skips that was half over at `midway`.
    #[cold]
    fn end_turn(&mut self, midway: Tick, mut cx: Cx<E>) {
        let now = cx.state.now();
        let is_still = now == midway;
        self.still_turns = if is_still { self.still_turns.saturating_add(1) } else { 0 };
        let wait = Duration::from_millis(self.still_turns.saturating_sub(STILL_TURNS).into());
        if wait.is_zero() || cx.state.has_reached(now.plus(Span::of(wait))) {
            cx.poll_attempt(|task| task.waker().wake_by_ref());
        }
    }

    /// Keeps the error in the slot, if any, for after a flushed value.
    fn postpone_end(&mut self, cx: Cx<E>) {
        let error = cx.error.is_set().then(|| Box::new(cx.error.take()));
        let is_timeout = error.as_ref().is_some_and(|error| error.is_timeout());
        // The value must not make uptime of the silence.
        cx.reports.update(|report| report.recovered_from_timeout |= is_timeout);
        cx.error.clear_earlier();
        (self.phase, self.may_hold) = (Phase::Ending(error), true);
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
    fn poll(self: Pin<&mut Self>, mut inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<V::Ok> {
        let (holder, this, mut spare) = (Holder::of(&*self), self.get_mut(), Stateful::default());
        // With nothing kept there is nothing to start.
        spare.phase = Phase::Running;
        let machine = this.machine.get();
        let state = this.state.get().unwrap_or(&mut spare);
        let note = |inner: &mut Pin<&mut O>, progress: Progress<O::Ok>| {
            if O::Shape::MANY && V::ARE_NEW {
                inner.as_mut().note(progress);
            }
        };
        state.alarm.postpone(cx.consumer_took);
        let (mut skips, mut midway) = (0, Tick::NEVER);
        loop {
            match &mut state.phase {
                Phase::Idle => {
                    state.phase = Phase::Running;
                    cx.state.call_user(|| machine.on_start(&mut state.alarm));
                }
                Phase::Ending(error) => {
                    error.take().into_iter().for_each(|error| cx.error.set(*error));
                    break;
                }
                Phase::Draining => {
                    if let Some(value) = cx.state.call_user(|| machine.flush()) {
                        return Signal::Value(value);
                    }
                    (state.phase, state.may_hold) = (Phase::Waiting, false);
                    // Nothing above was polled, so nothing would wake a stream that goes on.
                    cx.state.cx.waker().wake_by_ref();
                    return Signal::Pending;
                }
                _ => {}
            }
            let relay = Relay::new(cx.observers, None);
            let is_past = !matches!(state.phase, Phase::Waiting) && state.alarm.is_past();
            let mut signal = Signal::Pending;
            if skips == SKIPS_IN_A_TURN {
                state.end_turn(midway, cx.reborrow());
            } else if !is_past {
                if let Phase::Ahead { since } = state.phase {
                    cx.note_consumer_since(since);
                }
                signal = relay.with_observers(|observers| {
                    inner.as_mut().poll_op(Cx { observers, ..cx.reborrow() })
                });
                let is_waiting = matches!(signal, Signal::Pending);
                state.phase = if is_waiting { Phase::Waiting } else { Phase::Running };
                cx.consumer_took = Span::ZERO;
            }
            let mut has_ended = signal.is_last::<O::Shape>();
            let action = match signal {
                Signal::Value(value) => {
                    note(&mut inner, Progress::Item(&value, Some(Holder::LATEST)));
                    machine.on_value(value, &mut state.alarm)
                }
                Signal::Pending if is_past || state.alarm.is_due(cx.reborrow()) => {
                    if !is_past {
                        state.phase = Phase::Ahead { since: cx.state.now() };
                    }
                    cx.reports.update(|report| report.is_made_up = !state.may_hold);
                    state.alarm = Alarm::OFF;
                    machine.on_alarm(&mut state.alarm)
                }
                Signal::Pending => {
                    if skips < SKIPS_IN_A_TURN {
                        state.still_turns = 0;
                    }
                    return Signal::Pending;
                }
                Signal::Failed => {
                    machine.on_failure(cx.error.get());
                    break;
                }
                Signal::End => Action::Skip,
            };
            cx.state.user_code_ran();
            let failure = match action {
                Action::Emit(value) if O::Shape::MANY => {
                    note(&mut inner, Progress::Passed(Holder::LATEST, Some(holder)));
                    state.alarm.pause(cx.state);
                    state.still_turns = 0;
                    return Signal::Value(value);
                }
                Action::Emit(value) => {
                    if !has_ended {
                        inner.stop(cx.stopping(Stop::Dropped));
                    }
                    reset(machine, state);
                    return Signal::Value(value);
                }
                Action::Fail(failure) => Some(failure),
                Action::Hold | Action::Skip => {
                    let is_held = matches!(action, Action::Hold);
                    note(&mut inner, Progress::Passed(Holder::LATEST, is_held.then_some(holder)));
                    state.may_hold |= is_held;
                    if has_ended { machine.on_end().err() } else { None }
                }
            };
            if let Some(failure) = failure {
                relay.refuse(failure, cx.reborrow(), &mut |stop| drop(inner.as_mut().stop(stop)));
                note(&mut inner, Progress::Lost(Holder::LATEST));
                has_ended = true;
            }
            if has_ended {
                break;
            }
            if skips == SKIPS_IN_A_TURN {
                return Signal::Pending;
            }
            // To the operators above, the chain has now yielded an item, so a total asks the clock.
            cx.state.note_item();
            cx.reports.update(|report| report.is_made_up = false);
            skips += 1;
            if skips == SKIPS_IN_A_TURN / 2 {
                midway = cx.state.now();
            }
        }

        let is_failed = cx.error.is_set();
        let flushed = cx
            .state
            .call_user(|| (O::Shape::MANY || !is_failed).then(|| machine.flush()).flatten());
        if O::Shape::MANY
            && let Some(value) = flushed
        {
            state.postpone_end(cx);
            return Signal::Value(value);
        }
        state.may_hold &= !O::Shape::MANY;
        reset(machine, state);
        note(&mut inner, Progress::Lost(holder));
        match flushed {
            Some(value) => Signal::Value(value),
            None if is_failed => Signal::Failed,
            None if O::Shape::MANY => Signal::End,
            None => cx.interrupt(Cause::NotAccepted, None),
        }
    }

    fn stop(self: Pin<&mut Self>, mut inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        let (holder, this) = (Holder::of(&*self), self.get_mut());
        let mut last_failure = inner.as_mut().stop(stop);
        if O::Shape::MANY && V::ARE_NEW {
            inner.note(Progress::Lost(holder));
        }
        if let Some(state) = this.state.get() {
            if let Phase::Ending(Some(error)) = &mut state.phase {
                last_failure = error.last_failure.take();
            }
            reset(this.machine.get(), state);
        }
        last_failure
    }

    #[inline]
    fn made_item(&self) -> bool {
        !V::ARE_NEW && self.state.is_ahead()
    }

    #[inline]
    fn drain(self: Pin<&mut Self>) -> bool {
        let Some(state) = self.get_mut().state.get().filter(|it| it.may_hold) else { return false };
        if !matches!(state.phase, Phase::Ending(_)) {
            state.phase = Phase::Draining;
        }
        true
    }
}

/// Drops what the machine still holds, so that a restart cannot repeat it.
#[inline]
fn reset<T, E>(machine: &mut impl Transform<T, E>, state: &mut Stateful<E>) {
    if mem::take(state).may_hold {
        while machine.flush().is_some() {}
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
