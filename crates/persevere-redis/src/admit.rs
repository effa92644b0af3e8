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
use crate::lane::{Grant, Held, Waiter};
use crate::rules::Patience;
use crate::shared::{By, Shared};
use crate::time::{FOREVER, HORIZON, MILLISECOND, Nanos, nanos};

/// What an attempt holds of a shared rate limiter.
pub struct Permit {
    key: Key,
    held: Held,
    /// Until then it is good without asking the server.
    fresh_until: Nanos,
    /// It could not be renewed at once, so its caller gives it back and asks again.
    is_returning: bool,
    has_deadline: bool,
    /// For an estimate. Only the first of its true cost and a refund counts.
    is_settled: Option<Arc<AtomicBool>>,
}

impl Permit {
    /// Learns how much time a waiter must have left. The figure rises at once, and falls slowly.
    pub(crate) fn finish(self, shared: &Shared, was_cut_short: bool) {
        // Such an attempt may be a stream that ran for hours, and says nothing of those in a hurry.
        if !self.has_deadline {
            return;
        }
        let took = shared.clock.now() - self.held.grant.start;
        let needed = if was_cut_short { took * 2 } else { took };
        let usual = &mut shared.lock().attempt_time;
        *usual = needed.max(*usual - (*usual - needed) / 16);
    }

    /// Only the server knows of other processes' pauses, and this cannot wait for it. So a slot that
    /// is in doubt is set aside when it is given back, and the admission that follows has it checked.
    pub(crate) fn renew(&mut self, shared: &Shared) -> bool {
        self.is_returning = shared.clock.now() > self.fresh_until
            || shared.lock().lanes.get(self.key).paused_until() > self.held.since;
        !self.is_returning
    }

    pub(crate) fn give_back(self, shared: &Arc<Shared>) {
        if self.is_settled.is_some_and(|it| it.swap(true, Relaxed)) {
            return;
        }
        if self.is_returning {
            shared.lock().lanes.get(self.key).set_aside(self.held);
        } else {
            correct(shared, self.key, self.held.grant, 0);
        }
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").field("cost", &self.held.grant.cost).finish_non_exhaustive()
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
    let (id, cost, is_estimate, patience, mut held) = {
        let mut state = shared.lock();
        state.arrivals += 1;
        let (quota, now) = (&state.rules.quota, shared.clock.now());
        let max_wait = if claim.may_wait() { quota.max_wait.map_or(FOREVER, nanos) } else { 0 };
        let [deadline, start_by] = [claim.deadline(), claim.start_by()]
            .map(|time| time.map_or(FOREVER, |it| shared.clock.reading_at(it)));
        let patience = Patience {
            by_max_wait: now + max_wait,
            by_deadline: last_start(deadline, state.attempt_time, now).min(start_by - MILLISECOND),
        };
        let cost = state.rules.charge_for(claim.cost().amount())?;
        let is_estimate = claim.cost().is_estimate() && !quota.is_per_call;
        let held = state.lanes.get(key).take_set_aside(cost);
        (held.map_or(state.arrivals, |it| it.id), cost, is_estimate, patience, held)
    };
    loop {
        let mut place = Place { shared, key, id, stage: Stage::Over };
        let (grant, fresh_until) = if let Some(held) = held.take() {
            let asked_at = shared.clock.now();
            let Some(grant) = place.renew(held).await else { continue };
            (grant, end_of_check(asked_at, grant.heard_at))
        } else {
            let (answer, receiver) = oneshot::channel();
            let waiter = Waiter { cost, is_estimate, patience, answer };
            shared.update(key, By::Caller, |lane, terms| lane.join(id, waiter, terms))?;
            place.stage = Stage::Queued(receiver);
            let grant = place.grant().await?;
            (grant, grant.heard_at + HORIZON)
        };
        while grant.start > shared.clock.now() {
            sleep_until(shared.clock.instant_of(grant.start)).await;
        }
        // A caller that was not polled in time may have missed a pause, and would crowd later calls.
        let now = shared.clock.now();
        let is_stale = now - grant.start > nanos(shared.options.timeout).max(MOST_LATENESS);
        if !is_stale && shared.lock().lanes.get(key).paused_until() <= now {
            place.stage = Stage::Over;
            let is_settled = is_estimate.then(|| await_true_cost(shared, key, grant, claim.cost()));
            let held = Held { id, grant, since: now };
            let (is_returning, has_deadline) = (false, claim.deadline().is_some());
            return Ok(Permit { key, held, fresh_until, is_returning, has_deadline, is_settled });
        }
    }
}

/// What a busy runtime can add to a wait. With a shorter timeout, a caller might never be in time.
const MOST_LATENESS: Nanos = 250 * MILLISECOND;

/// Calls that share a task are all polled when one has its answer. If their checks ran out one after
/// another, they would keep each other asking for ever. So they run out together, two trips apart.
fn end_of_check(asked_at: Nanos, heard_at: Nanos) -> Nanos {
    let step = (2 * (heard_at - asked_at)).unsigned_abs().next_power_of_two();
    (heard_at + HORIZON).unsigned_abs().next_multiple_of(step).cast_signed()
}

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
    async fn renew(&mut self, held: Held) -> Option<Grant> {
        self.stage = Stage::Granted(held.grant);
        let (answer, receiver) = oneshot::channel();
        let Ok(()) = self.shared.update(self.key, By::Caller, |lane, terms| {
            lane.renew(held, answer, terms);
            Ok::<_, Infallible>(())
        });
        receiver.await.ok().inspect(|&grant| self.stage = Stage::Granted(grant))
    }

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
