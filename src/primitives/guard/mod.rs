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
//! # Deadlines in a queue
//!
//! A bulkhead and a rate limiter each keep the durations of their last 32 to 64 attempts under
//! load, and refuse a caller whose deadline leaves too little time to finish.
//!
//! - A caller is refused if it would start with less time than the quickest of those attempts took.
//!   A rate limiter lets a call wait that never had that much time, since it may be of a quicker
//!   kind.
//! - While other callers could use its place better, it needs the time that nearly all of them
//!   took. Even so, it may wait for half of the time that an average attempt leaves over.
//! - A caller that need not wait, or that has no deadline, is never refused for this reason.
//! - The durations are forgotten after a quiet time of 5 s, or of twice the longest of them or of
//!   the rate's interval if that is more.
//!
//! The refusal comes on arrival where the wait can be foreseen, and otherwise at the front of the
//! queue. Its `is_for_deadline()` is true. A bulkhead holds a refusal on arrival back for a
//! millisecond, and so does a rate limiter once it has refused 128 callers the same slot. A loop
//! that calls again at once therefore lets other tasks run.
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
