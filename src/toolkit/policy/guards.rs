//! What one call keeps for its policy's guards and observers.

use std::cell::RefCell;
use std::fmt::Display;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::Shared;
use super::callbacks::DynCallbacks;
use super::custom::{self, Custom};
use super::failover::{FailingOver, Failover};
use super::layers::{Action, Call, below};
use super::limits;
use super::share::{Choice, Share};
use crate::base::{Error, Span};
use crate::breaker::{CircuitBreaker, Class};
use crate::engine::{Cx, Layer, Operator, Same, Shape, Signal, Stopping};
use crate::guard::Claim;
use crate::observe::{Event, Observer};
use crate::ops::{Admission, AllFailures, Breaker, Classifier, GuardState, LeftOut, Observe};

pub(super) struct Guards {
    pub(super) attempt: AttemptGuards,
    pub(super) observe: Option<Observe<&'static str, Observers>>,
}

/// Those that lie above the retry.
pub(super) struct AttemptGuards {
    shared: Arc<Shared>,
    limits: limits::State,
    breaker: Option<Breaker>,
    extras: Option<Box<Extras>>,
    attempt_limit: Span,
}

/// What few calls need, apart so that the others neither make, move nor drop it.
pub(super) struct Extras {
    choice: Option<Choice>,
    /// What the call holds of its key's bulkhead, if that is asked alone.
    of_key: Option<limits::State>,
    /// Never locked. It keeps a call `Sync` although the futures of users' guards are not.
    custom: Mutex<Box<[Custom]>>,
    failover: Option<Failover>,
}

/// The hook, the breaker and the bulkhead take turns at them.
type Lent<'a, 'b, E> = &'a RefCell<&'b mut dyn DynCallbacks<E>>;

impl Guards {
    #[inline(always)]
    pub(super) fn new(
        shared: Arc<Shared>,
        breaker: Option<CircuitBreaker>,
        extras: Option<Box<Extras>>,
        attempt_limit: Span,
    ) -> Self {
        // Each of the observers has a name of its own.
        let observe = || Observe::new("", Observers(shared.clone()));
        let observe = (!shared.observers.is_empty()).then(observe);
        let (breaker, limits) = (breaker.map(layer_of), GuardState::Idle);
        Self { observe, attempt: AttemptGuards { shared, limits, breaker, extras, attempt_limit } }
    }
}

impl Extras {
    #[inline]
    pub(super) fn are_needed(shared: &Shared, asked: &Option<Claim>) -> bool {
        asked.is_some()
            || shared.has_limits_by_key()
            || shared.endpoints.is_some()
            || !shared.guards.is_empty()
    }

    #[inline(never)]
    pub(super) fn new(
        shared: &Shared,
        asked: Option<Claim>,
        key: Option<&str>,
        total_to_share: Option<Span>,
        left_out: LeftOut,
    ) -> Box<Self> {
        shared.update_endpoints_once();
        let choice = Choice::new(shared, asked, key);
        let cost = choice.as_ref().and_then(Choice::cost);
        let has_two_bulkheads = shared.bulkhead.is_some() && shared.bulkheads.is_some();
        let failover = |it| Failover::new(it, total_to_share, cost, left_out);
        Box::new(Self {
            choice,
            of_key: has_two_bulkheads.then_some(GuardState::Idle),
            custom: Mutex::new(shared.guards.iter().map(Custom::new).collect()),
            failover: shared.endpoints.as_ref().map(failover),
        })
    }
}

fn layer_of(breaker: CircuitBreaker) -> Breaker {
    Breaker::new(Admission::new(breaker), AllFailures)
}

impl<E> Classifier<E> for Lent<'_, '_, E> {
    fn classify(&mut self, error: &Error<E>) -> Class {
        self.borrow_mut().classify(error)
    }

    fn is_given(&self) -> bool {
        self.borrow().has_classifier()
    }
}

impl AttemptGuards {
    pub(super) fn with_stack<T, E: Display, S: Shape>(
        &mut self,
        call: Call<T, E, S>,
        callbacks: Lent<E>,
        action: Action<T, E, S>,
    ) {
        if self.extras.is_some() || self.shared.has_limits() {
            return self.with_whole_stack(call, callbacks, action);
        }
        let Self { shared, breaker, attempt_limit, .. } = self;
        let (share, attempt_limit) = (&RefCell::new(Share(None)), *attempt_limit);
        let mut admitting = Admitting { shared, share, breaker, callbacks, attempt_limit };
        below!(call, Some(&mut admitting));
        action(call);
    }

