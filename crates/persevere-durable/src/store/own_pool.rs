//! The pool of `Store::open`. sqlx's own pings each connection that comes back, which costs a busy
//! queue a round trip on every call, and never ends if the connection has fallen silent.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use sqlx::{ConnectOptions, Connection};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::driver::Driver;
use super::pool::{ConnectionPool, PING_TIMEOUT, PooledConnection, answers};

/// A connection to a server that has been idle for longer is pinged before it is used.
const FRESH_FOR: Duration = Duration::from_millis(500);

/// So that a server gets back what a burst took, and a changed address is followed.
const MAX_AGE: Duration = Duration::from_mins(30);

/// How often idle connections are checked for their age.
const SWEEP_EVERY: Duration = Duration::from_mins(1);

pub(super) struct OwnPool<C: Connection> {
    this: Weak<Self>,
    options: C::Options,
    size: u32,
    places: Arc<Semaphore>,
    /// The one that was used last is taken first, because its caches are warm.
    idle: Mutex<Vec<Pooled<C>>>,
    is_closed: AtomicBool,
}

struct Pooled<C> {
    connection: C,
    opened_at: Instant,
    used_at: Instant,
}

impl<C: Connection + Driver + 'static> OwnPool<C> {
    pub fn new(options: C::Options, size: u32) -> Arc<Self> {
        let pool = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            options,
            size,
            places: Arc::new(Semaphore::new(size as usize)),
            idle: Mutex::default(),
            is_closed: AtomicBool::new(false),
        });
        let weak = Arc::downgrade(&pool);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(SWEEP_EVERY).await;
                let Some(pool) = weak.upgrade() else { return };
                pool.close_idle(MAX_AGE).await;
            }
        });
        pool
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Pooled<C>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn take_idle(&self) -> Option<Pooled<C>> {
        let mut idle = self.idle().pop()?;
        let is_trusted = idle.connection.dialect().embedded || idle.used_at.elapsed() < FRESH_FOR;
        if is_trusted || answers(&mut idle.connection).await {
            return Some(idle);
        }
        self.check_idle();
        None
    }

    async fn connect(&self) -> sqlx::Result<Pooled<C>> {
        let (connection, now) = (self.options.connect().await?, Instant::now());
        Ok(Pooled { connection, opened_at: now, used_at: now })
    }

    async fn close_idle(&self, min_age: Duration) {
        let is_old = |idle: &mut Pooled<C>| idle.opened_at.elapsed() >= min_age;
        let old = Vec::from_iter(self.idle().extract_if(.., is_old));
        let close = |idle: Pooled<C>| tokio::time::timeout(PING_TIMEOUT, idle.connection.close());
        // All is committed, so a failure to close loses nothing.
        join_all(old.into_iter().map(close)).await;
    }
}

impl<C: Connection + Driver + 'static> ConnectionPool for OwnPool<C> {
    fn acquire(&self) -> BoxFuture<'_, sqlx::Result<Box<dyn PooledConnection>>> {
        Box::pin(async {
            let place = self.places.clone().acquire_owned().await;
            let place = place.ok().filter(|_| !self.is_closed.load(SeqCst));
            let place = place.ok_or(sqlx::Error::PoolClosed)?;
            let pooled = match self.take_idle().await {
                Some(idle) => idle,
                None => self.connect().await?,
            };
            let from = self.this.clone();
            Ok(Box::new(Borrowed { pooled: Some(pooled), from, _place: place }) as _)
        })
    }

    fn check_idle(&self) {
        self.idle().clear();
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.is_closed.store(true, SeqCst);
            self.close_idle(Duration::ZERO).await;
            drop(self.places.acquire_many(self.size).await);
        })
    }
}

struct Borrowed<C: Connection> {
    pooled: Option<Pooled<C>>,
    from: Weak<OwnPool<C>>,
    _place: OwnedSemaphorePermit,
}

impl<C: Connection + Driver + 'static> PooledConnection for Borrowed<C> {
    fn driver(&mut self) -> &mut dyn Driver {
        &mut self.pooled.as_mut().expect("a connection leaves only as its session ends").connection
    }

    fn release(&mut self) {
        let Some((pooled, pool)) = self.pooled.take().zip(self.from.upgrade()) else { return };
        let mut idle = pool.idle();
        if !pool.is_closed.load(SeqCst) && pooled.opened_at.elapsed() < MAX_AGE {
            idle.push(Pooled { used_at: Instant::now(), ..pooled });
        }
    }

    fn discard(&mut self) {
        self.pooled = None;
    }
}

#[cfg(all(test, feature = "sqlite"))]
mod tests {
    use futures_util::FutureExt;
    use sqlx::SqliteConnection;

    use super::*;

    fn pool_of_two() -> Arc<OwnPool<SqliteConnection>> {
        OwnPool::new("sqlite::memory:".parse().unwrap(), 2)
    }

    #[tokio::test]
    async fn a_caller_waits_for_a_place_and_takes_the_connection_that_was_left() {
        let pool = pool_of_two();
        let (mut first, _second) = (pool.acquire().await.unwrap(), pool.acquire().await.unwrap());
        let mut third = pool.acquire();
        assert!((&mut third).now_or_never().is_none());
        first.release();
        drop(first);

        assert!(matches!(third.now_or_never(), Some(Ok(_))), "connecting would take a while");
    }

    #[tokio::test]
    async fn an_old_connection_is_closed_whether_it_is_idle_or_comes_back() {
        let pool = pool_of_two();
        let (mut idle, mut in_use) = (pool.acquire().await.unwrap(), pool.acquire().await.unwrap());
        idle.release();
        tokio::time::pause();
        tokio::time::sleep(MAX_AGE - SWEEP_EVERY).await;
        assert_eq!(pool.idle().len(), 1);
        tokio::time::sleep(3 * SWEEP_EVERY).await;
        in_use.release();

        assert_eq!(pool.idle().len(), 0);
    }
}
