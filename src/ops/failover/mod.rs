//! Sends each attempt to one of a list of endpoints.
//!
//! It has no loop of its own. An error leaves with a [`Setback`](crate::base::Setback), through
//! which a retry or a hedge below gives its verdict and learns whether it has to wait.

mod choice;
mod route;
mod setback;
mod tour;
mod visit;

use std::fmt::Display;
use std::mem;
use std::pin::Pin;

pub(crate) use route::Route;
pub(crate) use tour::LeftOut;

use super::{AllFailures, Classifier};
use crate::engine::{Closure, Cx, Forkable, Layer, Operator, Same, Signal, Stopping, inherit};

pub struct Failover<C = AllFailures> {
    pub(crate) route: Route,
    classifier: Closure<C>,
}

// Not `SingleAttempt`: a `timeout_each` below would count the wait for an endpoint.
inherit!(Failover[C]: Restart, NoTotal);

impl<C> Failover<C> {
    pub(crate) fn new(route: Route, classifier: C) -> Self {
        Self { route, classifier: Closure(Some(classifier)) }
    }

    pub(crate) fn with_classifier<K>(self, classifier: K) -> Failover<K> {
        Failover::new(self.route, classifier)
    }
}

impl<O: Operator<Err: Display>, C: Classifier<O::Err>> Layer<O> for Failover<C> {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, cx: Cx<O::Err>) -> Signal<O::Ok> {
        let Self { route, classifier } = self.get_mut();
        route.poll(inner, classifier.get(), cx)
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        let Self { route, classifier } = self.get_mut();
        route.stop(inner, classifier.get(), stop)
    }
}

impl<C> Forkable for Failover<C> {
    fn fork(mut self: Pin<&mut Self>) -> Self {
        Self { route: self.route.fork(), classifier: Closure(None) }
    }

    fn swap_closures(mut self: Pin<&mut Self>, mut other: Pin<&mut Self>) {
        mem::swap(&mut self.classifier, &mut other.classifier);
    }
}
