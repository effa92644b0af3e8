//! Runs calls that borrow. They cannot have tasks, so a scope polls them beside the consumer.

use std::collections::VecDeque;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use pin_project::pin_project;
use tokio::task::coop;

use super::call::{Call, Ended, Lane, Outbox, Runner};
use crate::base::{Mutex, lock};

/// The calls of one scope. The stream has one of these and the scope another, and the calls are
/// dropped with either.
pub struct InScope<F, U> {
    pool: Arc<Mutex<Pool<F, U>>>,
    rung: Arc<Mutex<Rung>>,
}

struct Pool<F, U> {
    lanes: Vec<Wired<F>>,
    idle: Vec<usize>,
    outbox: Outbox<U>,
    is_abandoned: bool,
}

/// A lane with a waker of its own, so that only the calls that were woken are polled.
struct Wired<F> {
    lane: Lane<F>,
    bell: Arc<Bell>,
    waker: Waker,
}

struct Bell {
    lane: usize,
    is_rung: AtomicBool,
    rung: Arc<Mutex<Rung>>,
}

/// The lanes that have been woken. It has its own lock, since a call may wake one while it is polled.
#[derive(Default)]
struct Rung {
    lanes: VecDeque<usize>,
    scope: Option<Waker>,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_rung.swap(true, Ordering::AcqRel) {
            let mut rung = lock(&self.rung);
            rung.lanes.push_back(self.lane);
            let scope = rung.scope.take();
            drop(rung);
            scope.into_iter().for_each(Waker::wake);
        }
    }
}

impl<F: Future<Output = U>, U> Pool<F, U> {
    #[inline]
    fn poll_lane(&mut self, index: usize) -> Option<Ended<U>> {
        let Wired { lane, waker, .. } = &mut self.lanes[index];
        lane.poll(&mut Context::from_waker(waker)).inspect(|_| self.idle.push(index))
    }
}

impl<F, U> InScope<F, U> {
    /// One for the stream, and one for the scope.
    pub(crate) fn pair() -> (Self, Self) {
        let pool = Pool {
            lanes: Vec::new(),
            idle: Vec::new(),
            outbox: Outbox::new(),
            is_abandoned: false,
        };
        let first = Self { pool: Arc::new(Mutex::new(pool)), rung: Arc::default() };
        (Self { pool: first.pool.clone(), rung: first.rung.clone() }, first)
    }
}

impl<F, U> Drop for InScope<F, U> {
    fn drop(&mut self) {
        let mut pool = lock(&self.pool);
        pool.is_abandoned = true;
        let lanes = mem::take(&mut pool.lanes);
        let is_busy = mem::take(&mut pool.idle).len() < lanes.len();
        let consumer = is_busy.then(|| pool.outbox.push(Ended::Abandoned)).flatten();
        drop(pool);
        consumer.into_iter().for_each(Waker::wake);
    }
}

impl<F: Future<Output = U>, U> Runner for InScope<F, U> {
    type Future = F;
    type Output = U;

    #[inline]
    fn start(&mut self, call: Call<F>, ended: &mut VecDeque<Ended<U>>) {
        let pool = &mut *lock(&self.pool);
        pool.outbox.empty_into(ended);
        if pool.is_abandoned {
            return ended.push_back(Ended::Abandoned);
        }
        let index = pool.idle.pop().unwrap_or_else(|| {
            let (lane, is_rung) = (pool.lanes.len(), AtomicBool::new(false));
            let bell = Arc::new(Bell { lane, is_rung, rung: self.rung.clone() });
            pool.lanes.push(Wired { lane: Lane::new(lane), waker: bell.clone().into(), bell });
            lane
        });
        pool.lanes[index].lane.put(call);
        if let Some(call) = pool.poll_lane(index) {
            ended.push_back(call);
        }
    }

    fn collect(&mut self, ended: &mut VecDeque<Ended<U>>, consumer: &Waker) {
        lock(&self.pool).outbox.collect(ended, consumer);
    }

    fn clear(&mut self, ended: &mut VecDeque<Ended<U>>) {
        let mut pool = lock(&self.pool);
        pool.outbox.empty_into(ended);
        (pool.idle, pool.lanes) = (Vec::new(), Vec::new());
    }

    fn lanes(&self) -> usize {
        lock(&self.pool).lanes.len()
    }
}

/// Polls the calls and the consumer, until the consumer is done.
#[pin_project]
#[must_use = "a scope does nothing until it is awaited"]
pub struct Scope<C, F, U> {
    #[pin]
    consumer: C,
    /// `None` once the consumer is done.
    calls: Option<InScope<F, U>>,
    /// Woken, and not yet polled.
    due: VecDeque<usize>,
    /// Set if the calls have left the consumer none of the task's cooperative budget.
    is_consumers_turn: bool,
}

impl<C, F, U> Scope<C, F, U> {
    pub(crate) fn new(consumer: C, calls: InScope<F, U>) -> Self {
        Self { consumer, calls: Some(calls), due: VecDeque::new(), is_consumers_turn: false }
    }
}

impl<F: Future<Output = U>, U> InScope<F, U> {
    /// Polls each call that has been woken once, for as long as the task's budget lasts.
    fn poll_woken(&self, due: &mut VecDeque<usize>, scope: &Waker) {
        let mut rung = lock(&self.rung);
        due.append(&mut rung.lanes);
        if !rung.scope.as_ref().is_some_and(|it| it.will_wake(scope)) {
            rung.scope = Some(scope.clone());
        }
        drop(rung);
        if due.is_empty() {
            return;
        }
        let (mut pool, mut consumer) = (lock(&self.pool), None);
        while coop::has_budget_remaining()
            && let Some(index) = due.pop_front()
        {
            // The lanes may have been cleared since.
            let Some(wired) = pool.lanes.get(index) else { continue };
            wired.bell.is_rung.swap(false, Ordering::AcqRel);
            if let Some(ended) = pool.poll_lane(index) {
                consumer = pool.outbox.push(ended).or(consumer);
            }
        }
        drop(pool);
        // The scope polls its consumer next in any case.
        consumer.filter(|it| !it.will_wake(scope)).into_iter().for_each(Waker::wake);
    }
}

impl<C: Future, F: Future<Output = U>, U> Future for Scope<C, F, U> {
    type Output = C::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<C::Output> {
        let this = self.project();
        let calls = this.calls.as_ref().expect("a scope was polled after it finished");
        let skips_calls = mem::take(this.is_consumers_turn);
        if !skips_calls {
            calls.poll_woken(this.due, cx.waker());
            *this.is_consumers_turn = !coop::has_budget_remaining();
        }
        let polled = this.consumer.poll(cx);
        if polled.is_ready() {
            *this.calls = None;
        } else if skips_calls || *this.is_consumers_turn {
            cx.waker().wake_by_ref();
        }
        polled
    }
}
