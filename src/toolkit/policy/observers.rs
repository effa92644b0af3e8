//! A policy's observers, and an `observe` that is there only if it has any.

use std::{fmt, pin::Pin, sync::Arc, task::Context};

use pin_project::pin_project;

use crate::{
    engine::{Audience, Fault, Operator, Run, Scope, Signal, Stop, inherit},
    observe::{Event, Observer},
    ops::Observe,
};

type Named = (Box<str>, Arc<dyn Observer + Send + Sync>);

#[derive(Clone)]
pub struct Observers(Option<Arc<Vec<Named>>>);

impl Observers {
    pub(super) const NONE: Self = Self(None);

    pub(super) fn add(&mut self, name: &str, observer: impl Observer + Send + Sync + 'static) {
        Arc::make_mut(self.0.get_or_insert_default()).push((name.into(), Arc::new(observer)));
    }

    fn iter(&self) -> impl Iterator<Item = &Named> {
        self.0.iter().flat_map(|observers| observers.iter())
    }
}

impl Observer for Observers {
    fn on_event(&self, _: &str, event: &Event<'_>) {
        self.iter().for_each(|(name, observer)| observer.on_event(name, event));
    }
}

impl fmt::Debug for Observers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(|(name, _)| name)).finish()
    }
}

/// Stands where `observe` takes a name, since each of the [`Observers`] has its own.
pub struct Nameless;

impl AsRef<str> for Nameless {
    fn as_ref(&self) -> &str {
        ""
    }
}

/// Not an enum of the two, or every chain would be built once and then moved into its variant.
#[pin_project]
pub struct MaybeObserved<O> {
    #[pin]
    inner: Observe<O, Nameless, Observers>,
    is_observed: bool,
}

inherit!(MaybeObserved[O]: Restart);

impl<O> MaybeObserved<O> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn new(inner: O, observers: Observers) -> Self {
        Self { is_observed: observers.0.is_some(), inner: Observe::new(inner, Nameless, observers) }
    }
}

impl<O: Operator<Err: fmt::Display>> Operator for MaybeObserved<O> {
    type Ok = O::Ok;
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
        scope: Scope<'_, O::Err>,
        fault: &mut Fault<O::Err>,
    ) -> Signal<O::Ok> {
        let this = self.project();
        if *this.is_observed {
            this.inner.poll_op(cx, run, scope, fault)
        } else {
            this.inner.unobserved().poll_op(cx, run, scope, fault)
        }
    }

    fn stop(self: Pin<&mut Self>, why: Stop, audience: Audience<'_, O::Err>) -> Option<O::Err> {
        self.project().inner.stop(why, audience)
    }
}
