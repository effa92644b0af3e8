//! Sends [`reqwest`] requests under a [`persevere::Policy`].
//!
//! ```no_run
//! use persevere::Policy;
//! use persevere_reqwest::SendWith;
//! use std::time::Duration;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let client = reqwest::Client::new();
//! let policy = Policy::new(Duration::from_secs(10));
//!
//! let response = client.get("http://localhost:8080/prices").send_with(&policy).await?;
//! # Ok(()) }
//! ```
//!
//! That retries 408, 429, most 5xx and transport errors for up to ten seconds and honours
//! `Retry-After`. A request that is not idempotent is sent again only if it provably had no effect.
//! The [manual](persevere::manual::http) shows each job, and [`SendWith`] has the rules.
//!
//! | To | Write |
//! |---|---|
//! | Retry a body that breaks off | [`Call::read_body`] |
//! | Download a large file, or read events | [`Call::stream_body`] |
//! | Retry a POST, or never repeat a DELETE | an `Idempotency-Key` header, or [`Call::idempotent`] |
//! | Choose what is retried, by status, headers or body | [`HttpPolicy::classify`], [`HttpPolicy::peek_when`] |
//! | Spare a host that is down | [`HttpPolicy::circuit_breakers`] |
//! | Go to a standby when a host is down | [`HttpPolicy::failover`] |
//! | Sign each attempt | [`HttpPolicy::before_attempt`] |
//! | Use reqwest-middleware | The feature and module `middleware` |
//! | Read the last response after giving up | [`Error::into_response`] |
//! | Know whether a failed write may have happened | [`Error::outcome_unknown`], [`PossibleRepeat`] |
//!
//! The API has the types of reqwest 0.13, with `StatusCode` and `HeaderMap` as reqwest re-exports
//! them, and with the feature `middleware` those of reqwest-middleware 0.5.

mod answer;
mod assessment;
mod bases;
mod call;
mod credentials;
mod decision;
mod default_headers;
mod download;
mod drain;
mod error;
mod exchange;
mod failure;
mod incoming;
#[cfg(feature = "middleware")]
pub mod middleware;
mod outgoing;
mod policy;
mod privacy;
mod redact;
mod redirect;
mod retry_after;
mod send_error;
mod time_limit;
mod transport;
mod write;

pub use answer::Answer;
pub use call::{Call, SendWith};
pub use decision::Decision;
pub use error::Error;
pub use persevere::delivery::PossibleRepeat;
pub use policy::HttpPolicy;

// The manual page is the readme, whose path differs between a checkout and a package.
#[cfg(all(doctest, feature = "middleware"))]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Manual;
