//! One caller's way from its claim to its permit.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use persevere::guard::Claim;
use persevere::{Cost, Refusal};
use tokio::sync::oneshot;
use tokio::task::coop::consume_budget;
use tokio::time::sleep_until;

use crate::keys::Key;
use crate::lane::{Grant, Waiter};
use crate::rules::Patience;
use crate::shared::{By, Shared};
use crate::time::{FOREVER, MILLISECOND, Nanos, nanos};

/// What an attempt holds of a shared rate limiter.
pub struct Permit {
    key: Key,
    grant: Grant,
    /// For an estimate. Only the first of its true cost and a refund counts.
    is_settled: Option<Arc<AtomicBool>>,
}

impl Permit {
    /// Learns how much time a waiter must have left. The figure rises at once, and falls slowly.
    pub(crate) fn finish(self, shared: &Shared, was_cut_short: bool) {
        let took = shared.clock.now() - self.grant.start;
        let needed = if was_cut_short { took * 2 } else { took };
        let usual = &mut shared.lock().attempt_time;
        *usual = needed.max(*usual - (*usual - needed) / 16);
    }

    pub(crate) fn give_back(self, shared: &Arc<Shared>) {
        if self.is_settled.is_none_or(|it| !it.swap(true, Relaxed)) {
            correct(shared, self.key, self.grant, 0);
        }
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").field("cost", &self.grant.cost).finish_non_exhaustive()
    }
}

pub(crate) async fn admit(shared: Arc<Shared>, key: Key, claim: Claim) -> Result<Permit, Refusal> {
    let answer = wait_for_slot(&shared, key, &claim).await;
    if answer.is_err() {
        // A loop that calls again at once must let the drivers run.
        consume_budget().await;
    }
    answer
}

async fn wait_for_slot(shared: &Arc<Shared>, key: Key, claim: &Claim) -> Result<Permit, Refusal> {
    let (id, cost, is_estimate, patience) = {
        let mut state = shared.lock();
        state.arrivals += 1;
        let (quota, now) = (&state.rules.quota, shared.clock.now());
        let max_wait = if claim.may_wait() { quota.max_wait.map_or(FOREVER, nanos) } else { 0 };
        let deadline = claim.deadline().map_or(FOREVER, |it| shared.clock.reading_at(it));
        let patience = Patience {
            by_max_wait: now + max_wait,
            by_deadline: last_start(deadline, state.attempt_time, now),
        };
        let cost = state.rules.charge_for(claim.cost().amount())?;
        (state.arrivals, cost, claim.cost().is_estimate() && !quota.is_per_call, patience)
    };
    loop {
        let (answer, receiver) = oneshot::channel();
        let waiter = Waiter { cost, is_estimate, patience, answer };
        shared.update(key, By::Caller, |lane, terms| lane.join(id, waiter, terms))?;
        let mut place = Place { shared, key, id, stage: Stage::Queued(receiver) };
        let grant = place.grant().await?;
        while grant.start > shared.clock.now() {
            sleep_until(shared.clock.instant_of(grant.start)).await;
        }
        // A caller that was not polled in time may have missed a pause, and would crowd later calls.
        let now = shared.clock.now();
        let is_stale = now - grant.start > nanos(shared.options.timeout).max(MOST_LATENESS);
        if !is_stale && shared.lock().lanes.get(key).paused_until() <= now {
            place.stage = Stage::Over;
            let is_settled = is_estimate.then(|| await_true_cost(shared, key, grant, claim.cost()));
            return Ok(Permit { key, grant, is_settled });
        }
    }
}

/// What a busy runtime can add to a wait. With a shorter timeout, a caller might never be in time.
const MOST_LATENESS: Nanos = 250 * MILLISECOND;

/// Under overload a queue grows until its calls start as late as they may, so that must leave time
/// for an attempt. Half of the time is always free for waiting, since this call may be a quick one.
fn last_start(deadline: Nanos, attempt_time: Nanos, now: Nanos) -> Nanos {
    deadline - MILLISECOND - attempt_time.min((deadline - now).max(0) / 2)
}

fn await_true_cost(shared: &Arc<Shared>, key: Key, grant: Grant, cost: &Cost) -> Arc<AtomicBool> {
    let is_settled = Arc::new(AtomicBool::new(false));
    let (shared, flag) = (shared.clone(), is_settled.clone());
    cost.on_settle(move |actual| {
        if !flag.swap(true, Relaxed) {
            correct(&shared, key, grant, actual);
        }
    });
    is_settled
}

fn correct(shared: &Arc<Shared>, key: Key, grant: Grant, actual: u32) {
    if actual != grant.cost {
        let Ok(()) = shared.update(key, By::Other, |lane, terms| {
            lane.correct(grant, actual, terms);
            Ok::<_, Infallible>(())
        });
    }
}

/// Dropping it leaves the queue, or gives back a slot that has not been used.
struct Place<'a> {
    shared: &'a Arc<Shared>,
    key: Key,
    id: u64,
    stage: Stage,
}

enum Stage {
    Queued(oneshot::Receiver<Result<Grant, Refusal>>),
    Granted(Grant),
    Over,
}

impl Place<'_> {
    async fn grant(&mut self) -> Result<Grant, Refusal> {
        let Stage::Queued(receiver) = &mut self.stage else { unreachable!("it is asked once") };
        let answer = receiver.await.unwrap_or_else(|_| {
            Err(self.shared.lock().rules.refusal("the task that asks its server has ended"))
        });
        self.stage = answer.as_ref().map_or(Stage::Over, |&grant| Stage::Granted(grant));
        answer
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let unused = match &mut self.stage {
            Stage::Queued(receiver) => {
                _ = self
                    .shared
                    .update(self.key, By::Other, |lane, _| lane.remove(self.id).ok_or(()));
                receiver.try_recv().ok().and_then(Result::ok)
            }
            Stage::Granted(grant) => Some(*grant),
            Stage::Over => None,
        };
        if let Some(grant) = unused {
            correct(self.shared, self.key, grant, 0);
        }
    }
}
