//! What is built on chains.

#[cfg(feature = "serde")]
pub mod config;
pub mod policy;
#[cfg(feature = "test-util")]
pub mod testing;
#[cfg(feature = "tower")]
pub mod tower;
#[cfg(feature = "tracing")]
pub mod trace;
