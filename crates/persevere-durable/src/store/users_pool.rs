//! Borrowing connections from a user's sqlx pool.
//!
//! sqlx pings a returned connection with no time limit, so a silent one would keep its place in the
//! pool for ever. A connection is therefore returned only after it has answered a ping of ours.
//! Calls that follow each other closely pass one connection on, and so share those pings.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::Database;
use sqlx::pool::{Pool, PoolConnection};
use tokio::time::Instant;

use super::driver::Driver;
use super::pool::{ConnectionPool, PooledConnection, answers};

/// A connection is passed on only this long after it left the pool, so the user's queries get a turn.
const PASS_ON_FOR: Duration = Duration::from_millis(20);

pub(super) struct UsersPool<DB: Database>(Arc<Shared<DB>>);

struct Shared<DB: Database> {
    pool: Pool<DB>,
    /// Each belongs to the task that returns it, because sqlx can drop one only within a runtime.
    offers: Mutex<Vec<Weak<Offer<DB>>>>,
}

/// A connection on its way back to the pool, which the next call may take.
type Offer<DB> = Mutex<Option<Loan<DB>>>;

struct Loan<DB: Database> {
    connection: PoolConnection<DB>,
    pass_on_until: Instant,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn give_back<DB: Database>(mut connection: PoolConnection<DB>) {
    if !answers(&mut *connection).await {
        drop(connection.detach());
    }
}

impl<DB: Database> UsersPool<DB> {
    pub fn new(pool: Pool<DB>) -> Self {
        Self(Arc::new(Shared { pool, offers: Mutex::default() }))
    }
}

impl<DB: Database> Shared<DB> {
    fn take_offer(&self) -> Option<Loan<DB>> {
        let mut offers = lock(&self.offers);
        let is_usable =
            |loan: &mut Loan<DB>| Instant::now() < loan.pass_on_until && !self.pool.is_closed();
        std::iter::from_fn(|| offers.pop())
            .find_map(|offer| lock(&*offer.upgrade()?).take_if(is_usable))
    }

    fn offer_then_give_back(&self, loan: Loan<DB>) {
        let (pool, until) = (&self.pool, loan.pass_on_until);
        // Otherwise a query of the user's may be waiting for this very connection.
        let has_room = pool.num_idle() > 0 || pool.size() < pool.options().get_max_connections();
        let offer = Arc::new(Mutex::new(Some(loan)));
        lock(&self.offers).push(Arc::downgrade(&offer));
        tokio::spawn(async move {
            if has_room && lock(&offer).is_some() {
                tokio::time::sleep_until(until).await;
            }
            let left = lock(&offer).take();
            if let Some(loan) = left {
                give_back(loan.connection).await;
            }
        });
    }
}

impl<DB: Database<Connection: Driver>> ConnectionPool for UsersPool<DB> {
    fn acquire(&self) -> BoxFuture<'_, sqlx::Result<Box<dyn PooledConnection>>> {
        Box::pin(async {
            let loan = match self.0.take_offer() {
                Some(loan) => loan,
                None => {
                    let connection = self.0.pool.acquire().await?;
                    Loan { connection, pass_on_until: Instant::now() + PASS_ON_FOR }
                }
            };
            Ok(Box::new(Borrowed { loan: Some(loan), from: self.0.clone() }) as _)
        })
    }

    fn check_idle(&self) {
        let pool = &self.0.pool;
        for connection in (0..pool.num_idle()).map_while(|_| pool.try_acquire()) {
            if !connection.dialect().embedded {
                tokio::spawn(give_back(connection));
            }
        }
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.0.pool.close())
    }
}

struct Borrowed<DB: Database> {
    loan: Option<Loan<DB>>,
    from: Arc<Shared<DB>>,
}

impl<DB: Database<Connection: Driver>> PooledConnection for Borrowed<DB> {
    fn driver(&mut self) -> &mut dyn Driver {
        &mut *self.loan.as_mut().expect("a connection leaves only as its session ends").connection
    }

    fn release(&mut self) {
        if let Some(loan) = self.loan.take_if(|loan| !loan.connection.dialect().embedded) {
            self.from.offer_then_give_back(loan);
        }
    }

    fn discard(&mut self) {
        self.loan.iter_mut().for_each(|loan| loan.connection.close_on_drop());
    }
}
