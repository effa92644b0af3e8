//! Whether a chain is a future or a stream, and what only a stream keeps.

use std::fmt;
use std::task::Waker;

/// The last type parameter of a [`Chain`](crate::Chain) that is a `Future`. It is the default, so
/// it can be left out.
///
/// ```
/// # use {persevere::prelude::*, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use persevere::{Chain, op::{FutureOp, One}};
///
/// fn price() -> Chain<impl FutureOp<u32, u16>, u32, u16, One> {
///     defer(|| async { Ok(7) }).timeout_total(secs(1))
/// }
///
/// assert_eq!(price().await, Ok(7));
/// # }
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct One;

/// The last type parameter of a [`Chain`](crate::Chain) that is a `Stream`.
///
/// ```
/// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use futures::StreamExt;
/// use persevere::{Chain, op::{Many, StreamOp}};
///
/// fn prices() -> Chain<impl StreamOp<u32, u16>, u32, u16, Many> {
///     defer(|| async { Ok(7) }).repeat(fixed(secs(1)).retries(1))
/// }
///
/// assert_eq!(prices().collect::<Vec<_>>().await, [Ok(7), Ok(7)]);
/// # }
/// ```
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
