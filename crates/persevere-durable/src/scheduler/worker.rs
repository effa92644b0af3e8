//! Keeps a bounded number of one table's rows claimed, running and leased.
//!
//! A scheduler has one worker for jobs and one for notices, so that a backlog of slow jobs never
//! delays a hook.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use persevere::prelude::*;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::{self, AbortHandle, JoinError, JoinSet};

use super::batch::{BatchRequest, BatchResult};
use super::builder::Scheduler;
use super::completion::Completion;
use super::supervise::LeaseStart;
use super::wait::{changed, sleep};
use super::warnings::Reminder;
use crate::clock::{ClockReading, ManualClock};
use crate::error::{Error, Result};
use crate::store::{CallTimeout, LeaseKey, Order, Table};

/// The most rows that one statement claims. Each size is a prepared statement of its own.
const MAX_BATCH: u32 = 64;

/// The longest that a worker delays its next batch to make it larger.
const MAX_BATCH_DELAY: Duration = Duration::from_millis(10);

/// Long enough to replace a stale connection. What is not flushed stays in the database.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// After this many jobs in a row were put off, the oldest due jobs are taken to be a backlog.
const BACKLOG: usize = 100;

/// How long a worker may be full, with no call ending, before it warns.
const STALL: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// Claim whatever becomes due, and wait out a database outage of any length.
    Serve,
    /// Claim until nothing is due or running, then return.
    RunDue,
    /// Like `RunDue`, but during shutdown, so it does not wait out an outage.
    Flush,
    /// Claim nothing, and return when nothing is running.
    Drain,
}

impl Mode {
    fn is_shutting_down(self) -> bool {
        matches!(self, Self::Flush | Self::Drain)
    }
}

pub(super) struct Worker<T> {
    scheduler: Arc<Scheduler<T>>,
    table: Table,
    tasks: JoinSet<Result<Completion>>,
    running: HashMap<task::Id, (LeaseKey, AbortHandle)>,
    completions: Vec<Completion>,
    /// No running call's lease was taken or renewed before this. The calls read it too.
    leased_at: watch::Sender<ClockReading>,
    check_leases: bool,
    /// How many jobs were put off since the last batch in which most were not.
    put_off: usize,
    order: Order,
    created: tokio::time::Instant,
    /// How long after that a call last started.
    last_start: Duration,
    stalls: Reminder,
    /// How many rows it has claimed.
    pub claimed: u64,
    /// The first error that affected only one row. That row is claimed again when its lease
    /// expires, and the other rows are not held up.
    pub first_error: Option<Error>,
}

