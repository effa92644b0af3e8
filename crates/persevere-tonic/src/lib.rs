//! Runs tonic's gRPC calls under a [`persevere::Policy`], and propagates deadlines through servers.
//!
//! ```
//! use persevere::Policy;
//! use persevere_tonic::call_with;
//! # use prices::{PricesClient, Query, Shop};
//! use std::time::Duration;
//!
//! # #[tokio::main] async fn main() -> Result<(), tonic::Status> {
//! # let client = Shop::default().serve();
//! let policy = Policy::new(Duration::from_secs(10));
//! let quote = call_with(&policy, &client, PricesClient::get, Query::of("tea")).await?;
//! # assert_eq!(quote.get_ref().cents, 120); Ok(()) }
//! ```
//!
//! `PricesClient` is a client that tonic has generated. The call tries for up to ten seconds to reach
//! the server, tells it how much time is left, and is never carried out twice. The
//! [manual](persevere::manual::grpc) shows each job, and [`call_with`] has the rules.
//!
//! | To | Write |
//! |---|---|
//! | Retry a call that the server may have seen | [`Call::idempotent`], [`Call::retry_on`] |
//! | Know whether a call may have run | [`PossibleRepeat`], [`outcome_unknown`] |
//! | Learn why there were no more attempts | [`chain_error`] |
//! | Hedge, or choose the operators yourself | [`defer_call`], with [`retry_on`], [`classify`] and [`into_status`] |
//! | Resume a server stream | [`resume_call`] |
//! | Send a client stream | [`send_stream_with`] |
//! | Take on a caller's deadline in a server | [`DeadlineLayer`] |
//!
//! The API has the types of tonic 0.14.

mod attempt;
mod call;
mod cause;
mod chains;
mod failure;
mod headers;
mod history;
mod method;
mod pushback;
mod rules;
mod server;
mod status;

pub use call::{Call, call_with, send_stream_with};
pub use chains::{defer_call, resume_call};
pub use method::ClientMethod;
pub use persevere::delivery::PossibleRepeat;
pub use rules::{classify, retry_on};
pub use server::{DeadlineLayer, DeadlineService};
pub use status::{chain_error, into_status, outcome_unknown};

// The manual page is the readme, whose path differs between a checkout and a package.
#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Manual;
