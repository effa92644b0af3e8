//! Whether a chain is a future or a stream, and what only a stream keeps.

use std::fmt;
use std::task::Waker;

/// The last type parameter of a [`Chain`](crate::Chain) that is a `Future`. It is the default, so
/// it can be left out.
#[derive(Debug)]
#[non_exhaustive]
pub struct One;

/// The last type parameter of a [`Chain`](crate::Chain) that is a `Stream`.
pub struct Many {
    /// The waker that the chain's timer was last given.
    registered: Option<Waker>,
}

pub trait Shape {
    const MANY: bool;
    const NEW: Self;

    /// Whether the timer is known to have been given this waker last.
    fn has_registered(&self, waker: &Waker) -> bool;

    fn note_registered(&mut self, waker: &Waker);
}

/// A future waits too few times to repay a clone of its waker.
impl Shape for One {
    const MANY: bool = false;
    const NEW: Self = Self;

    #[inline]
    fn has_registered(&self, _: &Waker) -> bool {
        false
    }

    #[inline]
    fn note_registered(&mut self, _: &Waker) {}
}

impl Shape for Many {
    const MANY: bool = true;
    const NEW: Self = Self { registered: None };

    #[inline]
    fn has_registered(&self, waker: &Waker) -> bool {
        self.registered.as_ref().is_some_and(|registered| registered.will_wake(waker))
    }

    fn note_registered(&mut self, waker: &Waker) {
        if !self.has_registered(waker) {
            self.registered = Some(waker.clone());
        }
    }
}

impl fmt::Debug for Many {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Many")
    }
}
