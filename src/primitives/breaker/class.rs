/// What an error of the operation says about the health of the callee.
///
/// It is the answer of a [`classify`](crate::Chain::classify) closure. The caller gets its error
/// whatever the class, and whether to retry is a separate decision.
///
/// ```
/// # use persevere::prelude::*;
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use persevere::breaker::{CircuitBreaker, Class, Trip};
///
/// fn class_of(status: &u16) -> Class {
///     match status {
///         429 => Class::Ignored,
///         500.. => Class::Failure,
///         _ => Class::Success,
///     }
/// }
///
/// let breaker = CircuitBreaker::builder(Trip::consecutive(5)).build();
/// for status in [503, 404, 503, 429, 503] {
///     let call = defer(|| async { Err::<(), _>(status) });
///     let _ = call.circuit_breaker(&breaker).classify(class_of).await;
/// }
/// // The 404 started the count again, and the 429 did not.
/// assert_eq!(breaker.snapshot().failures(), 2);
/// # }
/// ```
#[doc(alias = "Classification")]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Class {
    /// The callee is in trouble: it counts against the breaker.
    Failure,
    /// A valid answer from a healthy callee, such as "not found".
    Success,
    /// It says nothing either way, such as a request that could not be built.
    Ignored,
}