impl<T: DeserializeOwned + Send + 'static> Worker<T> {
    pub fn new(scheduler: &Arc<Scheduler<T>>, table: Table) -> Self {
        Self {
            scheduler: scheduler.clone(),
            table,
            tasks: JoinSet::new(),
            running: HashMap::new(),
            completions: Vec::new(),
            leased_at: watch::Sender::new(ClockReading::now(None)),
            check_leases: false,
            put_off: 0,
            order: Order::Oldest,
            created: tokio::time::Instant::now(),
            last_start: Duration::ZERO,
            stalls: Reminder::default(),
            claimed: 0,
            first_error: None,
        }
    }

    pub async fn run(&mut self, mut modes: watch::Receiver<Mode>) -> Result<()> {
        let scheduler = self.scheduler.clone();
        let (queue, settings) = (&scheduler.queue, &scheduler.settings);
        let mut wakeup = match self.table {
            Table::Jobs => queue.wakeups.jobs.subscribe(),
            Table::Notices if scheduler.hook.is_none() => return Ok(()),
            Table::Notices => queue.wakeups.notices.subscribe(),
        };
        let cancellations = &queue.wakeups.cancellations;
        let mut cancellations =
            matches!(self.table, Table::Jobs).then(|| cancellations.subscribe());
        let mut clock = queue.store.clock.as_ref().map(ManualClock::changes);
        loop {
            while let Some(ended) = self.tasks.try_join_next_with_id() {
                self.collect(ended);
            }
            wakeup.mark_unchanged();
            self.check_leases |=
                cancellations.as_mut().is_some_and(|new| new.borrow_and_update().has_changed());
            let mode = *modes.borrow_and_update();
            let more_to_claim = match self.poll_database(mode, &modes).await {
                Ok(more_to_claim) => more_to_claim,
                // An outage during shutdown. It may be over before the running calls end.
                Err(error) if error.is_unavailable() && modes.borrow().is_shutting_down() => false,
                Err(error) => return Err(error),
            };
            if more_to_claim {
                continue;
            }
            if mode != Mode::Serve && self.tasks.is_empty() {
                return Ok(());
            }
            self.warn_if_stalled();
            let idle_wait = settings.interval.min(self.until_renewal());
            tokio::select! {
                Some(ended) = self.tasks.join_next_with_id() => self.collect(ended),
                () = sleep(idle_wait) => {}
                () = changed(cancellations.as_mut()) => self.check_leases = true,
                () = changed(Some(&mut wakeup)) => {}
                () = changed(Some(&mut modes)) => {}
                () = changed(clock.as_mut()) => {}
            }
        }
    }

    fn warn_if_stalled(&self) {
        let (queue, settings) = (self.scheduler.queue.name(), &self.scheduler.settings);
        let (calls, now) = (self.tasks.len(), self.created.elapsed());
        let (waited, stall) = (now - self.last_start, STALL.min(settings.lease));
        let check_every = settings.interval.min(self.scheduler.renew_every());
        if calls == settings.concurrency as usize
            && waited >= stall
            && self.stalls.admits(now, stall.max(check_every)).is_some()
        {
            let who = if matches!(self.table, Table::Jobs) { "handler" } else { "hook" };
            tracing::warn!(queue, calls, ?waited, "no {who} call has ended, so no more can start");
        }
    }

    fn claim_limit(&self, mode: Mode) -> u32 {
        let free = self.scheduler.settings.concurrency - self.tasks.len() as u32;
        if mode == Mode::Drain { 0 } else { free.min(MAX_BATCH) }
    }

    fn until_renewal(&self) -> Duration {
        if self.tasks.is_empty() {
            return Duration::MAX;
        }
        let now = ClockReading::now(self.scheduler.queue.store.manual_now());
        self.scheduler.renew_every().saturating_sub(now.since(*self.leased_at.borrow()))
    }

    fn batch_request<'a>(
        &'a self,
        completions: &'a [Completion],
        claim_limit: u32,
    ) -> BatchRequest<'a> {
        let leases = self.running.values().map(|(key, _)| key).collect();
        BatchRequest {
            table: self.table,
            completions,
            leases,
            leased_at: *self.leased_at.borrow(),
            check_leases: self.check_leases,
            claim_limit,
            order: self.order,
        }
    }

    /// Runs a batch if there is anything to do. Returns whether to run another at once.
    async fn poll_database(&mut self, mode: Mode, modes: &watch::Receiver<Mode>) -> Result<bool> {
        let claim_limit = self.claim_limit(mode);
        let renew = self.check_leases || self.until_renewal().is_zero();
        if claim_limit == 0 && self.completions.is_empty() && !renew {
            return Ok(false);
        }
        let began = Instant::now();
        let within_flush_timeout = || began.elapsed() < FLUSH_TIMEOUT;
        let mode_unchanged = || *modes.borrow() == mode;
        let timeout = match mode {
            Mode::RunDue => CallTimeout::STANDARD,
            Mode::Flush => CallTimeout::retry_while(&within_flush_timeout),
            Mode::Serve | Mode::Drain => CallTimeout::retry_while(&mode_unchanged),
        };
        let request = self.batch_request(&self.completions, claim_limit);
        match self.scheduler.run_batch(&request, timeout).await {
            Ok(batch) => {
                let (exhausted, started) = (batch.exhausted, batch.claims.len());
                self.apply_batch(batch);
                self.wait_for_quick_calls(started, began.elapsed()).await;
                Ok(!self.completions.is_empty() || (!exhausted && self.claim_limit(mode) > 0))
            }
            Err(error) if error.is_unavailable() || self.completions.is_empty() => Err(error),
            Err(_) => self.store_one_by_one(timeout).await.map(|()| true),
        }
    }

    /// Stores each completion separately, so that one that the database refuses does not fail the
    /// others.
    async fn store_one_by_one(&mut self, timeout: CallTimeout<'_>) -> Result<()> {
        while let Some(last) = self.completions.len().checked_sub(1) {
            let request = self.batch_request(&self.completions[last..], 0);
            match self.scheduler.run_batch(&request, timeout).await {
                Err(error) if error.is_unavailable() => return Err(error),
                Err(error) => self.skip_row(self.completions[last].seq(), error),
                Ok(_) => {}
            }
            self.completions.pop();
        }
        Ok(())
    }

    /// Starts a call for each claimed row, and aborts the calls whose leases were lost.
    fn apply_batch(&mut self, batch: BatchResult) {
        if matches!(self.table, Table::Jobs) && !self.completions.is_empty() {
            self.scheduler.queue.wakeups.notices.send_replace(());
        }
        self.choose_order();
        self.completions.clear();
        self.leased_at.send_replace(batch.leased_at);
        self.check_leases = false;
        for (key, task) in self.running.values().filter(|(key, _)| batch.lost.contains(key)) {
            let (queue, table, seq) = (self.scheduler.queue.name(), self.table, key.seq);
            tracing::warn!(
                queue,
                ?table,
                seq,
                "a call is dropped after a takeover or a cancellation"
            );
            task.abort();
        }
        for claim in batch.claims {
            let (scheduler, table, key) = (self.scheduler.clone(), self.table, claim.key.clone());
            let start =
                LeaseStart { claimed: batch.claimed_at, renewed: self.leased_at.subscribe() };
            let task = self.tasks.spawn(async move {
                match table {
                    Table::Jobs => scheduler.attempt(claim, start).await,
                    Table::Notices => scheduler.notify(claim, start).await,
                }
            });
            self.running.insert(task.id(), (key, task));
            self.claimed += 1;
            self.last_start = self.created.elapsed();
        }
    }

    /// While it works through a backlog that is only being put off, every other claim takes the
    /// newest jobs, so that those for healthy hosts need not wait for the end of it.
    fn choose_order(&mut self) {
        let put_off = self.completions.iter().filter(|ended| ended.is_put_off()).count();
        let mostly = 2 * put_off >= self.completions.len();
        self.put_off = if mostly { self.put_off.saturating_add(put_off) } else { 0 };
        let newest = self.put_off >= BACKLOG && put_off > 0 && self.order == Order::Oldest;
        self.order = if newest { Order::Newest } else { Order::Oldest };
    }

    /// Waits for new calls for as long as the last batch took, so that quick ones share a commit.
    async fn wait_for_quick_calls(&mut self, calls: usize, batch_took: Duration) {
        let join_calls = async {
            for _ in 0..calls {
                let Some(ended) = self.tasks.join_next_with_id().await else { break };
                self.collect(ended);
            }
        };
        // Slower calls are stored by a later batch.
        join_calls.timeout_total(batch_took.min(MAX_BATCH_DELAY)).await.ok();
    }

    fn collect(&mut self, ended: Result<(task::Id, Result<Completion>), JoinError>) {
        let id = ended.as_ref().map_or_else(JoinError::id, |(id, _)| *id);
        let Some((key, _)) = self.running.remove(&id) else { return };
        match ended {
            Ok((_, Ok(completion))) => self.completions.push(completion),
            Ok((_, Err(error))) => self.skip_row(key.seq, error),
            Err(_aborted) if matches!(self.table, Table::Jobs) => {
                self.completions.push(Completion::Dropped(key));
            }
            Err(_aborted) => {}
        }
    }

    fn skip_row(&mut self, seq: i64, error: Error) {
        let (queue, table) = (self.scheduler.queue.name(), self.table);
        tracing::error!(queue, ?table, seq, %error, "a row is left to its lease");
        self.first_error.get_or_insert(error);
    }

    /// Aborts the running calls and ends their leases, so that another scheduler need not wait.
    pub async fn release_leases(&mut self) -> Result<()> {
        let leases: Vec<_> = self.running.values().map(|(key, _)| key.clone()).collect();
        if leases.is_empty() && self.completions.is_empty() {
            return Ok(());
        }
        self.tasks.abort_all();
        while let Some(ended) = self.tasks.join_next_with_id().await {
            self.collect(ended);
        }
        let (scheduler, table, completions) = (&self.scheduler, self.table, &self.completions);
        let leases = &Vec::from_iter(&leases);
        let release = scheduler.queue.store.call(|this_try| async move {
            let mut session = this_try.writer().await?;
            session.begin().await?;
            session.renew(table, leases, Duration::ZERO).await?;
            scheduler.store_completions(&mut session, completions).await?;
            session.commit().await
        });
        release.await
    }
}
