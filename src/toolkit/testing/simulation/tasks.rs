//! Runs many futures in one task. Unlike spawned tasks, they may borrow from the test.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tokio::task::coop::{has_budget_remaining, unconstrained};

use super::world;
use crate::base::lock;

pub(super) struct Tasks<F> {
    slots: Vec<(Option<Pin<Box<F>>>, Waker)>,
    free: Vec<usize>,
    woken: Arc<Mutex<Woken>>,
    /// The instant of the last poll.
    polled_at: Duration,
}

struct Woken {
    slots: VecDeque<usize>,
    /// For each slot, whether it is in `slots`.
    is_queued: Vec<bool>,
    /// The task that runs them all.
    parent: Option<Waker>,
}

struct SlotWaker {
    slot: usize,
    woken: Arc<Mutex<Woken>>,
}

impl Wake for SlotWaker {
    fn wake(self: Arc<Self>) {
        let mut woken = lock(&self.woken);
        if !std::mem::replace(&mut woken.is_queued[self.slot], true) {
            woken.slots.push_back(self.slot);
        }
        woken.parent.take().into_iter().for_each(Waker::wake);
    }
}

impl<F: Future<Output = ()>> Tasks<F> {
    pub(super) fn new() -> Self {
        let woken = Woken { slots: VecDeque::new(), is_queued: Vec::new(), parent: None };
        let (slots, free, polled_at) = Default::default();
        Self { slots, free, woken: Arc::new(Mutex::new(woken)), polled_at }
    }

    pub(super) fn push(&mut self, future: F) {
        let slot = self.free.pop().unwrap_or_else(|| {
            let slot = self.slots.len();
            self.slots.push((None, Arc::new(SlotWaker { slot, woken: self.woken.clone() }).into()));
            lock(&self.woken).is_queued.push(false);
            slot
        });
        self.slots[slot].0 = Some(Box::pin(future));
        self.slots[slot].1.wake_by_ref();
    }

    pub(super) async fn run_until(&mut self, time: Duration) {
        self.run(time, false).await;
    }

    /// Runs until all have ended, or else until `time`.
    pub(super) async fn finish_by(&mut self, time: Duration) {
        self.run(time, true).await;
    }

    async fn run(&mut self, time: Duration, ends_when_empty: bool) {
        let mut timer = pin!(unconstrained(world::until(time)));
        let run = poll_fn(|cx| {
            std::task::ready!(self.poll_woken(cx));
            if ends_when_empty && self.free.len() == self.slots.len() {
                return Poll::Ready(());
            }
            timer.as_mut().poll(cx)
        });
        run.await;
    }

    /// Ready once none is awake.
    fn poll_woken(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let now = world::elapsed();
        // The servers go first in each instant, so that an answer beats a timeout at the same time.
        let servers_have_run = std::mem::replace(&mut self.polled_at, now) == now;
        while servers_have_run && has_budget_remaining() {
            let Some(slot) = self.next_woken(cx.waker()) else { return Poll::Ready(()) };
            let (task, waker) = &mut self.slots[slot];
            let Some(future) = task else { continue };
            world::with(|world| world.step(now));
            if future.as_mut().poll(&mut Context::from_waker(waker)).is_ready() {
                *task = None;
                self.free.push(slot);
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn next_woken(&self, parent: &Waker) -> Option<usize> {
        let mut woken = lock(&self.woken);
        let slot = woken.slots.pop_front();
        match slot {
            Some(slot) => woken.is_queued[slot] = false,
            None => woken.parent = Some(parent.clone()),
        }
        slot
    }
}
