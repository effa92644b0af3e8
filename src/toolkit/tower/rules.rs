//! A layer's filter, classifier and key. The standard ones fit any error, as a layer fits any service.

use crate::breaker::Class;
use crate::ops::Classifier;
use crate::policy::unless_rejected;
use crate::{Error, Verdict};

/// The filter, the classifier and the key of a [`PolicyLayer`](super::PolicyLayer) that has set none:
/// every error but a rejection is retried, every error counts against the breaker, and no request has a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Standard;

pub trait Filter<E> {
    type Answer: Into<Verdict>;
    type PerCall: FnMut(&Error<E>) -> Self::Answer;

    fn per_call(&self) -> Self::PerCall;
}

impl<E> Filter<E> for Standard {
    type Answer = bool;
    type PerCall = fn(&Error<E>) -> bool;

    fn per_call(&self) -> Self::PerCall {
        unless_rejected
    }
}

impl<F: FnMut(&Error<E>) -> V + Clone, V: Into<Verdict>, E> Filter<E> for F {
    type Answer = V;
    type PerCall = F;

    fn per_call(&self) -> F {
        self.clone()
    }
}

impl<E> Classifier<E> for Standard {
    fn classify(&mut self, _: &Error<E>) -> Class {
        Class::Failure
    }
}

pub trait Key<Request> {
    fn of(&mut self, request: &Request) -> Option<String>;
}

impl<Request> Key<Request> for Standard {
    fn of(&mut self, _: &Request) -> Option<String> {
        None
    }
}

impl<Y: FnMut(&Request) -> String, Request> Key<Request> for Y {
    fn of(&mut self, request: &Request) -> Option<String> {
        Some(self(request))
    }
}
