//! Retries that survive a restart: a job scheduler on SQLite or PostgreSQL, driven by the same
//! [schedules](persevere::schedule) and [breakers](persevere::breaker) as a chain in memory.
//! The [manual](persevere::manual::durable) begins with a whole program.
//!
//! | To | Use |
//! |---|---|
//! | open a database | [`Store`] |
//! | add, look up, confirm, cancel, replay and purge jobs | [`Queue`] |
//! | run them | [`Scheduler`] |
//! | retry, fail or defer from a handler | [`Setback`] |
//! | test hours of waiting at once | [`ManualClock`] |
//!
//! **Delivery is at least once.** A worker can die after its handler has acted and before the
//! answer is stored, and then the job runs again. Pass [`Job::id`] on as the idempotency key.
//!
//! ```no_run
//! use persevere::prelude::*;
//! use persevere::schedule::exponential;
//! use persevere_durable::{Job, Scheduler, Setback, Store};
//! use std::time::Duration;
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Webhook {
//!     url: String,
//!     body: String,
//! }
//!
//! async fn send(client: reqwest::Client, job: Job<Webhook>) -> Result<(), Setback> {
//!     let request = client.post(&job.payload.url).header("Idempotency-Key", job.id());
//!     let response = request.body(job.payload.body).send();
//!     match response.timeout_total(Duration::from_secs(10)).await?.status() {
//!         status if status.is_success() => Ok(()),
//!         status if status == 410 => Err(Setback::fail(status)),
//!         status => Err(Setback::retry(status)),
//!     }
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), persevere_durable::Error> {
//!     let webhooks = Store::open("jobs.db").await?.queue("webhooks")?;
//!     let url = "https://partner.example/hook".to_owned();
//!     webhooks.enqueue(&Webhook { url, body: "paid".to_owned() }).await?;
//!
//!     let client = reqwest::Client::new();
//!     Scheduler::new(&webhooks, move |job| send(client.clone(), job))
//!         .schedule(exponential(Duration::from_secs(30)).jitter(0.2).retries(10))
//!         .run_until(tokio::signal::ctrl_c())
//!         .await
//! }
//! ```
//!
//! # Features
//! `sqlite` (on by default) bundles SQLite, and `postgres` adds PostgreSQL. For TLS to
//! PostgreSQL, turn on one of sqlx's `tls-*` features in your own manifest.
//!
//! The only foreign types in this crate's API are serde's traits and the pools and connections of
//! [`sqlx`] 0.9.

// With no database chosen no store can be made, so nothing reaches the code behind it.
#![cfg_attr(not(any(feature = "sqlite", feature = "postgres")), allow(dead_code))]

// The manual page is the readme, whose path differs between a checkout and a package.
#[cfg(all(doctest, feature = "sqlite"))]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Manual;

mod bulk;
mod clock;
mod error;
mod job;
mod lifecycle;
mod new_job;
mod queue;
mod record;
mod scheduler;
mod setback;
mod settings;
mod status;
mod store;
mod text;
mod time;

/// The version of sqlx whose pools and transactions this crate takes.
pub use sqlx;

pub use crate::clock::ManualClock;
pub use crate::error::{Error, ErrorKind};
pub use crate::job::Job;
pub use crate::new_job::{Connection, Enqueued, NewJob};
pub use crate::queue::Queue;
pub use crate::record::{AttemptRecord, Finished, Health, JobRecord, JobSummary};
pub use crate::scheduler::Scheduler;
pub use crate::setback::Setback;
pub use crate::status::{AttemptOutcome, Cancellation, Confirmation, Status};
pub use crate::store::Store;