    #[inline(never)]
    fn with_whole_stack<T, E: Display, S: Shape>(
        &mut self,
        call: Call<T, E, S>,
        callbacks: Lent<E>,
        action: Action<T, E, S>,
    ) {
        let Self { shared, limits, breaker, extras, attempt_limit } = self;
        let (choice, of_key, custom, failover) = match extras.as_deref_mut() {
            Some(Extras { choice, of_key, custom, failover }) => {
                let custom = custom.get_mut().unwrap_or_else(PoisonError::into_inner);
                (choice.as_mut(), of_key.as_mut(), &mut **custom, failover.as_mut())
            }
            None => Default::default(),
        };
        let share = &RefCell::new(Share(choice));
        let attempt_limit = *attempt_limit;
        // The hook needs the endpoint, and that is chosen last, so as to hold no permit in a queue.
        let (breaker, mut no_breaker) = (failover.is_none().then_some(breaker), None);
        let hook = Admitting { shared, share, breaker: &mut no_breaker, callbacks, attempt_limit };
        below!(call, failover.is_some().then_some(hook));
        below!(call, failover.map(|it| FailingOver(it, callbacks)));
        let mut admitting =
            breaker.map(|breaker| Admitting { shared, share, breaker, callbacks, attempt_limit });
        let mut below_limits = |call: Call<T, E, S>| {
            custom::with_stack(custom, share, call, &mut |call| {
                below!(call, admitting.as_mut());
                action(call);
            });
        };
        limits::with_stack(shared, share, (limits, of_key), callbacks, call, &mut below_limits);
    }

    pub(super) fn failover(&mut self) -> Option<&mut Failover> {
        self.extras.as_mut()?.failover.as_mut()
    }

    /// For a demand from a retry that is written below the policy.
    pub(super) fn pause(&mut self, wait: Duration) {
        let share = Share(self.extras.as_mut().and_then(|extras| extras.choice.as_mut()));
        share.limiters(&self.shared).iter().for_each(|limiter| limiter.pause(wait));
        self.shared.guards.iter().for_each(|guard| guard.pause_any(share.key(), wait));
    }
}

/// The hook and the breaker are one layer, because the first can choose the second.
struct Admitting<'a, 'b, 'c, E> {
    shared: &'a Shared,
    share: &'a RefCell<Share<'c>>,
    breaker: &'a mut Option<Breaker>,
    callbacks: Lent<'a, 'b, E>,
    attempt_limit: Span,
}

impl<O: Operator<Err = E>, E: Display> Layer<O> for Admitting<'_, '_, '_, E> {
    type Values = Same;
    type Err = E;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<E>) -> Signal<O::Ok> {
        let Self { shared, share, breaker, callbacks, attempt_limit } = self.get_mut();
        let hooked = callbacks.borrow_mut().hook().poll(*attempt_limit, cx.reborrow());
        if let Signal::Value(key) = &hooked {
            **breaker = shared.breaker_for(key).map(layer_of);
            // With endpoints, the limits have been asked already.
            if shared.endpoints.is_none() {
                share.borrow_mut().choose(shared, key);
            }
        }
        let signal = match hooked {
            Signal::Pending => Signal::Pending,
            Signal::Failed => Signal::Failed,
            Signal::Value(_) | Signal::End => {
                let mut breaker = breaker.as_mut().map(|it| it.lend(*callbacks));
                Pin::new(&mut breaker).poll(inner, cx)
            }
        };
        if signal.is_last::<O::Shape>() {
            callbacks.borrow_mut().hook().reset();
            share.borrow().end_attempt();
        }
        signal
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<E> {
        let Self { share, breaker, callbacks, .. } = self.get_mut();
        share.borrow().end_attempt();
        callbacks.borrow_mut().hook().reset();
        Pin::new(&mut breaker.as_mut().map(|it| it.lend(*callbacks))).stop(inner, stop)
    }
}

/// A policy's observers, as one.
pub(super) struct Observers(Arc<Shared>);

impl Observer for Observers {
    fn on_event(&self, _: &str, event: &Event<'_>) {
        self.0.observers.iter().for_each(|(name, observer)| observer.on_event(name, event));
    }
}
