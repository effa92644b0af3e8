//! Borrowing connections from a pool.

use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::Connection;

use super::driver::Driver;

pub(super) trait ConnectionPool: Send + Sync {
    fn acquire(&self) -> BoxFuture<'_, sqlx::Result<Box<dyn PooledConnection>>>;

    /// Checks or closes all idle connections at once. What silenced one has often silenced the
    /// others, and trying them in turn would outlast a lease.
    fn check_idle(&self);

    fn close(&self) -> BoxFuture<'_, ()>;
}

pub(super) trait PooledConnection: Send {
    fn driver(&mut self) -> &mut dyn Driver;

    /// Gives the connection back. It must not be used afterwards.
    fn release(&mut self);

    /// Closes the connection. It must not be used afterwards.
    fn discard(&mut self);
}

/// A connection that does not answer a ping for this long is closed.
pub(super) const PING_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn answers(connection: &mut impl Connection) -> bool {
    matches!(tokio::time::timeout(PING_TIMEOUT, connection.ping()).await, Ok(Ok(())))
}
