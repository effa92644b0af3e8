//! The operators that only streams have, on the paused clock.

mod breaker;
mod connection_events;
mod fallback_stream;
mod heartbeat;
mod pacing;
mod rxjs_pipelines;
mod rxjs_traces;
mod sources;
#[path = "../chain/support.rs"]
#[allow(dead_code, unused_imports, reason = "the tests of chains use more of it")]
mod support;
mod timeouts;
mod transform;
mod uptime;
mod values;
