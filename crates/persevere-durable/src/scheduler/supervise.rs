//! Watches one call of a handler or a hook. This runs in the call's own task, so it works whether
//! or not the database can be reached.

use std::future::{pending, poll_fn};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::task::coop::unconstrained;

use super::builder::Scheduler;
use super::wait::{changed, sleep};
use crate::clock::ClockReading;
use crate::settings::CallLimit;
use crate::{ManualClock, text};

/// When a call's lease was last known to begin. Both readings are from before the statement was
/// sent, so the worker never believes in a lease that the database has ended.
pub(super) struct LeaseStart {
    pub claimed: ClockReading,
    pub renewed: watch::Receiver<ClockReading>,
}

/// Why a call gave no answer.
pub(super) enum Interruption {
    Panicked(String),
    TimedOut(String),
    LeaseEnded,
}

impl<T> Scheduler<T> {
    /// Runs the user's code. `who` is "handler" or "hook".
    pub(super) async fn supervise<A>(
        &self,
        (who, id): (&str, &str),
        limit: CallLimit,
        lease_start: &LeaseStart,
        call: impl Future<Output = A>,
    ) -> Result<A, Interruption> {
        let (queue, lease) = (&*self.queue.name, self.settings.lease);
        let lease_ended = async {
            self.lease_end(lease_start).await;
            tracing::warn!(queue, id, "the lease has ended, so the {who} is dropped");
        };
        let timed_out = async {
            sleep(limit.time()).await;
            format!("the {who} timed out after {:?}", limit.time())
        };
        let log_while_running = async {
            let CallLimit::Default(limit) = limit else { return pending().await };
            let (mut running, mut wait) = (Duration::ZERO, lease);
            loop {
                sleep(wait).await;
                running += wait;
                wait = running;
                tracing::warn!(queue, id, ?running, ?limit, "the {who} is still running");
            }
        };
        let mut call = pin!(AssertUnwindSafe(call).catch_unwind());
        let call = poll_fn(|context| {
            let began = Instant::now();
            let poll = call.as_mut().poll(context);
            let blocked = began.elapsed();
            if blocked > self.renew_every() {
                tracing::warn!(
                    queue,
                    id,
                    ?blocked,
                    ?lease,
                    "the {who} blocked its thread, which can keep the lease from being renewed, so \
                     that another worker repeats the call: use `spawn_blocking` or a longer `lease`"
                );
            }
            poll
        });
        tokio::select! {
            biased;
            () = lease_ended => Err(Interruption::LeaseEnded),
            answer = call => {
                answer.map_err(|panic| Interruption::Panicked(text::panic_message(who, &*panic)))
            }
            // A busy call uses up the task's budget, without which no timer fires.
            message = unconstrained(timed_out) => Err(Interruption::TimedOut(message)),
            never = unconstrained(log_while_running) => never,
        }
    }

    async fn lease_end(&self, start: &LeaseStart) {
        let store = &self.queue.store;
        let mut manual_clock = store.clock.as_ref().map(ManualClock::changes);
        loop {
            let now = ClockReading::now(store.manual_now());
            let age = now.since(start.claimed).min(now.since(*start.renewed.borrow()));
            match self.settings.lease.saturating_sub(age) {
                Duration::ZERO => return,
                _ if manual_clock.is_some() => changed(manual_clock.as_mut()).await,
                left => sleep(left).await,
            }
        }
    }
}
