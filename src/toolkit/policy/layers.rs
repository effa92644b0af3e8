//! The one stack of layers that a policy puts below a call.

use std::cell::RefCell;
use std::fmt::Display;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;

use super::callbacks::{Callbacks, DynCallbacks};
use super::guards::{Extras, Guards};
use super::outage::{Connections, Outage};
use super::plan::Times;
use super::{Shared, Terms, Waits};
use crate::base::{Cause, Elapsed, Error, Span, Tick};
use crate::breaker::CircuitBreaker;
use crate::engine::{
    Cx, Layer, Limit, LimitKind, Operator, Same, Shape, Signal, Stack, StopOnDrop, Stopping,
    inherit,
};
use crate::guard::Claim;
use crate::ops::{
    GiveUpEarly, LeftOut, PropagateDeadline, Reset, Retry, Rule, Rules, Settings, TimeoutConnect,
    TimeoutEach, TimeoutFirst, TimeoutTotal, Turn,
};

/// The operator `O` under a policy, with filter `F`, classifier `C` and hook `H`. The last two lie
/// outside the destructor, so that a setting can change their types.
pub(crate) type WithPolicy<O, F, C, H, E> =
    Stack<StopOnDrop<Stack<O, Layers<Rule<F, Waits>, E>>>, Callbacks<C, H>>;

/// A call with some of the layers below it.
pub(super) type Call<'a, T, E, S> = Pin<&'a mut (dyn Operator<Ok = T, Err = E, Shape = S> + 'a)>;

/// Out of line, or each codegen unit that needs the vtable would compile the call again.
#[inline(never)]
pub(super) fn erase<O: Operator>(call: Pin<&mut O>) -> Call<'_, O::Ok, O::Err, O::Shape> {
    call
}

/// What is done with a finished stack: a poll or a stop.
pub(super) type Action<'a, T, E, S> = &'a mut dyn FnMut(Call<T, E, S>);

/// Puts a layer below `$call`, if there is one. A macro, because the stack is a local variable.
macro_rules! below {
    ($call:ident, $layer:expr) => {
        let mut stack;
        let $call: Call<_, _, _> = match $layer {
            Some(layer) => {
                stack = $crate::engine::Stack { inner: $call, layer };
                std::pin::Pin::<&mut $crate::engine::Stack<_, _>>::new(&mut stack)
            }
            None => $call,
        };
    };
}
pub(super) use below;

/// Puts an operator under a policy's layers. A macro, because a debug build copies the operator,
/// which has room for the user's future, for each function that it passes through.
macro_rules! under_policy {
    ($inner:expr, $layers:expr, $classifier:expr) => {
        $crate::chain::chain!($crate::engine::Stack {
            inner: $crate::engine::StopOnDrop {
                inner: $crate::engine::Stack { inner: $inner, layer: $layers },
                on_drop: None,
            },
            layer: $crate::policy::Callbacks::new($classifier),
        })
    };
}
pub(crate) use under_policy;

/// The layers side by side. They are stacked only for the length of a poll, with a `dyn` call,
/// filter and classifier, so that call sites share their code and a large future is not moved for
/// each layer.
#[repr(C)] // Zeros that follow the padding of `propagate` would be built on the stack and copied.
pub struct Layers<R: ?Sized, E> {
    propagate: PropagateDeadline,
    /// The limit on a future's attempt, or on a stream's silence.
    each: TimeoutEach,
    feed: Option<Box<Feed>>,
    guards: Stage,
    total: TimeoutTotal,
    retry: Retry<R, E, RetrySettings>,
}

/// What only a stream needs.
struct Feed {
    connect: TimeoutConnect,
    first: Option<TimeoutFirst>,
    outage: Outage,
}

