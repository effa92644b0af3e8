//! Adding a job's row.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::call::{Try, no_answer};
use super::dialect::Dialect;
use super::driver::{Driver, Prepare};
use super::handle::Store;
use super::limits::{CALL_TIMEOUT, InsertLimit};
use super::row::Arg;
use super::session;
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

impl NewRow<'_> {
    fn statement(&self, dialect: &Dialect, limit: Option<InsertLimit>) -> (String, Vec<Arg<'_>>) {
        let now = dialect.now;
        let received = match self.received_at {
            Some(_) => format!("$6, {now}"),
            None => format!("{now}, NULL"),
        };
        let (due_at, due) = match self.due {
            Due::At(time) => {
                (format!("CASE WHEN $7 > {now} THEN $7 ELSE {now} END"), time.millis())
            }
            Due::After(wait) => (format!("{now} + $7"), time::millis(wait)),
        };
        let values = format!("$2, $3, $4, $5, {received}, {due_at}");
        let mut args = vec![
            Arg::text(self.queue),
            Arg::text(&self.id),
            Arg::text(&self.payload),
            Arg::Flag(self.needs_confirmation),
            Arg::time(self.received_at),
            Arg::int(due),
        ];
        if let Some((insert, limit)) = dialect.limited_insert.zip(limit) {
            args.push(match limit {
                InsertLimit::NotAfter(time) => Arg::time(time),
                InsertLimit::LockWait(wait) => Arg::int(time::millis(wait)),
            });
            return (insert(&values, limit), args);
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
        let may_go_alone = session.prepare == Prepare::Once && !this_try.is_retry;
        let known_now = server_clock.now().filter(|_| may_go_alone);
        let limit = known_now
            .map(|now| InsertLimit::NotAfter(now + this_try.limits.for_server().statement));
        session.autocommit |= limit.is_some();
        let (sql, args) = self.statement(session.dialect, limit);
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
        let limit = InsertLimit::LockWait(CALL_TIMEOUT * 5 / 6);
        let (sql, args) = self.statement(driver.dialect(), Some(limit));
        let behind_pooler = store.backend.behind_pooler.load(Relaxed);
        // The user's connection may go through a pooler although the store's own do not.
        let prepare =
            if behind_pooler { Prepare::EachTimeInTransaction } else { Prepare::OnceIfDirect };
        let insert = session::fetch(store, driver, store.manual_now(), sql, &args, prepare);
        let rows = tokio::time::timeout(CALL_TIMEOUT, insert).await;
        let mut rows =
            rows.map_err(|_| no_answer(format_args!("no reply in {CALL_TIMEOUT:?}")))??;
        rows.pop().map_or(Ok(false), |row| row.flag("is_new"))
    }
}
