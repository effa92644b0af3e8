//! What every operator is built on.
//!
//! The module is private, so its `pub` items cannot be named or implemented outside the crate.

mod audience;
mod driver;
mod markers;
mod pace;
mod run;
mod scope;
mod shape;
mod share;
mod signal;
mod timer;

use std::{pin::Pin, task::Context};

pub(crate) use audience::{Audience, Listener};
pub(crate) use driver::Driver;
pub use markers::{Fork, FutureOp, NoTotal, Restart, SingleAttempt, StreamOp};
pub(crate) use markers::{Forkable, Restartable, Sealed, inherit};
pub(crate) use run::Run;
pub(crate) use scope::Scope;
pub(crate) use shape::Shape;
pub use shape::{Many, One};
pub(crate) use share::Share;
pub(crate) use signal::{Fault, Signal, is_last};

use crate::base::{Deadline, ErrorKind};

/// One link of a chain. It owns the links written above it, as `inner`.
///
/// An operator is idle until it is polled. Once it has given its last signal (a future's result,
/// a stream's error or end) or has been stopped, it holds no attempt and is idle again, so polling
/// it once more starts it afresh. That is all there is to a retry.
pub trait Operator {
    type Ok;
    type Err;
    type Shape: Shape;

    /// Operators own no timer: they ask `run` whether a time has come, and it arranges the wake-up.
    #[doc(hidden)]
    fn poll_op(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
        scope: Scope<'_, Self::Err>,
        fault: &mut Fault<Self::Err>,
    ) -> Signal<Self::Ok>;

    /// Drops whatever is running, and hands over the latest failure held for a retry.
    #[doc(hidden)]
    fn stop(
        self: Pin<&mut Self>,
        why: Stop,
        audience: Audience<'_, Self::Err>,
    ) -> Option<Self::Err>;
}

/// Why an operator is stopped before its last signal.
#[derive(Debug, Clone, Copy)]
pub enum Stop {
    /// It was too slow, which a circuit breaker holds against the callee.
    Overdue(Deadline),
    /// The chain ends with this kind, through no fault of the running attempt.
    Excused(ErrorKind),
    /// Its result is no longer wanted.
    Dropped,
}

impl Stop {
    pub(crate) fn excused(self) -> Self {
        match self {
            Self::Overdue(deadline) => Self::Excused(deadline.kind()),
            other => other,
        }
    }
}
