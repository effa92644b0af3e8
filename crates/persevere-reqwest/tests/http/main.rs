//! Tests over loopback sockets, on a clock that moves only when a test moves it.

#[path = "../../examples/failover_client/agent.rs"]
mod agent;
#[path = "../../examples/failover_client/client/mod.rs"]
mod client;
mod h2_server;
mod server;
mod support;

mod bodies;
mod body_deadlines;
mod breakers;
mod budgets;
mod downloads;
mod endpoints;
mod failover_calls;
mod failover_watch;
mod hints;
mod hook;
mod http2_refusals;
mod http2_waits;
mod idempotency;
mod keys;
mod lasting;
mod limits;
#[cfg(feature = "middleware")]
mod middleware;
mod one_shot;
mod private_requests;
mod proofs;
mod redirects;
mod reload;
mod retries;
mod retry_after;
mod secrets;
