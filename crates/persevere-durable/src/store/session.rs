//! Acquiring a connection, and retrying on a new one when it is lost.

use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use persevere::prelude::*;
use persevere::schedule::{Backoff, exponential};
use sqlx::Database;
use sqlx::pool::{Pool, PoolConnection};
use tokio::sync::MutexGuard;

use super::sql::{Arg, Dialect, Driver, Row};
use crate::ManualClock;
use crate::clock::Clock;
use crate::error::{Error, ErrorKind, Result};
use crate::time::Time;

/// A pool of connections to either database.
pub(super) trait ConnectionPool: Send + Sync {
    fn acquire(&self) -> BoxFuture<'_, sqlx::Result<Box<dyn PooledConnection>>>;
    fn close(&self) -> BoxFuture<'_, ()>;
}

pub(super) trait PooledConnection: Send {
    fn driver(&mut self) -> &mut dyn Driver;
    fn discard(&mut self);
}

impl<DB: Database<Connection: Driver>> ConnectionPool for Pool<DB> {
    fn acquire(&self) -> BoxFuture<'_, sqlx::Result<Box<dyn PooledConnection>>> {
        Box::pin(async { Ok(Box::new(Pool::acquire(self).await?) as _) })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(Pool::close(self))
    }
}

impl<DB: Database<Connection: Driver>> PooledConnection for PoolConnection<DB> {
    fn driver(&mut self) -> &mut dyn Driver {
        &mut **self
    }

    fn discard(&mut self) {
        self.close_on_drop();
    }
}

/// One borrowed connection, and one reading of the manual clock if there is one.
///
/// Unless it is left idle, the connection is closed rather than returned. So neither an error nor
/// a dropped future can hand the next borrower an open transaction or a dead socket.
pub(crate) struct Session<'a> {
    pub dialect: &'static Dialect,
    pub manual_now: Option<Time>,
    manual_clock: Option<&'a ManualClock>,
    connection: Box<dyn PooledConnection>,
    activity: Activity,
    sent_at: Instant,
    _write_guard: Option<MutexGuard<'a, ()>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Idle,
    Statement,
    Transaction,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        mut connection: Box<dyn PooledConnection>,
        manual_clock: Option<&'a ManualClock>,
        write_guard: Option<MutexGuard<'a, ()>>,
    ) -> Self {
        Self {
            dialect: connection.driver().dialect(),
            manual_now: manual_clock.map(ManualClock::time),
            manual_clock,
            connection,
            activity: Activity::Idle,
            sent_at: Instant::now(),
            _write_guard: write_guard,
        }
    }

    /// Runs one statement. `$1` is kept for [`Dialect::now`], so `args` begin at `$2`.
    pub async fn fetch(&mut self, sql: impl Into<String>, args: &[Arg<'_>]) -> Result<Vec<Row>> {
        let before = std::mem::replace(&mut self.activity, Activity::Statement);
        self.sent_at = Instant::now();
        let rows = fetch(self.connection.driver(), self.manual_now, sql.into(), args).await?;
        self.activity = before;
        Ok(rows)
    }

    pub async fn script(&mut self, sql: &'static str) -> Result<()> {
        self.script_then_set(self.activity, sql).await
    }

    pub async fn begin(&mut self) -> Result<()> {
        self.begin_with(self.dialect.begin).await
    }

    pub async fn begin_with(&mut self, sql: &'static str) -> Result<()> {
        self.script_then_set(Activity::Transaction, sql).await
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.script_then_set(Activity::Idle, "COMMIT").await
    }

    async fn script_then_set(&mut self, after: Activity, sql: &'static str) -> Result<()> {
        self.activity = Activity::Statement;
        self.connection.driver().script(sql).await.map_err(|error| self.dialect.error(error))?;
        self.activity = after;
        Ok(())
    }

    /// The store's clock, given a row of the latest statement that has the time as `now`.
    pub fn clock(&self, row: &Row) -> Result<Clock> {
        Ok(match self.manual_clock {
            Some(clock) => Clock::Manual(clock.clone()),
            None if self.dialect.embedded => Clock::System,
            None => Clock::Server { read: row.time("now")?, sent_at: self.sent_at },
        })
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if self.activity != Activity::Idle {
            self.connection.discard();
        }
    }
}

pub(super) async fn fetch(
    driver: &mut dyn Driver,
    manual_now: Option<Time>,
    sql: String,
    args: &[Arg<'_>],
) -> Result<Vec<Row>> {
    let dialect = driver.dialect();
    let args = [&[Arg::time(manual_now)], args].concat();
    driver.fetch(sql, &args).await.map_err(|error| dialect.error(error))
}

/// How long a database call may take, and how long it is retried during an outage.
#[derive(Clone, Copy)]
pub(crate) enum CallTimeout<'a> {
    /// Each try is limited to `ATTEMPT_TIMEOUT`, and retries stop after `RETRY_PERIOD`.
    Standard,
    /// Like `Standard` with no limit on a try, for a statement whose time grows with the table.
    Scan,
    /// Like `Standard`, but retries go on for as long as the function returns true.
    RetryWhile(&'a (dyn Fn() -> bool + Sync)),
}

const RECONNECT: Backoff =
    exponential(Duration::from_millis(20)).max_delay(Duration::from_secs(2)).jitter(0.5);

/// A connection that does not reply for this long is treated as lost.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(15);

const RETRY_PERIOD: Duration = Duration::from_secs(30);

/// Runs `call` again, with backoff, while the database is unavailable.
///
/// A call whose connection is lost may have been committed, so it must be safe to repeat. It is
/// told whether it is a repeat.
pub(crate) async fn reconnecting<T, F>(
    timeout: CallTimeout<'_>,
    call: impl Fn(bool) -> F,
) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let (attempt_timeout, within) = match timeout {
        CallTimeout::Standard => (ATTEMPT_TIMEOUT, RETRY_PERIOD),
        CallTimeout::Scan => (Duration::MAX, RETRY_PERIOD),
        CallTimeout::RetryWhile(_) => (ATTEMPT_TIMEOUT, Duration::MAX),
    };
    let should_retry = |error: &persevere::Error<Error>| {
        let keep_trying =
            if let CallTimeout::RetryWhile(keep_trying) = timeout { keep_trying() } else { true };
        keep_trying && (error.is_timeout() || error.failed_with(Error::is_unavailable))
    };
    let result = defer_with(|attempt| call(attempt.number() > 1))
        .timeout_each(attempt_timeout)
        .retry_when(should_retry, RECONNECT.within(within))
        .on_retry(|error, wait| tracing::warn!(%error, ?wait, "waiting for the database"))
        .await;
    result.map_err(|error| {
        error.into_failure().unwrap_or_else(|elapsed| {
            Error::new(ErrorKind::Unavailable, format!("the database does not answer: {elapsed}"))
        })
    })
}
