//! Statements and transactions on one borrowed connection.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use tokio::sync::MutexGuard;

use super::dialect::Dialect;
use super::driver::{Driver, Prepare};
use super::handle::Store;
use super::limits::TryLimits;
use super::pool::PooledConnection;
use super::row::{Arg, Row};
use crate::ManualClock;
use crate::clock::Clock;
use crate::error::Result;
use crate::time::Time;

/// One borrowed connection, and one reading of the manual clock if there is one.
///
/// Unless it is left idle, the connection is closed rather than returned. So neither an error nor
/// a dropped future can hand the next borrower an open transaction or a dead socket.
pub(crate) struct Session<'a> {
    pub dialect: &'static Dialect,
    pub manual_now: Option<Time>,
    /// Unless this is set, a lone statement gets a transaction. That carries the server's time
    /// limits, and keeps a statement that was given up from committing later.
    pub(super) autocommit: bool,
    pub(super) prepare: Prepare,
    store: &'a Store,
    limits: TryLimits,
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
        store: &'a Store,
        limits: TryLimits,
        connection: Box<dyn PooledConnection>,
        write_guard: Option<MutexGuard<'a, ()>>,
        autocommit: bool,
    ) -> Self {
        let behind_pooler = store.backend.behind_pooler.load(Relaxed);
        Self {
            dialect: store.backend.dialect,
            manual_now: store.manual_now(),
            autocommit,
            prepare: if behind_pooler { Prepare::EachTime } else { Prepare::Once },
            store,
            limits,
            connection,
            activity: Activity::Idle,
            sent_at: Instant::now(),
            _write_guard: write_guard,
        }
    }

    /// Runs one statement. `$1` is kept for [`Dialect::now`], so `args` begin at `$2`.
    pub async fn fetch(&mut self, sql: impl Into<String>, args: &[Arg<'_>]) -> Result<Vec<Row>> {
        let needs_transaction = self.activity == Activity::Idle && !self.autocommit;
        if needs_transaction {
            self.begin().await?;
        }
        let before = std::mem::replace(&mut self.activity, Activity::Statement);
        self.sent_at = Instant::now();
        let driver = self.connection.driver();
        let rows =
            fetch(self.store, driver, self.manual_now, sql.into(), args, self.prepare).await?;
        self.activity = before;
        if needs_transaction {
            self.commit().await?;
        }
        Ok(rows)
    }

    pub async fn script(&mut self, sql: &'static str) -> Result<()> {
        self.script_then_set(self.activity, sql.to_owned()).await
    }

    pub async fn begin(&mut self) -> Result<()> {
        let sql = (self.dialect.begin)(self.limits.for_server());
        self.script_then_set(Activity::Transaction, sql).await
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.script_then_set(Activity::Idle, "COMMIT".to_owned()).await
    }

    async fn script_then_set(&mut self, after: Activity, sql: String) -> Result<()> {
        self.activity = Activity::Statement;
        self.connection
            .driver()
            .script(sql)
            .await
            .map_err(|error| self.store.backend.error(error))?;
        self.activity = after;
        Ok(())
    }

    /// The store's clock, given a row of the latest statement that has the time as `now`.
    pub fn clock(&self, row: &Row) -> Result<Clock> {
        Ok(match &self.store.clock {
            Some(clock) => Clock::Manual(ManualClock::clone(clock)),
            None if self.dialect.embedded => Clock::System,
            None => Clock::Server { read: row.time("now")?, sent_at: self.sent_at },
        })
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if self.activity == Activity::Idle {
            self.connection.release();
        } else {
            self.connection.discard();
        }
    }
}

pub(super) async fn fetch(
    store: &Store,
    driver: &mut dyn Driver,
    manual_now: Option<Time>,
    sql: String,
    args: &[Arg<'_>],
    prepare: Prepare,
) -> Result<Vec<Row>> {
    let args = [&[Arg::time(manual_now)], args].concat();
    driver.fetch(sql, &args, prepare).await.map_err(|error| store.backend.error(error))
}
