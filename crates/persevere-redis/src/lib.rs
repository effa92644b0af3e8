//! One rate limit for many processes: persevere's rate limiter, with its state on Redis or Valkey.
//! The [manual](persevere::manual::redis) says what it costs, and what happens in an outage.
//!
//! ```no_run
//! use persevere::{Policy, RateLimiter};
//! use persevere_redis::{SharedRateLimiter, redis};
//! use std::time::Duration;
//!
//! # #[tokio::main] async fn main() -> redis::RedisResult<()> {
//! let client = redis::Client::open("redis://127.0.0.1")?;
//! let connection = client.get_connection_manager_lazy(Default::default())?;
//! let settings = RateLimiter::builder(500, Duration::from_secs(1));
//! let policy = Policy::default().guard(SharedRateLimiter::new(connection, "search", settings));
//! # Ok(()) }
//! ```
//!
//! # Features
//! `cluster` accepts a `ClusterConnection`. For TLS, turn on one of redis's `tokio-*-comp` features
//! in your own manifest.

// The manual page is the readme, whose path differs between a checkout and a package.
#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Manual;

mod admit;
mod census;
mod connection;
mod driver;
mod keys;
mod lane;
mod lanes;
mod limiter;
mod rules;
mod script;
mod share_log;
mod shared;
mod task;
mod time;

/// The version of redis whose connections this crate takes.
pub use redis;

pub use crate::connection::Reconnecting;
pub use crate::limiter::{SharedRateLimiter, SharedRateLimiterBuilder};
