//! Borrowing connections from either database's pool.

use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::Database;
use sqlx::pool::{Pool, PoolConnection};

use super::sql::Driver;

/// A connection that does not answer a ping for this long is closed.
pub(super) const PING_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) trait ConnectionPool: Send + Sync {
    fn acquire(&self) -> BoxFuture<'_, sqlx::Result<Box<dyn PooledConnection>>>;

    /// Pings all idle connections side by side. What silenced one has often silenced the others,
    /// and trying them in turn would outlast a lease.
    fn check_idle(&self) {}

    fn close(&self) -> BoxFuture<'_, ()>;
}

pub(super) trait PooledConnection: Send {
    fn driver(&mut self) -> &mut dyn Driver;

    /// Gives the connection back. It must not be used afterwards.
    fn release(&mut self) {}

    /// Closes the connection. It must not be used afterwards.
    fn discard(&mut self);
}

impl<DB: Database<Connection: Driver>> ConnectionPool for Pool<DB> {
    fn acquire(&self) -> BoxFuture<'_, sqlx::Result<Box<dyn PooledConnection>>> {
        Box::pin(async { Ok(Box::new(Pool::acquire(self).await?) as _) })
    }

    fn check_idle(&self) {
        for mut connection in (0..self.num_idle()).map_while(|_| self.try_acquire()) {
            connection.release();
        }
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(Pool::close(self))
    }
}

impl<DB: Database<Connection: Driver>> PooledConnection for PoolConnection<DB> {
    fn driver(&mut self) -> &mut dyn Driver {
        &mut **self
    }

    // sqlx pings a returned connection with no time limit, so a silent one would keep its place in
    // the pool for ever.
    fn release(&mut self) {
        if !self.driver().dialect().embedded {
            tokio::spawn(tokio::time::timeout(PING_TIMEOUT, self.return_to_pool()));
        }
    }

    fn discard(&mut self) {
        self.close_on_drop();
    }
}