/// A chain is moved while it is built, so the guards' large state is made in place by the first poll.
#[expect(clippy::large_enum_variant, reason = "a call allocates nothing")]
enum Stage {
    /// A future without guards, which is polled [directly](Layers::poll_directly) while it can be.
    Direct {
        began: Option<Tick>,
    },
    Unguarded,
    Unpolled {
        shared: Option<Arc<Shared>>,
        key: Option<Box<str>>,
        /// What the call has set for its limits.
        claim: Option<Claim>,
        left_out: LeftOut,
    },
    Polled(Guards),
}

type RetrySettings = ((Option<Box<Reset>>, (Option<Turn>, Option<CircuitBreaker>)), GiveUpEarly);

inherit!(Layers[R, E]: Restart);

impl<R: ?Sized, E> Unpin for Layers<R, E> {}

impl<F, E: Display> Layers<Rule<F, Waits>, E> {
    /// The layers for one call under the `terms` of a policy.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn new<S: Shape>(terms: Terms, filter: F) -> Self {
        let Terms { times, retries, schedule, budget, propagates_deadline, shared } = terms;
        let Times { total, attempt, idle, first_item } = times;
        let reset = S::MANY.then(|| Box::new(Reset::after(Outage::uptime_needed(total))));
        let connect = TimeoutConnect::new(attempt);
        let first = (first_item != Span::FOREVER).then(|| TimeoutFirst::new(first_item));
        let turn = budget.map(|budget| Turn::new(budget, attempt));
        Self {
            feed: S::MANY.then(|| Box::new(Feed { connect, first, outage: Outage::new(total) })),
            each: TimeoutEach::new(if S::MANY { idle } else { attempt }),
            retry: Retry::new(
                Rule::new(filter, Waits::new(retries, total, schedule)),
                ((reset, (turn, None)), GiveUpEarly),
            ),
            total: TimeoutTotal::new(total),
            propagate: PropagateDeadline { is_on: propagates_deadline },
            guards: match shared {
                Some(_) => Stage::Unpolled { shared, key: None, claim: None, left_out: Vec::new() },
                None if S::MANY || propagates_deadline => Stage::Unguarded,
                None => Stage::Direct { began: None },
            },
        }
    }
}

impl<R: ?Sized, E> Layers<R, E> {
    pub(crate) fn set_key(&mut self, new: &str) {
        if let ((_, (Some(turn), _)), _) = &mut self.retry.settings {
            turn.budget = turn.budget.for_key(new);
        }
        if let Stage::Unpolled { shared: Some(shared), key, .. } = &mut self.guards {
            *key = shared.uses_keys().then(|| new.into());
        }
    }

    /// Changes what the call asks of its limits, if it has any.
    pub(super) fn change_claim(&mut self, change: impl FnOnce(Claim) -> Claim) {
        if let Stage::Unpolled { shared: Some(_), claim, .. } = &mut self.guards {
            *claim = Some(change(claim.take().unwrap_or_else(|| Claim::new(None))));
        }
    }

    pub(super) fn leave_out(&mut self, endpoint: usize, reason: Arc<str>) {
        if let Stage::Unpolled { left_out, .. } = &mut self.guards {
            left_out.push((endpoint, reason));
        }
    }

    pub(super) fn retry_until_first_item(&mut self) {
        if let Some(reset) = Settings::<E>::reset(&mut self.retry.settings) {
            reset.until_first_item = true;
        }
    }

    /// A hook runs among the guards.
    pub(super) fn expect_hook(&mut self) {
        if let Stage::Unguarded | Stage::Direct { .. } = self.guards {
            self.guards =
                Stage::Unpolled { shared: None, key: None, claim: None, left_out: Vec::new() };
        }
    }

