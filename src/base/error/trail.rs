//! What an error carries of the endpoints that its call has been to.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use crate::base::time::Span;

pub struct Trail {
    /// The name of each endpoint that has given a reason, and that reason.
    pub(crate) reasons: Vec<(Arc<str>, Arc<str>)>,
    /// It is gone before the user can own the error.
    pub(crate) setback: Option<AssertUnwindSafe<Box<dyn Setback>>>,
}

/// An attempt's failure at an endpoint, which a filter further down has yet to judge.
///
/// Only that filter knows whether the endpoint or the call is at fault, and what wait was demanded.
/// If none has spoken when this is dropped, the fault is the endpoint's.
pub(crate) trait Setback: Send + Sync {
    /// No endpoint would have done better.
    fn excuse(&mut self);

    /// Another endpoint might do better.
    fn blame(&mut self);

    /// Keeps all calls from the endpoint for `demand`, and gives the time until any is free again.
    fn pause(&mut self, demand: Option<Duration>) -> Option<Duration>;

    /// Whether the call has an endpoint left to try. If so, `wait` is for the failed one alone.
    fn divert(&mut self, wait: Span) -> bool;
}

/// A filter or a hook may keep a clone, so a clone has only the text.
impl Clone for Trail {
    fn clone(&self) -> Self {
        Self { reasons: self.reasons.clone(), setback: None }
    }
}

impl PartialEq for Trail {
    fn eq(&self, other: &Self) -> bool {
        self.reasons == other.reasons
    }
}

impl Eq for Trail {}

impl fmt::Display for Trail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, reason)) in self.reasons.iter().enumerate() {
            write!(f, "{}{name}: {reason}", if index == 0 { " [" } else { "; " })?;
        }
        f.write_str(if self.reasons.is_empty() { "" } else { "]" })
    }
}
