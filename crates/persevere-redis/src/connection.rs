//! The user's connection, and one run of the script on it.

use std::error::Error;
use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use redis::aio::{ConnectionLike, ConnectionManager};
use redis::{ErrorKind, RedisError, RedisFuture, ServerErrorKind};
use sha1_smol::Sha1;
use tokio::time::timeout;

use crate::script::SOURCE;

/// A connection that connects again by itself after it has been lost.
///
/// These are redis's `ConnectionManager` and, with the feature `cluster`, its asynchronous
/// `ClusterConnection`. Implement it for a type of your own that does the same, such as one around
/// a pool or Sentinel. A `MultiplexedConnection` stays broken, so it is not accepted:
///
/// ```compile_fail,E0277
/// # use {persevere::guard::RateLimiterBuilder, persevere_redis::SharedRateLimiter};
/// fn share(connection: redis::aio::MultiplexedConnection, settings: RateLimiterBuilder) {
///     SharedRateLimiter::new(connection, "search", settings);
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not known to reconnect, so a shared rate limiter might never recover on it",
    note = "use `client.get_connection_manager()`, or a `ClusterConnection` with the feature `cluster`"
)]
pub trait Reconnecting: ConnectionLike + Clone + Send + Sync + 'static {}

impl Reconnecting for ConnectionManager {}

#[cfg(feature = "cluster")]
impl Reconnecting for redis::cluster_async::ClusterConnection {}

/// Keeps the connection's type out of the limiter's.
pub(crate) trait Connection: Send + Sync {
    fn evaluate<'a>(&self, keys: [&'a str; 2], request: &'a [u8]) -> RedisFuture<'a, Vec<u8>>;
}

impl<C: Reconnecting> Connection for C {
    fn evaluate<'a>(&self, keys: [&'a str; 2], request: &'a [u8]) -> RedisFuture<'a, Vec<u8>> {
        static HASH: LazyLock<String> = LazyLock::new(|| Sha1::from(SOURCE).digest().to_string());
        let command = move |name, script: &str| {
            let mut command = redis::Cmd::with_capacity(6, 256 + request.len());
            command.arg(name).arg(script).arg(2).arg(&keys).arg(request);
            command
        };
        let mut connection = self.clone();
        Box::pin(async move {
            match command("EVALSHA", &HASH).query_async(&mut connection).await {
                // redis's `Script` would take a third trip, and need every node of a cluster.
                Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                    command("EVAL", SOURCE).query_async(&mut connection).await
                }
                reply => reply,
            }
        })
    }
}

/// Gives the reply, or the cause of the failure in words that are safe to show.
pub(crate) async fn within(
    limit: Duration,
    mut call: RedisFuture<'_, Vec<u8>>,
) -> Result<Vec<u8>, String> {
    // If it was this process that stalled, the reply is there, and its connection needs a turn.
    for limit in [limit, Duration::from_millis(5)] {
        if let Ok(reply) = timeout(limit, &mut call).await {
            return reply.map_err(|error| cause_of(&error));
        }
    }
    Err(format!("no answer within {limit:?}"))
}

/// Only the error's kind. Its text can quote a URL or a command, and so a password.
fn cause_of(error: &RedisError) -> String {
    let source = error.source().map(|source| match source.downcast_ref() {
        Some(shared) => <std::sync::Arc<dyn Error + Send + Sync> as AsRef<_>>::as_ref(shared),
        None => source,
    });
    match (source.and_then(|source| source.downcast_ref::<io::Error>()), error.code()) {
        (Some(error), _) => error.kind().to_string(),
        (_, Some(code)) => format!("the error {}", code.escape_debug()),
        _ => error.category().to_owned(),
    }
}