    /// Polls a first attempt with the context that the stack would give it, at a fraction of the
    /// cost. Once it fails or is due, the stack must take over from the signal in `Err`, if any.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn poll_directly<O: Operator<Err = E>>(
        &mut self,
        call: Pin<&mut O>,
        mut cx: Cx<E>,
    ) -> Result<Signal<O::Ok>, Option<Replay>> {
        let Stage::Direct { began } = &mut self.guards else { return Err(None) };
        if O::Shape::MANY || !cx.observers.is_empty() || !cx.reports.is_empty() {
            return Err(None);
        }
        let start = *began.get_or_insert_with(|| cx.state.now());
        let limit = |kind, length| Limit { kind, length, due: start.plus(length) };
        let total = cx.limits.prepend(limit(LimitKind::Total, self.total.limit()));
        let each = total.list().prepend(limit(LimitKind::Each, self.each.limit()));
        let ((_, (turn, _)), _) = &self.retry.settings;
        let counted = cx.budgets.prepend_any(turn.as_ref().map(|turn| &turn.budget));
        let budgets = cx.budgets.or_longer(&counted);
        match call.poll_op(Cx { budgets, ..cx.within(&total).within(&each) }) {
            Signal::Pending if cx.state.has_reached(each.value.due.min(total.value.due)) => {
                Err(Some(Replay::Pending))
            }
            Signal::Pending => Ok(Signal::Pending),
            Signal::Failed => Err(Some(Replay::Failed)),
            answer => {
                *began = None;
                if let Some(turn) = turn {
                    turn.answered_unpaid(&cx);
                }
                Ok(answer)
            }
        }
    }

    /// Starts the layers as if they had been polled all along.
    fn catch_up(&mut self) {
        if let Stage::Direct { began: Some(began) } = self.guards {
            self.each.start_at(began);
            self.retry.start_at(began);
            self.total.start_at(began);
        }
        if let Stage::Direct { .. } = self.guards {
            self.guards = Stage::Unguarded;
        }
    }
}

/// A layer that gives the signal of a direct poll, in place of polling the call again.
pub(super) enum Replay {
    Pending,
    Failed,
    Done,
}

impl<O: Operator> Layer<O> for Replay {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, cx: Cx<O::Err>) -> Signal<O::Ok> {
        match mem::replace(self.get_mut(), Self::Done) {
            Self::Pending => Signal::Pending,
            Self::Failed => Signal::Failed,
            Self::Done => inner.poll_op(cx),
        }
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        inner.stop(stop)
    }
}

