//! What every operator is built on.
//!
//! The module is private, so its `pub` items cannot be named or implemented outside the crate.

mod cx;
mod driver;
mod error_slot;
mod fork;
mod list;
mod markers;
mod observers;
mod operator;
mod poll_state;
mod report;
mod shape;
mod spin_guard;
mod stack;
mod stop_on_drop;
mod timer;

pub use markers::{Fork, FutureOp, NoTotal, Restart, SingleAttempt, StreamOp};
pub use shape::{Many, One};
pub(crate) use {
    cx::*, driver::*, error_slot::*, fork::*, markers::*, observers::*, operator::*, poll_state::*,
    report::*, shape::*, stack::*, stop_on_drop::*,
};
