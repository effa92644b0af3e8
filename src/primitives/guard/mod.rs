//! Limits on the load that callers put on a service, and the trait for guards of your own.
//!
//! A guard is asked before each attempt starts. It may admit the attempt, make it wait, or refuse it.
//!
//! | Guard | In a chain | Allows |
//! |---|---|---|
//! | [`Bulkhead`] | [`bulkhead`](crate::Chain::bulkhead) | A number of attempts at once, which it can [find by itself](BulkheadBuilder::adaptive) |
//! | [`RateLimiter`] | [`rate_limit`](crate::Chain::rate_limit) | A number of attempts in a period, evenly spaced |
//! | [`Bulkheads`], [`RateLimiters`] | [`guard`](crate::Chain::guard) and [`limit_key`](crate::Chain::limit_key) | The same for each key |
//! | Your own [`Guard`] | [`guard`](crate::Chain::guard) | Whatever it decides |
//!
//! ```
//! # use {persevere::prelude::*, std::time::Duration};
//! # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! use persevere::{Bulkhead, RateLimiter};
//! use tokio::time::{Instant, sleep};
//!
//! // One start a second, and two calls at once.
//! let (limiter, bulkhead) = (RateLimiter::new(1, secs(1)), Bulkhead::new(2));
//! let began = Instant::now();
//! let work = || async { sleep(secs(10)).await; began.elapsed().as_secs() };
//! let call = || defer(work).bulkhead(&bulkhead).rate_limit(&limiter);
//!
//! assert_eq!(tokio::join!(call(), call(), call()), (Ok(10), Ok(11), Ok(20)));
//! # }
//! ```

mod alarm;
mod both;
mod bulkhead;
mod claim;
mod cost;
mod durations;
mod interface;
mod keyed;
mod live;
mod rate;

pub(crate) use both::AdmitToBoth;
pub use bulkhead::{Bulkhead, BulkheadBuilder, BulkheadPermit};
pub use claim::Claim;
pub use cost::Cost;
pub use interface::Guard;
pub use keyed::{Bulkheads, RateLimiters};
pub(crate) use rate::Slot;
pub use rate::{Quota, RateLimiter, RateLimiterBuilder};

pub use crate::{base::Outcome, registry::Registry};
