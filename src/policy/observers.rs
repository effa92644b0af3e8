//! A policy's observers, and an `observe` that is there only if it has any.

use std::{fmt, pin::Pin, sync::Arc, task::Context};

use pin_project::pin_project;

use crate::{
    engine::{Audience, Fault, Operator, Restart, Restartable, Run, Scope, Sealed, Signal, Stop},
    observe::{Event, Observer},
    ops::Observe,
};

type Named = (Box<str>, Arc<dyn Observer + Send + Sync>);

#[derive(Clone)]
pub struct Observers(Arc<[Named]>);

impl Observers {
    pub(super) fn and(
        earlier: Option<&Self>,
        name: &str,
        observer: impl Observer + Send + Sync + 'static,
    ) -> Self {
        let earlier = earlier.iter().flat_map(|earlier| earlier.0.iter().cloned());
        Self(earlier.chain([(name.into(), Arc::new(observer) as _)]).collect())
    }
}

impl Observer for Observers {
    fn on_event(&self, _: &str, event: &Event<'_>) {
        self.0.iter().for_each(|(name, observer)| observer.on_event(name, event));
    }
}

impl fmt::Debug for Observers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}

/// Stands where `observe` takes a name, since each of the [`Observers`] has its own.
pub struct Nameless;

impl AsRef<str> for Nameless {
    fn as_ref(&self) -> &str {
        ""
    }
}

#[pin_project(project = Projection)]
pub enum MaybeObserved<O> {
    Unobserved(#[pin] O),
    Observed(#[pin] Observe<O, Nameless, Observers>),
}

impl<O> MaybeObserved<O> {
    #[inline]
    pub(super) fn new(inner: O, observers: Option<&Observers>) -> Self {
        match observers {
            None => Self::Unobserved(inner),
            Some(observers) => Self::Observed(Observe::new(inner, Nameless, observers.clone())),
        }
    }
}

impl<O: Operator<Err: fmt::Display>> Operator for MaybeObserved<O> {
    type Ok = O::Ok;
    type Err = O::Err;
    type Shape = O::Shape;

    #[inline]
    fn poll_op(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
        scope: Scope<'_, O::Err>,
        fault: &mut Fault<O::Err>,
    ) -> Signal<O::Ok> {
        match self.project() {
            Projection::Unobserved(op) => op.poll_op(cx, run, scope, fault),
            Projection::Observed(op) => op.poll_op(cx, run, scope, fault),
        }
    }

    fn stop(self: Pin<&mut Self>, why: Stop, audience: Audience<'_, O::Err>) -> Option<O::Err> {
        match self.project() {
            Projection::Unobserved(op) => op.stop(why, audience),
            Projection::Observed(op) => op.stop(why, audience),
        }
    }
}

impl<O> Sealed for MaybeObserved<O> {}

#[diagnostic::do_not_recommend]
impl<O: Restart> Restart for MaybeObserved<O> {}

impl<O: Restart> Restartable for MaybeObserved<O> {
    fn expect_restarts(&mut self) {
        match self {
            Self::Unobserved(op) => op.expect_restarts(),
            Self::Observed(op) => op.expect_restarts(),
        }
    }
}
