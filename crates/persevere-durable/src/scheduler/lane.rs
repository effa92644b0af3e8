//! Keeps a bounded number of one table's rows claimed, running and leased.
//!
//! Jobs and notices each have a lane, so that a backlog of slow jobs never holds up a hook.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use persevere::prelude::*;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::{self, AbortHandle, JoinError, JoinSet};

use super::Scheduler;
use super::turn::{Errand, Turn};
use super::work::Answer;
use crate::clock::{ManualClock, Moment};
use crate::error::{Error, Result};
use crate::store::{Held, Patience, Table};

/// The most rows that one statement claims. Each size is a prepared statement of its own.
const MAX_BATCH: u32 = 64;

/// The longest that a lane puts off its next turn for the sake of a fuller one.
const MAX_GATHER: Duration = Duration::from_millis(10);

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
    tasks: JoinSet<Result<Answer>>,
    running: HashMap<task::Id, (Held, AbortHandle)>,
    answers: Vec<Answer>,
    leased_at: Moment,
    /// How many rows it has claimed.
    pub claimed: u64,
    /// The first error with a single row. That row is left to its lease, and the others go on.
    pub fault: Option<Error>,
}

impl<T: DeserializeOwned + Send + 'static> Lane<T> {
    pub fn new(scheduler: &Arc<Scheduler<T>>, table: Table) -> Self {
        Self {
            scheduler: scheduler.clone(),
            table,
            tasks: JoinSet::new(),
            running: HashMap::new(),
            answers: Vec::new(),
            leased_at: Moment::now(None),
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
                self.collect(ended);
            }
            bell.mark_unchanged();
            let mode = *modes.borrow_and_update();
            let more_to_claim = match self.visit(mode, &modes).await {
                Ok(more_to_claim) => more_to_claim,
                // A shutdown during an outage. Running calls may yet outlast it.
                Err(error) if error.is_unavailable() && modes.borrow().is_leaving() => false,
                Err(error) => return Err(error),
            };
            if more_to_claim {
                continue;
            }
            if mode != Mode::Serve && self.tasks.is_empty() {
                return Ok(());
            }
            let nap = settings.interval.min(self.until_renewal());
            tokio::select! {
                Some(ended) = self.tasks.join_next_with_id() => self.collect(ended),
                () = tokio::time::sleep(nap) => {}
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
        if self.tasks.is_empty() {
            return Duration::MAX;
        }
        let now = Moment::now(self.scheduler.queue.store.clock.as_ref().map(ManualClock::time));
        self.scheduler.renew_every().saturating_sub(now.since(self.leased_at))
    }

    fn errand<'a>(&'a self, answers: &'a [Answer], room: u32) -> Errand<'a> {
        let held = self.running.values().map(|(held, _)| held).collect();
        Errand { table: self.table, answers, held, leased_at: self.leased_at, room }
    }

    /// Takes a turn if there is anything to do. Says whether to take another at once.
    async fn visit(&mut self, mode: Mode, modes: &watch::Receiver<Mode>) -> Result<bool> {
        let room = self.room(mode);
        if room == 0 && self.answers.is_empty() && !self.until_renewal().is_zero() {
            return Ok(false);
        }
        let began = Instant::now();
        let (briefly, unchanged) =
            (|| began.elapsed() < FLUSH_PATIENCE, || *modes.borrow() == mode);
        let patience = match mode {
            Mode::CatchUp => Patience::Caller,
            Mode::Flush => Patience::While(&briefly),
            Mode::Serve | Mode::Drain => Patience::While(&unchanged),
        };
        match self.scheduler.turn(&self.errand(&self.answers, room), patience).await {
            Ok(turn) => {
                let (exhausted, started) = (turn.exhausted, turn.claims.len());
                self.take(turn);
                self.gather(started, began.elapsed()).await;
                Ok(!self.answers.is_empty() || (!exhausted && self.room(mode) > 0))
            }
            Err(error) if error.is_unavailable() || self.answers.is_empty() => Err(error),
            Err(_) => self.store_one_by_one(patience).await.map(|()| true),
        }
    }

    /// Keeps an answer that the database refuses from taking the rest of its batch with it.
    async fn store_one_by_one(&mut self, patience: Patience<'_>) -> Result<()> {
        while let Some(last) = self.answers.len().checked_sub(1) {
            match self.scheduler.turn(&self.errand(&self.answers[last..], 0), patience).await {
                Err(error) if error.is_unavailable() => return Err(error),
                Err(error) => self.leave_row(self.answers[last].seq(), error),
                Ok(_) => {}
            }
            self.answers.pop();
        }
        Ok(())
    }

    /// Starts what a turn claimed and stops what it lost.
    fn take(&mut self, turn: Turn) {
        if matches!(self.table, Table::Jobs) && !self.answers.is_empty() {
            self.scheduler.queue.bells.notices.send_replace(());
        }
        self.answers.clear();
        self.leased_at = turn.leased_at;
        for (_, task) in self.running.values().filter(|(held, _)| turn.lost.contains(held)) {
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
            self.running.insert(task.id(), (held, task));
            self.claimed += 1;
        }
    }

    /// Gives calls that have just begun the time of one turn to end, so that quick ones share a
    /// commit.
    async fn gather(&mut self, calls: usize, turn_took: Duration) {
        let ending = async {
            for _ in 0..calls {
                let Some(ended) = self.tasks.join_next_with_id().await else { break };
                self.collect(ended);
            }
        };
        // Slower calls are stored by a later turn.
        ending.timeout_total(turn_took.min(MAX_GATHER)).await.ok();
    }

    fn collect(&mut self, ended: Result<(task::Id, Result<Answer>), JoinError>) {
        let id = ended.as_ref().map_or_else(JoinError::id, |(id, _)| *id);
        let Some((held, _)) = self.running.remove(&id) else { return };
        match ended {
            Ok((_, Ok(answer))) => self.answers.push(answer),
            Ok((_, Err(error))) => self.leave_row(held.seq, error),
            Err(_aborted) => {}
        }
    }

    fn leave_row(&mut self, seq: i64, error: Error) {
        let (queue, table) = (self.scheduler.queue.name(), self.table);
        tracing::error!(queue, ?table, seq, %error, "a row is left to its lease");
        self.fault.get_or_insert(error);
    }

    /// Drops the running calls and ends their leases, so that another worker need not wait.
    pub async fn abandon(&mut self) -> Result<()> {
        let leases: Vec<_> = self.running.values().map(|(held, _)| held.clone()).collect();
        if leases.is_empty() && self.answers.is_empty() {
            return Ok(());
        }
        self.tasks.abort_all();
        while let Some(ended) = self.tasks.join_next_with_id().await {
            self.collect(ended);
        }
        let mut session = self.scheduler.queue.store.writer().await?;
        session.begin().await?;
        session.renew(self.table, &Vec::from_iter(&leases), Duration::ZERO).await?;
        self.scheduler.store_answers(&mut session, &self.answers).await?;
        session.commit().await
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
