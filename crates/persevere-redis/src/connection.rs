//! The user's connection, and one run of the script on it.

use std::error::Error;
use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use redis::aio::{ConnectionLike, ConnectionManager};
use redis::{Cmd, ErrorKind, RedisError, RedisFuture, RedisResult, ServerErrorKind, Value};
use sha1_smol::Sha1;
use tokio::time::timeout;

use crate::script::SOURCE;

/// A connection that connects again by itself after it has been lost.
///
/// These are redis's `ConnectionManager` and, with the feature `cluster`, its asynchronous
/// `ClusterConnection`. For a pool such as deadpool's or bb8's, or for Sentinel, implement it on a
/// type of your own:
///
/// ```
/// use persevere_redis::{Reconnecting, redis::{Cmd, RedisResult, Value}};
/// # use persevere_redis::redis::aio::MultiplexedConnection;
/// # struct Pool;
/// # impl Pool { async fn get(&self) -> std::io::Result<Box<MultiplexedConnection>> { todo!() } }
///
/// struct Pooled(Pool);
///
/// impl Reconnecting for Pooled {
///     async fn send(&self, command: &Cmd) -> RedisResult<Value> {
///         let mut connection = self.0.get().await.map_err(std::io::Error::other)?;
///         command.query_async(&mut *connection).await
///     }
/// }
/// ```
///
/// A `MultiplexedConnection` stays broken once it is lost, so it is not accepted:
///
/// ```compile_fail,E0277
/// # use {persevere::guard::RateLimiterBuilder, persevere_redis::SharedRateLimiter};
/// fn share(connection: redis::aio::MultiplexedConnection, settings: RateLimiterBuilder) {
///     SharedRateLimiter::new(connection, "search", settings);
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not known to reconnect, so a shared rate limiter might never recover on it",
    note = "from a `redis::Client`, use `client.get_connection_manager_lazy(Default::default())?`",
    note = "for a `ClusterConnection`, turn on persevere-redis's feature `cluster`",
    note = "for a pool, wrap it in a type that implements `Reconnecting`, as that trait's example does",
    note = "pass a connection by value, and from the version of redis that is `persevere_redis::redis`"
)]
pub trait Reconnecting: Send + Sync + 'static {
    /// Sends one command. The limiter drops the future when its own time limit is up.
    fn send(&self, command: &Cmd) -> impl Future<Output = RedisResult<Value>> + Send;
}

impl Reconnecting for ConnectionManager {
    async fn send(&self, command: &Cmd) -> RedisResult<Value> {
        self.clone().req_packed_command(command).await
    }
}

#[cfg(feature = "cluster")]
impl Reconnecting for redis::cluster_async::ClusterConnection {
    async fn send(&self, command: &Cmd) -> RedisResult<Value> {
        self.clone().req_packed_command(command).await
    }
}

/// Keeps the connection's type out of the limiter's.
pub(crate) trait Connection: Send + Sync {
    fn evaluate<'a>(&'a self, keys: &'a [Vec<u8>], request: &'a [u8]) -> RedisFuture<'a, Vec<u8>>;
}

impl<C: Reconnecting> Connection for C {
    fn evaluate<'a>(&'a self, keys: &'a [Vec<u8>], request: &'a [u8]) -> RedisFuture<'a, Vec<u8>> {
        static HASH: LazyLock<String> = LazyLock::new(|| Sha1::from(SOURCE).digest().to_string());
        let run = move |name: &'static str, script: &'static str| async move {
            let size = 64 + request.len() + keys.iter().map(Vec::len).sum::<usize>();
            let mut command = Cmd::with_capacity(4 + keys.len(), size);
            command.arg(name).arg(script).arg(keys.len()).arg(keys).arg(request);
            Ok::<_, RedisError>(redis::from_redis_value(
                self.send(&command).await?.extract_error()?,
            )?)
        };
        Box::pin(async move {
            match run("EVALSHA", HASH.as_str()).await {
                // redis's `Script` would take a third trip, and need every node of a cluster.
                Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                    run("EVAL", SOURCE).await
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
