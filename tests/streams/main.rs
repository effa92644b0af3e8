//! The operators that only streams have, on the paused clock.

mod breaker;
mod connection;
mod connection_events;
mod fallback_stream;
mod finish_connection;
mod heartbeat;
mod pacing;
mod repair_cursor;
mod rxjs_pipelines;
mod rxjs_traces;
mod sources;
#[path = "../chain/support.rs"]
#[allow(dead_code, unused_imports, reason = "the tests of chains use more of it")]
mod support;
mod timeouts;
mod transform;
mod until_first_item;
mod uptime;
mod values;
