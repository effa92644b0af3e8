//! Circuit breakers: stop calling a service that keeps failing, and notice when it is back.
//!
//! ```text
//!            the trip's rule is met            `open_for` passes
//!   Closed ─────────────────────────▶ Open ─────────────────────▶ HalfOpen
//!     ▲                                ▲       a probe fails        │ │
//!     │                                └────────────────────────────┘ │
//!     └───────────────────────────────────────────────────────────────┘
//!                           `probes` probes succeed
//! ```
//!
//! A [`CircuitBreaker`] guards one service, and [`CircuitBreakers`] keeps one for each key. Both
//! are cheap-to-clone handles that need no runtime and start no task. Their time is tokio's, so a
//! paused clock controls them.
//!
//! ```
//! use persevere::breaker::{CircuitBreaker, State, Trip};
//!
//! let breaker = CircuitBreaker::builder(Trip::consecutive(2)).name("billing").build();
//! for _ in 0..2 {
//!     breaker.try_acquire()?.failure("connection refused");
//! }
//! assert_eq!(breaker.state(), State::Open);
//!
//! let rejection = breaker.try_acquire().unwrap_err();
//! assert!(rejection.to_string().ends_with("after 2 failures; last failure: connection refused"));
//! # Ok::<(), persevere::Refusal>(())
//! ```

mod atomic_state;
mod builder;
mod circuit;
mod class;
mod context;
mod counter;
mod event_queue;
mod eviction;
mod handle;
mod listener;
mod permit;
mod registry;
mod snapshot;
pub(crate) mod trip;
mod waiting;
mod watch;

pub(crate) use atomic_state::Ticket;
pub use builder::CircuitBreakerBuilder;
pub use class::Class;
pub use handle::CircuitBreaker;
pub use listener::BreakerEvent;
pub use permit::Permit;
pub use registry::CircuitBreakers;
pub use snapshot::{Snapshot, State};
pub use trip::Trip;
pub(crate) use watch::Watch;
