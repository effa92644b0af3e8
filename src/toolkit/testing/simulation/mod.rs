//! Runs a crowd of your own calls against simulated servers, in virtual time.
//!
//! ```
//! use persevere::Policy;
//! use persevere::testing::simulation::{Load, Server, Simulation};
//! use std::time::Duration;
//!
//! let (ms, secs) = (Duration::from_millis, Duration::from_secs);
//! let server = Server::new(ms(20)).workers(2).stall(secs(10)..secs(15));
//!
//! let report = Simulation::new(Load::open(50), secs(60))
//!     .clients(1, || Policy::default().attempt_timeout(secs(1)))
//!     .run(async |policy| policy.run(|| server.call()).await);
//!
//! report.assert_recovers_within(secs(15));
//! ```
//!
//! The manual has [a page on it](crate::manual::simulation).

mod caller;
mod error;
mod latency;
mod load;
mod pace;
mod pool;
mod random;
mod record;
mod recovery;
mod report;
mod request;
mod run;
mod series;
mod server;
mod station;
mod svg;
mod tasks;
mod text;
mod world;

pub use error::ServerError;
pub use latency::Latency;
pub use load::Load;
pub use record::Call;
pub use report::Report;
pub use run::Simulation;
pub use server::Server;
pub use world::elapsed;
