//! The parts that a chain is given. Each also works alone, and knows nothing of chains.

pub mod breaker;
pub mod budget;
pub mod deadline;
pub mod delivery;
pub mod failover;
pub mod guard;
pub mod observe;
pub(crate) mod registry;
pub mod schedule;
