//! What every operator is built on.
//!
//! The module is private, so its `pub` items cannot be named or implemented outside the crate.

mod cx;
mod driver;
mod error_slot;
mod fork;
mod limit;
mod list;
mod markers;
mod observers;
mod operator;
mod poll_state;
mod propagation;
mod report;
mod request;
mod shape;
mod spin_guard;
mod stack;
mod stop_on_drop;
mod timer;
mod uptime;
mod values;

pub use markers::{Fork, FutureOp, NoTotal, Restart, SingleAttempt, StreamOp};
pub use shape::{Many, One};
pub(crate) use {
    cx::*, driver::*, error_slot::*, fork::*, limit::*, markers::*, observers::*, operator::*,
    poll_state::*, propagation::*, report::*, request::*, shape::*, stack::*, stop_on_drop::*,
    uptime::*, values::*,
};
