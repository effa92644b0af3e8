//! Real tonic clients and servers. All but `grpcio` and `sockets` talk through memory, on paused time.

mod connections;
mod crowd;
mod deadlines;
mod grpcio;
mod guards;
mod retries;
mod script;
mod server_layer;
mod sockets;
mod streams;
mod support;
