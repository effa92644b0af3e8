//! The PostgreSQL pool of [`Store::open`](super::Store::open). It keeps the connection that was
//! used last, because sqlx pings each one that comes back, and a busy queue would pay for that
//! round trip on every call.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use sqlx::pool::PoolConnection;
use sqlx::{PgPool, Postgres};

use super::pool::{ConnectionPool, PooledConnection};
use super::sql::Driver;

/// A connection that has been idle for longer is pinged before it is used.
pub(super) const FRESH_FOR: Duration = Duration::from_millis(500);

type Spare = Option<(PoolConnection<Postgres>, Instant)>;

pub(super) struct PoolWithSpare {
    pool: PgPool,
    spare: Mutex<Spare>,
}

impl PoolWithSpare {
    pub fn new(pool: PgPool) -> Arc<Self> {
        Arc::new(Self { pool, spare: Mutex::default() })
    }

    fn spare(&self) -> MutexGuard<'_, Spare> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn release_spare(&self) {
        if let Some((mut connection, _)) = self.spare().take() {
            connection.release();
        }
    }
}

impl Drop for PoolWithSpare {
    // Returning it would need a runtime, and a store may outlive that.
    fn drop(&mut self) {
        if let Some((connection, _)) = self.spare().take() {
            drop(connection.detach());
        }
    }
}

impl ConnectionPool for Arc<PoolWithSpare> {
    fn acquire(&self) -> BoxFuture<'_, sqlx::Result<Box<dyn PooledConnection>>> {
        Box::pin(async {
            let fresh = self.spare().take_if(|(_, used_at)| used_at.elapsed() < FRESH_FOR);
            let connection = match fresh {
                Some((connection, _)) => connection,
                None => {
                    self.release_spare();
                    self.pool.acquire().await?
                }
            };
            Ok(Box::new(Borrowed { connection: Some(connection), from: self.clone() }) as _)
        })
    }

    fn check_idle(&self) {
        self.pool.check_idle();
        self.release_spare();
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        // The pool counts as closed from this line on, so no new spare can be kept.
        let closing = self.pool.close();
        self.release_spare();
        Box::pin(closing)
    }
}

struct Borrowed {
    connection: Option<PoolConnection<Postgres>>,
    from: Arc<PoolWithSpare>,
}

impl PooledConnection for Borrowed {
    fn driver(&mut self) -> &mut dyn Driver {
        self.connection.as_mut().expect("a connection leaves only as its session ends").driver()
    }

    fn release(&mut self) {
        let Some(mut connection) = self.connection.take() else { return };
        let mut spare = self.from.spare();
        if spare.is_some() || self.from.pool.is_closed() {
            connection.release();
        } else {
            *spare = Some((connection, Instant::now()));
        }
    }

    fn discard(&mut self) {
        self.connection.iter_mut().for_each(PooledConnection::discard);
    }
}
