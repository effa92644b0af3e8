//! Keeps a bounded number of one table's rows claimed, running and leased.
//!
//! Jobs and notices each have a lane, so that a backlog of slow jobs never holds up a hook.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::{self, AbortHandle, JoinError, JoinSet};
use uuid::Uuid;

use super::Scheduler;
use crate::ManualClock;
use crate::error::{Error, Result};
use crate::store::{Claim, Held, Patience, Table, reconnecting};
use crate::time::Time;

/// The most rows that one statement claims.
const MAX_BATCH: u32 = 256;

/// Long enough to replace a stale connection. What is not flushed stays in the database.
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// Claim whatever becomes due, and wait for the database however long it is away.
    Serve,
    /// Claim until nothing is due or running, then return.
    CatchUp,
    /// The same on the way out, where an outage is not waited for.
    Flush,
    /// Claim nothing, and return when nothing is running.
    Drain,
}

impl Mode {
    fn is_leaving(self) -> bool {
        matches!(self, Self::Flush | Self::Drain)
    }
}

pub(super) struct Lane<T> {
    scheduler: Arc<Scheduler<T>>,
    table: Table,
    tasks: JoinSet<Result<()>>,
    held: HashMap<task::Id, (Held, AbortHandle)>,
    /// No lease that is held is older than this.
    leased_at: Moment,
    /// How many rows it has claimed.
    pub claimed: u64,
    /// The first error with a single row. That row is left to its lease, and the others go on.
    pub fault: Option<Error>,
}

#[derive(Clone, Copy)]
struct Moment {
    real: Instant,
    manual: Option<Time>,
}

impl Moment {
    fn since(self, earlier: Self) -> Duration {
        match self.manual.zip(earlier.manual) {
            Some((now, earlier)) => now - earlier,
            None => self.real - earlier.real,
        }
    }
}

/// What one visit to the database brought.
struct Turn {
    leased_at: Moment,
    lost: Vec<Held>,
    claims: Vec<Claim>,
    /// Whether this asked for rows and found that no more are due.
    exhausted: bool,
}

