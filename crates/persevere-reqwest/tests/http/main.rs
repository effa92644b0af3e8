//! Tests over loopback sockets, on a clock that moves only when a test moves it.

#[path = "../../examples/failover_client/agent.rs"]
mod agent;
#[path = "../../examples/failover_client/client/mod.rs"]
mod client;
mod server;
mod support;

mod bodies;
mod breakers;
mod failover_calls;
mod failover_watch;
mod idempotency;
mod limits;
mod one_shot;
mod retries;
mod retry_after;
mod secrets;
