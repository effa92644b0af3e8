//! What one call keeps for its policy's guards and observers.

use std::cell::RefCell;
use std::fmt::Display;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};

use super::Shared;
use super::callbacks::DynCallbacks;
use super::custom::{self, Custom};
use super::failover::{FailingOver, Failover};
use super::layers::{Action, Call, below};
use super::limits::Limits;
use crate::base::{Error, Span};
use crate::breaker::{CircuitBreaker, Class};
use crate::engine::{Cx, Layer, Operator, Same, Shape, Signal, Stopping};
use crate::observe::{Event, Observer};
use crate::ops::{Admission, AllFailures, Breaker, Classifier, Observe};

pub(super) struct Guards {
    pub(super) attempt: AttemptGuards,
    pub(super) observe: Option<Observe<&'static str, Observers>>,
}

/// Those that lie above the retry.
pub(super) struct AttemptGuards {
    shared: Arc<Shared>,
    limits: Option<Limits>,
    /// Never locked. It keeps a call `Sync` although the futures of users' guards are not.
    custom: Mutex<Vec<Custom>>,
    breaker: Option<Breaker>,
    pub(super) failover: Option<Box<Failover>>,
    attempt_limit: Span,
}

/// The hook, the breaker and the bulkhead take turns at them.
type Lent<'a, 'b, E> = &'a RefCell<&'b mut dyn DynCallbacks<E>>;

impl Guards {
    #[inline]
    pub(super) fn new(
        shared: Arc<Shared>,
        breaker: Option<CircuitBreaker>,
        attempt_limit: Span,
        total_to_share: Option<Span>,
    ) -> Self {
        // Each of the observers has a name of its own.
        let observe = || Observe::new("", Observers(shared.clone()));
        Self {
            observe: (!shared.observers.is_empty()).then(observe),
            attempt: AttemptGuards {
                limits: Limits::new(shared.rate_limiter.clone(), shared.bulkhead.clone()),
                custom: Mutex::new(shared.guards.iter().map(Custom::new).collect()),
                breaker: breaker.map(layer_of),
                failover: shared.endpoints.as_ref().map(|it| Failover::new(it, total_to_share)),
                attempt_limit,
                shared,
            },
        }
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
        let Self { shared, limits, custom, breaker, failover, attempt_limit } = self;
        let attempt_limit = *attempt_limit;
        // The hook needs the endpoint, and that is chosen last, so as to hold no permit in a queue.
        let (breaker, mut no_breaker) = (failover.is_none().then_some(breaker), None);
        let hook = Admitting { shared, breaker: &mut no_breaker, callbacks, attempt_limit };
        below!(call, failover.is_some().then_some(hook));
        below!(call, failover.as_deref_mut().map(|it| FailingOver(it, callbacks)));
        let mut admitting =
            breaker.map(|breaker| Admitting { shared, breaker, callbacks, attempt_limit });
        let custom = custom.get_mut().unwrap_or_else(PoisonError::into_inner);
        let mut below_limits = |call: Call<T, E, S>| {
            custom::with_stack(custom, call, &mut |call| {
                below!(call, admitting.as_mut());
                action(call);
            });
        };
        match limits {
            Some(limits) => limits.with_stack(call, callbacks, &mut below_limits),
            None => below_limits(call),
        }
    }
}

/// The hook and the breaker are one layer, because the first can choose the second.
struct Admitting<'a, 'b, E> {
    shared: &'a Shared,
    breaker: &'a mut Option<Breaker>,
    callbacks: Lent<'a, 'b, E>,
    attempt_limit: Span,
}

impl<O: Operator<Err = E>, E: Display> Layer<O> for Admitting<'_, '_, E> {
    type Values = Same;
    type Err = E;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<E>) -> Signal<O::Ok> {
        let Self { shared, breaker, callbacks, attempt_limit } = self.get_mut();
        let hooked = callbacks.borrow_mut().hook().poll(*attempt_limit, cx.reborrow());
        if let Signal::Value(key) = &hooked {
            **breaker = shared.breaker_for(key).map(layer_of);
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
        }
        signal
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<E> {
        let Self { breaker, callbacks, .. } = self.get_mut();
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
