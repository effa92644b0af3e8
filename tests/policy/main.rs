//! Policies, and the features that are built on them.

mod budget;
#[cfg(feature = "serde")]
mod config;
mod explain;
mod limits;
mod model;
#[cfg(feature = "serde")]
mod reload;
mod runs;
mod settings;
mod shapes;
mod streams;
mod support;
#[cfg(feature = "tower")]
mod tower;
#[cfg(feature = "tracing")]
mod trace;
mod warnings;
