//! The task that serves a busy limiter's lanes, by the server or, in an outage, by the local share.
//!
//! So a trip outlives a caller that is dropped, and all who come during one trip share the next.

use std::future::poll_fn;
use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::time::sleep;

use crate::script::{Batch, Replies};
use crate::shared::Shared;
use crate::task::Task;
use crate::time::{MILLISECOND, Nanos};

/// How long an idle driver stays for the next caller.
const LINGER: Nanos = 100 * MILLISECOND;

/// What the limiter's other code knows of its driver.
pub(crate) struct Presence {
    pub(crate) task: Arc<Task>,
    /// It looks at the lanes afterwards, and so needs no wake.
    pub(crate) is_on_trip: bool,
    /// Its latest trip was for one caller, so the next is not worth holding back for company.
    pub(crate) has_lone_caller: bool,
}

pub(crate) struct Driver {
    shared: Arc<Shared>,
    idle_since: Option<Nanos>,
    is_done: bool,
}

enum Plan {
    Send(Batch),
    SleepUntil(Nanos),
    End,
}

impl Driver {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, idle_since: None, is_done: false }
    }

    pub(crate) async fn run(mut self) {
        let mut alarm = pin!(sleep(Duration::ZERO));
        loop {
            match self.plan() {
                Plan::End => return,
                Plan::SleepUntil(time) => {
                    alarm.as_mut().reset(self.shared.clock.instant_of(time));
                    // Any wake ends the sleep.
                    let mut has_slept = false;
                    poll_fn(|cx| match mem::replace(&mut has_slept, true) {
                        true => Poll::Ready(()),
                        false => alarm.as_mut().poll(cx),
                    })
                    .await;
                }
                Plan::Send(batch) => {
                    let replies = self.shared.trip(&batch).await;
                    // The script may have run. What it spent then stays spent, and is not used.
                    let lose = |cause: String| self.shared.lose_server(&batch, &cause);
                    self.receive(&batch, replies.map_err(lose).ok());
                }
            }
        }
    }

    fn plan(&mut self) -> Plan {
        let (mut state, now) = (self.shared.lock(), self.shared.clock.now());
        let (lanes, terms) = state.lanes(now);
        let (requests, alarm) = (lanes.step(terms), lanes.next_alarm());
        if let Some(presence) = &mut state.driver {
            presence.is_on_trip = !requests.is_empty();
            if presence.is_on_trip {
                presence.has_lone_caller = matches!(&*requests, [(_, it)] if it.asks.len() == 1);
            }
        }
        let idle_since = self.idle_since.take().unwrap_or(now);
        if !requests.is_empty() {
            Plan::Send(Batch { wants_count: state.census.take_turn(now), requests })
        } else if let Some(time) = alarm {
            Plan::SleepUntil(time)
        } else if now < idle_since + LINGER {
            self.idle_since = Some(idle_since);
            Plan::SleepUntil(idle_since + LINGER)
        } else {
            (state.driver, self.is_done) = (None, true);
            Plan::End
        }
    }

    fn receive(&self, batch: &Batch, replies: Option<Replies>) {
        let (mut state, now) = (self.shared.lock(), self.shared.clock.now());
        let mut replies = replies.map(|it| {
            state.census.record(it.processes, now);
            it.by_key.into_iter()
        });
        let (lanes, terms) = state.lanes(now);
        for (key, request) in &batch.requests {
            lanes.receive(*key, request, replies.as_mut().and_then(Iterator::next), terms);
        }
    }
}

/// If its runtime ends or the connection panics, callers must not wait for ever.
impl Drop for Driver {
    fn drop(&mut self) {
        if !self.is_done {
            let mut state = self.shared.lock();
            state.lanes.abandon();
            state.driver.take().inspect(|it| it.task.wake());
        }
    }
}
