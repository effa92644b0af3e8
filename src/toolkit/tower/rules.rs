//! A layer's filter and classifier. The standard ones fit any error, as a layer fits any service.

use crate::breaker::Class;
use crate::ops::{self, ByError};
use crate::policy::{always_failure, unless_rejected};
use crate::{Error, Verdict};

/// The filter and the classifier of a [`PolicyLayer`](super::PolicyLayer) that has set none: every
/// error but a rejection is retried, and every error counts against the breaker.
///
/// ```
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use persevere::{Policy, tower::{PolicyLayer, Standard}};
/// use tower::{Layer, ServiceExt, service_fn};
///
/// fn layer() -> PolicyLayer<fn(&u32) -> Option<u32>, Standard, Standard> {
///     PolicyLayer::new(Policy::default().retries(2), |id| Some(*id))
/// }
///
/// let service = layer().layer(service_fn(|_: u32| async { Err::<(), _>(404) }));
/// assert_eq!(service.oneshot(7).await.unwrap_err().attempts(), 3);
/// # }
/// ```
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

pub trait Classifier<E> {
    type PerCall: ops::Classifier<E>;

    fn per_call(&self) -> Self::PerCall;
}

impl<E> Classifier<E> for Standard {
    type PerCall = fn(&E) -> Class;

    fn per_call(&self) -> Self::PerCall {
        always_failure
    }
}

impl<K: FnMut(&E) -> Class + Clone, E> Classifier<E> for K {
    type PerCall = K;

    fn per_call(&self) -> K {
        self.clone()
    }
}

impl<K: FnMut(&Error<E>) -> Class + Clone, E> Classifier<E> for ByError<K> {
    type PerCall = Self;

    fn per_call(&self) -> Self {
        self.clone()
    }
}
