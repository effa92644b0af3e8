//! Adding a job's row.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::call::{CALL_TIMEOUT, ServerLimits, Try, no_answer};
use super::sql::{Arg, Dialect, Driver};
use super::{Store, session};
use crate::error::{Error, Result};
use crate::time::{self, Time};

pub(crate) struct NewRow<'a> {
    pub queue: &'a str,
    pub id: String,
    pub payload: String,
    pub needs_confirmation: bool,
    pub received_at: Option<Time>,
    pub due: Due,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Due {
    At(Time),
    After(Duration),
}

/// The server's clock as the latest insert saw it, and when that reply came.
#[derive(Default)]
pub(super) struct ServerClock(Mutex<Option<(Time, Instant)>>);

impl ServerClock {
    /// An older reading may have drifted.
    const MAX_AGE: Duration = Duration::from_mins(1);

    fn now(&self) -> Option<Time> {
        let (read, at) = (*self.0.lock().unwrap_or_else(PoisonError::into_inner))?;
        (at.elapsed() < Self::MAX_AGE).then(|| read + at.elapsed())
    }

    fn set(&self, now: Time) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((now, Instant::now()));
    }
}

/// The limits of an insert that has no transaction of ours to carry them.
struct Limits {
    lock_wait: Duration,
    not_after: Option<Time>,
}

impl NewRow<'_> {
    fn statement(&self, dialect: &Dialect, limits: Option<Limits>) -> (String, Vec<Arg<'_>>) {
        let now = dialect.now;
        let values = format!(
            "$2, $3, $4, $5, COALESCE($6, {now}), CASE WHEN $6 IS NOT NULL THEN {now} END,
             CASE WHEN $7 > {now} THEN $7 ELSE {now} + $8 END"
        );
        let (due_at, wait) = match self.due {
            Due::At(time) => (Some(time), Duration::ZERO),
            Due::After(wait) => (None, wait),
        };
        let mut args = vec![
            Arg::text(self.queue),
            Arg::text(&self.id),
            Arg::text(&self.payload),
            Arg::Flag(self.needs_confirmation),
            Arg::time(self.received_at),
            Arg::time(due_at),
            Arg::int(time::millis(wait)),
        ];
        if let Some((insert, limits)) = dialect.limited_insert.zip(limits) {
            args.extend([Arg::int(time::millis(limits.lock_wait)), Arg::time(limits.not_after)]);
            return (insert(&values), args);
        }
        let sql = format!(
            "INSERT INTO persevere_jobs
             (queue, id, payload, needs_confirmation, received_at, enqueued_at, due_at)
             VALUES ({values}) ON CONFLICT (id, queue) DO NOTHING
             RETURNING TRUE AS is_new, {} AS server_now",
            dialect.server_now
        );
        (sql, args)
    }

    /// Whether the id was new.
    pub async fn insert(&self, this_try: Try<'_>) -> Result<bool> {
        let mut session = this_try.writer().await?;
        let server_clock = &this_try.store.backend.server_clock;
        // A statement that knows its deadline on the server's clock cannot commit late, so it needs
        // no transaction, which saves two round trips.
        let limits = server_clock.now().filter(|_| !this_try.is_retry).map(|now| {
            let ServerLimits { lock_wait, statement, .. } = this_try.limits();
            Limits { lock_wait, not_after: Some(now + statement) }
        });
        session.autocommit |= limits.is_some();
        let (sql, args) = self.statement(session.dialect, limits);
        let Some(row) = session.fetch(sql, &args).await?.pop() else { return Ok(false) };
        if let Some(now) = row.maybe_time("server_now")? {
            server_clock.set(now);
        }
        row.flag("is_new")
    }

    /// The same, on the user's own connection.
    pub async fn insert_on(&self, store: &Store, driver: &mut dyn Driver) -> Result<bool> {
        let (ours, theirs) = (store.backend.dialect.name, driver.dialect().name);
        if ours != theirs {
            let message = format!("the queue is in {ours}, but the connection is to {theirs}");
            return Err(Error::invalid(message));
        }
        let limits = Limits { lock_wait: CALL_TIMEOUT * 5 / 6, not_after: None };
        let (sql, args) = self.statement(driver.dialect(), Some(limits));
        let insert = session::fetch(driver, store.manual_now(), sql, &args);
        let rows = tokio::time::timeout(CALL_TIMEOUT, insert).await;
        let mut rows =
            rows.map_err(|_| no_answer(format_args!("no reply in {CALL_TIMEOUT:?}")))??;
        rows.pop().map_or(Ok(false), |row| row.flag("is_new"))
    }
}
