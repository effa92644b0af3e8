//! What a server may have done with the attempts of one call.
//!
//! The HTTP and gRPC clients share one rule: an attempt counts as carried out from the moment that it
//! is sent, until there is proof that the server did not act on it. A client for another protocol can
//! keep the same record.

/// Counts the attempts of one call that the server may have carried out.
///
/// ```
/// let mut deliveries = persevere::delivery::Deliveries::default();
///
/// deliveries.sent();
/// deliveries.rule_out(); // the connection was refused
/// assert!(!deliveries.may_have_run());
///
/// deliveries.sent(); // this one times out
/// deliveries.sent();
/// assert!(deliveries.possible_repeat().is_some());
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Deliveries {
    not_ruled_out: u32,
}

impl Deliveries {
    /// Records an attempt. Call it before sending, because a deadline can drop the attempt at any time.
    pub fn sent(&mut self) {
        self.not_ruled_out = self.not_ruled_out.saturating_add(1);
    }

    /// Records proof that the server did not act on one attempt that was [`sent`](Self::sent).
    pub fn rule_out(&mut self) {
        self.not_ruled_out = self.not_ruled_out.saturating_sub(1);
    }

    /// Whether any attempt may have been carried out. A failed call then has an unknown outcome, and
    /// only an idempotent one may be sent again.
    pub fn may_have_run(&self) -> bool {
        self.not_ruled_out > 0
    }

    /// The mark for a response, if an attempt other than its own may have been carried out too.
    pub fn possible_repeat(&self) -> Option<PossibleRepeat> {
        (self.not_ruled_out > 1).then_some(PossibleRepeat)
    }
}

/// In an HTTP or gRPC response's extensions if another attempt of the same call may have been carried out.
///
/// The response may then describe the call's own work: "not found" for what it has just deleted, or
/// "exists" for what it has just created. HTTP requests that only read, such as a GET, never get it.
///
/// ```
/// # let response = axum::http::Response::new(());
/// use persevere::delivery::PossibleRepeat;
///
/// let ran_once = response.extensions().get::<PossibleRepeat>().is_none();
/// # assert!(ran_once);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "duplicate")]
pub struct PossibleRepeat;
