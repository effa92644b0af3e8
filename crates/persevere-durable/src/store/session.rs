//! Borrowing a connection, and coming back for another when it is lost.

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
pub(super) trait Connections: Send + Sync {
    fn acquire(&self) -> BoxFuture<'_, sqlx::Result<Box<dyn Borrowed>>>;
    fn close(&self) -> BoxFuture<'_, ()>;
}

pub(super) trait Borrowed: Send {
    fn driver(&mut self) -> &mut dyn Driver;
    fn discard(&mut self);
}

impl<DB: Database<Connection: Driver>> Connections for Pool<DB> {
    fn acquire(&self) -> BoxFuture<'_, sqlx::Result<Box<dyn Borrowed>>> {
        Box::pin(async { Ok(Box::new(Pool::acquire(self).await?) as _) })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(Pool::close(self))
    }
}

impl<DB: Database<Connection: Driver>> Borrowed for PoolConnection<DB> {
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
    connection: Box<dyn Borrowed>,
    activity: Activity,
    asked: Instant,
    _turn: Option<MutexGuard<'a, ()>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Idle,
    Statement,
    Transaction,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        mut connection: Box<dyn Borrowed>,
        manual_clock: Option<&'a ManualClock>,
        turn: Option<MutexGuard<'a, ()>>,
    ) -> Self {
        Self {
            dialect: connection.driver().dialect(),
            manual_now: manual_clock.map(ManualClock::time),
            manual_clock,
            connection,
            activity: Activity::Idle,
            asked: Instant::now(),
            _turn: turn,
        }
    }

    /// Runs one statement. `$1` is kept for [`Dialect::now`], so `args` begin at `$2`.
    pub async fn fetch(&mut self, sql: impl Into<String>, args: &[Arg<'_>]) -> Result<Vec<Row>> {
        let before = std::mem::replace(&mut self.activity, Activity::Statement);
        self.asked = Instant::now();
        let rows = fetch(self.connection.driver(), self.manual_now, sql.into(), args).await?;
        self.activity = before;
        Ok(rows)
    }

    pub async fn script(&mut self, sql: &'static str) -> Result<()> {
        self.script_leaving(self.activity, sql).await
    }

    pub async fn begin(&mut self) -> Result<()> {
        self.begin_with(self.dialect.begin).await
    }

    pub async fn begin_with(&mut self, sql: &'static str) -> Result<()> {
        self.script_leaving(Activity::Transaction, sql).await
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.script_leaving(Activity::Idle, "COMMIT").await
    }

    async fn script_leaving(&mut self, after: Activity, sql: &'static str) -> Result<()> {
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
            None => Clock::Server { read: row.time("now")?, asked: self.asked },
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

/// How long a caller waits for a database that is away.
#[derive(Clone, Copy)]
pub(crate) enum Patience<'a> {
    /// Someone is waiting for the answer, so they get one.
    Caller,
    /// As `Caller`, for a statement whose time grows with the table.
    Scan,
    /// The scheduler goes on for as long as this says.
    While(&'a (dyn Fn() -> bool + Sync)),
}

const RECONNECT: Backoff =
    exponential(Duration::from_millis(20)).max_delay(Duration::from_secs(2)).jitter(0.5);

/// A connection that says nothing for this long is given up as lost.
const SILENCE: Duration = Duration::from_secs(15);

const CALLER_WAITS: Duration = Duration::from_secs(30);

/// Runs `call` again, with backoff, while the database is unavailable.
///
/// A call whose connection is lost may have been committed, so it must be safe to repeat. It is
/// told whether it is a repeat.
pub(crate) async fn reconnecting<T, F>(
    patience: Patience<'_>,
    call: impl Fn(bool) -> F,
) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let (silence, within) = match patience {
        Patience::Caller => (SILENCE, CALLER_WAITS),
        Patience::Scan => (Duration::MAX, CALLER_WAITS),
        Patience::While(_) => (SILENCE, Duration::MAX),
    };
    let worth_waiting = |error: &persevere::Error<Error>| {
        let wanted = if let Patience::While(wanted) = patience { wanted() } else { true };
        wanted && (error.is_timeout() || error.failed_with(Error::is_unavailable))
    };
    let result = defer_with(|attempt| call(attempt.number() > 1))
        .timeout_each(silence)
        .retry_when(worth_waiting, RECONNECT.within(within))
        .on_retry(|error, wait| tracing::warn!(%error, ?wait, "waiting for the database"))
        .await;
    result.map_err(|error| {
        error.into_failure().unwrap_or_else(|timeout| {
            Error::new(ErrorKind::Unavailable, format!("the database does not answer: {timeout}"))
        })
    })
}
