//! The operator whose signal ends the wait of a retry above it, and that retry's side of it.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::Context;

use pin_project::pin_project;
use tokio::task::coop;

use crate::base::Tick;
use crate::breaker::CircuitBreaker;
use crate::engine::{
    Cx, Layer, Operator, PollState, Request, Requests, Same, Signal, Stopping, Waking, inherit,
};
use crate::observe::Event;

#[pin_project]
pub struct WakeOn<M, F> {
    #[pin]
    signal: Option<F>,
    make: M,
    state: State,
    /// The end of the latest wait that was demanded.
    kept_until: Tick,
    /// Whether a signal had come when the latest wait ended.
    has_woken: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle,
    /// The latest signal was ready at once, which is no news. A wait makes another.
    Deaf,
    Listening,
    Heard,
}

inherit!(WakeOn[M, F]: Restart, NoTotal, SingleAttempt);

impl<M: FnMut() -> I, I: IntoFuture<IntoFuture = F>, F: Future> WakeOn<M, F> {
    pub(crate) fn new(make: M) -> Self {
        Self { signal: None, make, state: State::Idle, kept_until: Tick::ORIGIN, has_woken: false }
    }

    /// Polls the signal. If there is none, it makes one in any of the `states`.
    fn listen(self: Pin<&mut Self>, states: &[State], task: &mut Context<'_>) {
        let mut this = self.project();
        let is_new = states.contains(this.state);
        if is_new {
            this.signal.set(Some((this.make)().into_future()));
            *this.state = State::Listening;
        }
        let Some(signal) = this.signal.as_mut().as_pin_mut() else { return };
        // A spent cooperative budget would make one that is ready at once look like news.
        let polled = if is_new {
            Pin::new(&mut coop::unconstrained(signal)).poll(task)
        } else {
            signal.poll(task)
        };
        if polled.is_ready() {
            this.signal.set(None);
            *this.state = if is_new { State::Deaf } else { State::Heard };
        }
    }

    fn become_idle(self: Pin<&mut Self>) {
        let mut this = self.project();
        this.signal.set(None);
        (*this.state, *this.kept_until, *this.has_woken) = (State::Idle, Tick::ORIGIN, false);
    }
}

impl<M: FnMut() -> I, I: IntoFuture<IntoFuture = F>, F: Future> Waking
    for RefCell<Pin<&mut WakeOn<M, F>>>
{
    fn keep(&self, until: Tick) {
        let mut this = self.borrow_mut();
        let kept_until = this.as_mut().project().kept_until;
        *kept_until = until.max(*kept_until);
    }

    fn ends(&self, until: Tick, task: &mut Context<'_>) -> bool {
        let mut this = self.borrow_mut();
        this.as_mut().listen(&[State::Deaf], task);
        this.state == State::Heard && until > this.kept_until
    }

    fn renew(&self, task: &mut Context<'_>) {
        let mut this = self.borrow_mut();
        *this.as_mut().project().has_woken = this.state == State::Heard;
        this.as_mut().listen(&[State::Deaf, State::Heard], task);
    }

    fn has_woken(&self) -> bool {
        self.borrow().has_woken
    }
}

impl<O: Operator, M: FnMut() -> I, I: IntoFuture<IntoFuture = F>, F: Future> Layer<O>
    for WakeOn<M, F>
{
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(mut self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        // It listens during attempts too: one that hangs may fail only after the network is back.
        cx.state.poll_user(|task| self.as_mut().listen(&[State::Idle], task));
        let waking = RefCell::new(self.as_mut());
        let request = cx.requests.prepend(Request::Wake(&waking));
        let signal = inner.poll_op(Cx { requests: request.list(), ..cx.reborrow() });
        if signal.is_last::<O::Shape>() {
            cx.state.call_user(|| self.become_idle());
        } else if matches!(signal, Signal::Value(_)) && self.state == State::Heard {
            // The connection works, so the signal says nothing about a later failure.
            cx.state.poll_user(|task| self.listen(&[State::Heard], task));
        }
        signal
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        self.become_idle();
        inner.stop(stop)
    }
}

/// Whether a signal ends the wait now, before `until`. The retry has to pass `breaker`.
#[inline(never)]
pub(super) fn is_woken<E>(until: Tick, breaker: Option<&CircuitBreaker>, mut cx: Cx<E>) -> bool {
    if !cx.requests.wakings().any(|it| cx.state.poll_user(|task| it.ends(until, task))) {
        return false;
    }
    // A rejection would end a call that might have succeeded after its wait.
    if breaker.is_some_and(|breaker| !breaker.would_admit()) {
        spend_signals(cx.requests, cx.state);
        return false;
    }
    let is_woken = cx.may_start();
    if is_woken {
        cx.emit(|_| Event::Woken {});
    }
    is_woken
}

#[inline(never)]
pub(super) fn note_demand(until: Tick, requests: Requests) {
    requests.wakings().for_each(|waking| waking.keep(until));
}

#[inline(never)]
pub(super) fn spend_signals(requests: Requests, state: &mut PollState) {
    requests.wakings().for_each(|waking| state.poll_user(|task| waking.renew(task)));
}
