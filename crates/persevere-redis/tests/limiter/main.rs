//! Rules of time are tested exactly, on a real server that `world` puts on the paused clock.
//! Over the real clock, `sockets` asserts only outcomes and counts.

mod agreement;
mod chains;
mod format;
mod late_starts;
mod outages;
mod pauses;
#[path = "../support/server.rs"]
mod server;
mod sockets;
mod waiting;
mod world;
