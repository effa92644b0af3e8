/// What an error of the operation says about the health of the callee.
///
/// It is the answer of a [`classify`](crate::Chain::classify) closure. The caller gets its error
/// whatever the class, and whether to retry is a separate decision.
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