impl<T: DeserializeOwned + Send + 'static> Lane<T> {
    pub fn new(scheduler: &Arc<Scheduler<T>>, table: Table) -> Self {
        Self {
            scheduler: scheduler.clone(),
            table,
            tasks: JoinSet::new(),
            held: HashMap::new(),
            leased_at: Moment { real: Instant::now(), manual: None },
            claimed: 0,
            fault: None,
        }
    }

    pub async fn run(&mut self, mut modes: watch::Receiver<Mode>) -> Result<()> {
        let scheduler = self.scheduler.clone();
        let (queue, settings) = (&scheduler.queue, &scheduler.settings);
        let mut bell = match self.table {
            Table::Jobs => queue.bells.jobs.subscribe(),
            Table::Notices if scheduler.hook.is_none() => return Ok(()),
            Table::Notices => queue.bells.notices.subscribe(),
        };
        let mut clock = queue.store.clock.as_ref().map(ManualClock::changes);
        loop {
            while let Some(ended) = self.tasks.try_join_next_with_id() {
                self.forget(ended);
            }
            bell.mark_unchanged();
            let mode = *modes.borrow_and_update();
            if mode == Mode::Drain && self.tasks.is_empty() {
                return Ok(());
            }
            let exhausted = match self.turn(mode, &modes).await {
                Ok(turn) => self.take(turn),
                // A shutdown during an outage. Running calls may yet outlast it.
                Err(error) if error.is_unavailable() && modes.borrow().is_leaving() => true,
                Err(error) => return Err(error),
            };
            if mode != Mode::Serve && exhausted && self.tasks.is_empty() {
                return Ok(());
            }
            if !exhausted && self.room(mode) > 0 {
                continue;
            }
            let renewal = if self.tasks.is_empty() { Duration::MAX } else { self.until_renewal() };
            tokio::select! {
                Some(ended) = self.tasks.join_next_with_id() => self.forget(ended),
                () = tokio::time::sleep(settings.interval.min(renewal)) => {}
                () = changed(Some(&mut bell)) => {}
                () = changed(Some(&mut modes)) => {}
                () = changed(clock.as_mut()) => {}
            }
        }
    }

    fn room(&self, mode: Mode) -> u32 {
        let free = self.scheduler.settings.concurrency - self.tasks.len() as u32;
        if mode == Mode::Drain { 0 } else { free.min(MAX_BATCH) }
    }

    fn until_renewal(&self) -> Duration {
        let manual = self.scheduler.queue.store.clock.as_ref().map(ManualClock::time);
        let age = Moment { real: Instant::now(), manual }.since(self.leased_at);
        (self.scheduler.settings.lease / 3).saturating_sub(age)
    }

    fn leases(&self) -> Vec<Held> {
        let mut leases: Vec<_> = self.held.values().map(|(held, _)| held.clone()).collect();
        // Locks taken in one order cannot deadlock.
        leases.sort();
        leases
    }

    /// Renews the leases if that is due, and then claims what there is room for. In this order,
    /// a lane that comes back from an outage does not take over its own running jobs.
    async fn turn(&self, mode: Mode, modes: &watch::Receiver<Mode>) -> Result<Turn> {
        let (queue, lease) = (&self.scheduler.queue, self.scheduler.settings.lease);
        let (table, room, idle) = (self.table, self.room(mode), self.tasks.is_empty());
        let nothing =
            |leased_at| Turn { leased_at, lost: vec![], claims: vec![], exhausted: false };
        if room == 0 && !self.until_renewal().is_zero() {
            return Ok(nothing(self.leased_at));
        }
        let token = &Uuid::new_v4().simple().to_string();
        let unchanged = || *modes.borrow() == mode;
        let began = Instant::now();
        let briefly = || began.elapsed() < FLUSH_PATIENCE;
        let patience = match mode {
            Mode::Flush => Patience::While(&briefly),
            Mode::CatchUp => Patience::Caller,
            Mode::Serve | Mode::Drain => Patience::While(&unchanged),
        };
        reconnecting(patience, |again| async move {
            let mut session = queue.store.writer().await?;
            let now = Moment { real: Instant::now(), manual: session.manual_now };
            let renew = !idle && now.since(self.leased_at) >= lease / 3;
            let mut turn = nothing(if idle || renew { now } else { self.leased_at });
            if renew {
                turn.lost = session.renew(table, &self.leases(), lease).await?;
            }
            // Rows leased by a try whose answer was lost would otherwise each lose an attempt.
            if again && room > 0 {
                turn.claims = session.recover(table, &queue.name, token, lease).await?;
                turn.claims.truncate(room as usize);
            }
            if turn.claims.is_empty() && room > 0 {
                turn.claims = session.claim(table, &queue.name, token, lease, room).await?;
                turn.exhausted = turn.claims.len() < room as usize;
            }
            Ok(turn)
        })
        .await
    }

    /// Starts what a turn claimed and stops what it lost. Says whether nothing more is due.
    fn take(&mut self, turn: Turn) -> bool {
        self.leased_at = turn.leased_at;
        for (_, task) in self.held.values().filter(|(held, _)| turn.lost.contains(held)) {
            task.abort();
        }
        for claim in turn.claims {
            let (scheduler, table, held) = (self.scheduler.clone(), self.table, claim.held.clone());
            let task = self.tasks.spawn(async move {
                match table {
                    Table::Jobs => scheduler.attempt(claim).await,
                    Table::Notices => scheduler.notify(claim).await,
                }
            });
            self.held.insert(task.id(), (held, task));
            self.claimed += 1;
        }
        turn.exhausted
    }

    fn forget(&mut self, ended: Result<(task::Id, Result<()>), JoinError>) {
        let (id, result) = ended.unwrap_or_else(|aborted| (aborted.id(), Ok(())));
        let (queue, row) = (&self.scheduler.queue, self.held.remove(&id));
        if let Err(error) = result {
            let (table, seq) = (self.table, row.map(|(held, _)| held.seq));
            tracing::error!(queue = queue.name(), ?table, seq, %error, "a row is left to its lease");
            self.fault.get_or_insert(error);
        }
        if matches!(self.table, Table::Jobs) {
            queue.bells.notices.send_replace(());
        }
    }

    /// Drops the running calls and ends their leases, so that another worker need not wait.
    pub async fn abandon(&mut self) -> Result<()> {
        if self.tasks.is_empty() {
            return Ok(());
        }
        self.tasks.shutdown().await;
        let mut session = self.scheduler.queue.store.writer().await?;
        session.renew(self.table, &self.leases(), Duration::ZERO).await.map(drop)
    }
}

/// Waits for a new value, which is for ever if there is no sender or no channel.
pub(super) async fn changed<V>(receiver: Option<&mut watch::Receiver<V>>) {
    if let Some(receiver) = receiver
        && receiver.changed().await.is_ok()
    {
        return;
    }
    pending().await
}
