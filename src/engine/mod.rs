//! What every operator is built on.
//!
//! The module is private, so its `pub` items cannot be named or implemented outside the crate.

mod driver;
mod error_slot;
mod fork;
mod list;
mod markers;
mod observers;
mod operator;
mod poll_state;
mod report;
mod scope;
mod shape;
mod spin_guard;
mod stack;
mod stop_on_drop;
mod timer;

pub(crate) use driver::Driver;
pub(crate) use error_slot::ErrorSlot;
pub(crate) use fork::{Closure, Forkable};
pub use markers::{Fork, FutureOp, NoTotal, Restart, SingleAttempt, StreamOp};
pub(crate) use markers::{Restartable, Sealed, inherit};
pub(crate) use observers::{NamedObserver, Observers};
pub(crate) use operator::{Operator, Signal, Stop};
pub(crate) use poll_state::PollState;
pub(crate) use report::{Connection, Report};
pub(crate) use scope::Scope;
pub(crate) use shape::Shape;
pub use shape::{Many, One};
pub(crate) use stack::{Layer, Stack};
pub(crate) use stop_on_drop::StopOnDrop;
