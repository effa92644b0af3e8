//! Borrowing connections, and doing so from a user's sqlx pool.

use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::pool::{Pool, PoolConnection};
use sqlx::{Connection, Database};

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

impl<DB: Database<Connection: Driver>> ConnectionPool for Pool<DB> {
    fn acquire(&self) -> BoxFuture<'_, sqlx::Result<Box<dyn PooledConnection>>> {
        Box::pin(async { Ok(Box::new(Some(Pool::acquire(self).await?)) as _) })
    }

    fn check_idle(&self) {
        for connection in (0..self.num_idle()).map_while(|_| self.try_acquire()) {
            Some(connection).release();
        }
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(Pool::close(self))
    }
}

impl<DB: Database<Connection: Driver>> PooledConnection for Option<PoolConnection<DB>> {
    fn driver(&mut self) -> &mut dyn Driver {
        &mut **self.as_mut().expect("a connection leaves only as its session ends")
    }

    // sqlx pings a returned connection with no time limit, so a silent one would keep its place in
    // the pool for ever. Only one that has just answered is left to that.
    fn release(&mut self) {
        if let Some(mut connection) = self.take_if(|connection| !connection.dialect().embedded) {
            tokio::spawn(async move {
                if !answers(&mut *connection).await {
                    drop(connection.detach());
                }
            });
        }
    }

    fn discard(&mut self) {
        self.iter_mut().for_each(PoolConnection::close_on_drop);
    }
}