impl<E: Display> Layers<dyn Rules<E> + '_, E> {
    #[inline(never)]
    pub(super) fn poll<T, S: Shape>(
        &mut self,
        call: Call<T, E, S>,
        replay: Option<Replay>,
        callbacks: &mut dyn DynCallbacks<E>,
        mut cx: Cx<E>,
    ) -> Signal<T> {
        self.catch_up();
        below!(call, replay);
        if let Stage::Unpolled { shared, key, claim, left_out } = &mut self.guards {
            let shared = shared.take().unwrap_or_default();
            let own_key = key.as_deref().unwrap_or_default();
            let key = (!callbacks.hook().chooses_key()).then_some(own_key);
            let breaker = key.and_then(|key| shared.breaker_for(key));
            self.retry.settings.0.1.1.clone_from(&breaker);
            let attempt_limit = if S::MANY { Span::FOREVER } else { self.each.limit() };
            let extras = Extras::are_needed(&shared, claim).then(|| {
                let key = key.or(shared.endpoints.as_ref().map(|_| own_key));
                let limit = self.feed.as_ref().map_or(self.each.limit(), |it| it.connect.limit());
                let total = (limit == Span::FOREVER).then(|| self.total.limit());
                Extras::new(&shared, claim.take(), key, total, mem::take(left_out))
            });
            self.guards = Stage::Polled(Guards::new(shared, breaker, extras, attempt_limit));
        }
        let mut signal = Signal::Pending;
        let mut call = call;
        loop {
            self.with_stack(call.as_mut(), callbacks, &mut |it| signal = it.poll_op(cx.reborrow()));
            if !matches!(signal, Signal::Pending) || !self.cuts_attempt(&mut cx) {
                break;
            }
        }
        if self.feed.as_ref().is_some_and(|feed| feed.outage.take_answer())
            && let ((_, (Some(turn), _)), _) = &mut self.retry.settings
        {
            turn.answered(&mut cx);
        }
        signal
    }

    fn cuts_attempt(&mut self, cx: &mut Cx<E>) -> bool {
        let Stage::Polled(guards) = &mut self.guards else { return false };
        let Some(failover) = guards.attempt.failover() else { return false };
        failover.cuts_attempt(|deadline| {
            let elapsed = Elapsed::Fixed(cx.state.now().since(cx.began));
            let error = Error::new(Cause::Timeout(deadline), *cx.state.attempts(), elapsed, None);
            !cx.is_stopping() && self.retry.would_retry(error, cx.state)
        })
    }

    #[inline(never)]
    pub(super) fn stop<T, S: Shape>(
        &mut self,
        call: Call<T, E, S>,
        callbacks: &mut dyn DynCallbacks<E>,
        stop: Stopping,
    ) -> Option<E> {
        self.catch_up();
        let mut last_failure = None;
        self.with_stack(call, callbacks, &mut |stack| last_failure = stack.stop(stop));
        last_failure
    }

    fn with_stack<T, S: Shape>(
        &mut self,
        call: Call<T, E, S>,
        callbacks: &mut dyn DynCallbacks<E>,
        action: Action<T, E, S>,
    ) {
        let Self { each, feed, guards, total, propagate, retry } = self;
        let (connect, first, outage) = match feed.as_deref_mut() {
            Some(Feed { connect, first, outage }) => {
                (Some(connect), first.as_mut(), Some(&*outage))
            }
            None => (None, None, None),
        };
        let (guards, mut observe) = match guards {
            Stage::Polled(Guards { attempt, observe }) => (Some(attempt), observe.as_mut()),
            _ => (None, None),
        };
        // The time that it takes to connect is no silence.
        if connect.as_ref().is_some_and(|connect| !connect.is_connected()) {
            *each = TimeoutEach::new(each.limit());
        }
        let mut below_guards = |call: Call<T, E, S>| {
            let (mut of_stream, mut of_future);
            let call: Call<T, E, S> = if S::MANY
                && let Some(outage) = outage
            {
                let call = Stack { inner: call, layer: Connections(outage) };
                of_stream =
                    Stack { inner: Stack { inner: call, layer: &mut *retry }, layer: outage };
                Pin::<&mut Stack<_, _>>::new(&mut of_stream)
            } else {
                of_future =
                    Stack { inner: Stack { inner: call, layer: &mut *retry }, layer: &mut *total };
                Pin::<&mut Stack<_, _>>::new(&mut of_future)
            };
            below!(call, observe.as_deref_mut());
            below!(call, propagate.is_on.then_some(&mut *propagate));
            action(call);
        };
        below!(call, connect.filter(|_| S::MANY));
        below!(call, (each.limit() != Span::FOREVER).then_some(each));
        below!(call, first.filter(|_| S::MANY));
        match guards {
            Some(guards) => guards.with_stack(call, &RefCell::new(callbacks), &mut below_guards),
            None => below_guards(call),
        }
    }
}

/// Only a destructor comes this way, and a drop needs no callback.
impl<O: Operator<Err = E>, R: Rules<E>, E: Display> Layer<O> for Layers<R, E> {
    type Values = Same;
    type Err = E;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, cx: Cx<E>) -> Signal<O::Ok> {
        Layers::<dyn Rules<E>, E>::poll(
            self.get_mut(),
            erase(inner),
            None,
            &mut Callbacks::default(),
            cx,
        )
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<E> {
        Layers::<dyn Rules<E>, E>::stop(
            self.get_mut(),
            erase(inner),
            &mut Callbacks::default(),
            stop,
        )
    }

    fn pause_guards(self: Pin<&mut Self>, wait: Span) {
        if let Stage::Polled(guards) = &mut self.get_mut().guards {
            guards.attempt.pause(wait.duration());
        }
    }
}
