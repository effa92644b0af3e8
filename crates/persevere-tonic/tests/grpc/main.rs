//! Real tonic clients and servers. All but `grpcio` and `sockets` talk through memory, on paused time.

mod connections;
mod crowd;
mod deadlines;
mod grpcio;
mod guards;
mod proxies;
mod pushback;
mod raw;
mod retries;
mod script;
mod server_layer;
mod sockets;
mod streams;
mod support;
mod writes;

/// Losing one of these would break a user's program.
const _: () = {
    const fn is_shareable<T: Send + Sync + Unpin + Clone + std::fmt::Debug + 'static>() {}
    is_shareable::<persevere_tonic::DeadlineLayer>();
    is_shareable::<persevere_tonic::DeadlineService<()>>();
    is_shareable::<persevere_tonic::PossibleRepeat>();
};
