//! Runs calls that borrow. They cannot have tasks, so a scope polls them beside the consumer.

use std::collections::VecDeque;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use pin_project::pin_project;
use tokio::task::coop;

use super::call::{Call, Ended, Lane, Runner, is_registered, register};
use super::neighbours::Neighbours;
use crate::base::{Mutex, MutexGuard, lock};

/// The calls of one scope. The stream has one of these and the scope another, and the calls are
/// dropped with either.
pub struct InScope<F, U> {
    shared: Arc<Shared<F, U>>,
    /// A copy of the pool's, so that a poll which finds nothing takes no lock.
    consumer: Option<Waker>,
}

struct Shared<F, U> {
    pool: Mutex<Pool<F, U>>,
    /// Whether the pool has calls that have ended. It is written under the pool's lock.
    has_ended: AtomicBool,
    rung: Arc<Mutex<Rung>>,
}

struct Pool<F, U> {
    lanes: Vec<Wired<F>>,
    idle: Vec<usize>,
    ended: VecDeque<Ended<U>>,
    consumer: Option<Waker>,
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
            if let (Some(scope), 1) = (&rung.scope, rung.lanes.len()) {
                scope.wake_by_ref();
            }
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

impl<F, U> Shared<F, U> {
    #[inline]
    fn take_ended(&self, pool: &mut Pool<F, U>, ended: &mut VecDeque<Ended<U>>) {
        if !pool.ended.is_empty() {
            self.has_ended.store(false, Ordering::Relaxed);
            if ended.is_empty() {
                mem::swap(&mut pool.ended, ended);
            } else {
                ended.append(&mut pool.ended);
            }
        }
    }

    /// Tells the consumer of the calls that have ended, unless it is about to be polled.
    fn announce(&self, pool: MutexGuard<Pool<F, U>>, polling: Option<&Waker>) {
        if !pool.ended.is_empty() {
            self.has_ended.store(true, Ordering::Relaxed);
            if !polling.is_some_and(|task| is_registered(&pool.consumer, task)) {
                let consumer = pool.consumer.clone();
                drop(pool);
                consumer.into_iter().for_each(Waker::wake);
            }
        }
    }
}

impl<F, U> InScope<F, U> {
    /// One for the stream, and one for the scope.
    pub(crate) fn pair() -> (Self, Self) {
        let (lanes, idle, ended, has_ended, rung) = Default::default();
        let pool = Mutex::new(Pool { lanes, idle, ended, consumer: None, is_abandoned: false });
        let shared = Arc::new(Shared { pool, has_ended, rung });
        (Self { shared: shared.clone(), consumer: None }, Self { shared, consumer: None })
    }
}

impl<F, U> Drop for InScope<F, U> {
    fn drop(&mut self) {
        let mut pool = lock(&self.shared.pool);
        pool.is_abandoned = true;
        if mem::take(&mut pool.idle).len() < mem::take(&mut pool.lanes).len() {
            pool.ended.push_back(Ended::Abandoned);
            self.shared.announce(pool, None);
        }
    }
}

impl<F: Future<Output = U>, U> Runner for InScope<F, U> {
    type Future = F;
    type Output = U;

    #[inline]
    fn start(&mut self, call: Call<F>, ended: &mut VecDeque<Ended<U>>) {
        let pool = &mut *lock(&self.shared.pool);
        self.shared.take_ended(pool, ended);
        if pool.is_abandoned {
            return ended.push_back(Ended::Abandoned);
        }
        let index = pool.idle.pop().unwrap_or_else(|| {
            let (lane, is_rung) = (pool.lanes.len(), AtomicBool::new(false));
            let bell = Arc::new(Bell { lane, is_rung, rung: self.shared.rung.clone() });
            pool.lanes.push(Wired { lane: Lane::new(lane), waker: bell.clone().into(), bell });
            lane
        });
        pool.lanes[index].lane.put(call);
        if let Some(call) = pool.poll_lane(index) {
            ended.push_back(call);
        }
    }

    #[inline]
    fn collect(&mut self, ended: &mut VecDeque<Ended<U>>, consumer: &Waker) {
        if self.shared.has_ended.load(Ordering::Relaxed) || !is_registered(&self.consumer, consumer)
        {
            let mut pool = lock(&self.shared.pool);
            self.shared.take_ended(&mut pool, ended);
            register(&mut pool.consumer, consumer);
            register(&mut self.consumer, consumer);
        }
    }

    fn clear(&mut self, ended: &mut VecDeque<Ended<U>>) {
        let mut pool = lock(&self.shared.pool);
        self.shared.take_ended(&mut pool, ended);
        (pool.idle, pool.lanes) = (Vec::new(), Vec::new());
    }

    fn lanes(&self) -> usize {
        lock(&self.shared.pool).lanes.len()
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

impl<F: Future<Output = U>, U> Shared<F, U> {
    /// Polls each call that has been woken once, for as long as the task's budget lasts.
    fn poll_woken(&self, due: &mut VecDeque<usize>, scope: &Waker) {
        let mut rung = lock(&self.rung);
        if due.is_empty() {
            mem::swap(due, &mut rung.lanes);
        } else {
            due.append(&mut rung.lanes);
        }
        register(&mut rung.scope, scope);
        drop(rung);
        if due.is_empty() {
            return;
        }
        // The scope may be polled by the source of another stage, to which its calls are nothing.
        let _apart = Neighbours::meet(false);
        let mut pool = lock(&self.pool);
        while !due.is_empty()
            && coop::has_budget_remaining()
            && let Some(index) = due.pop_front()
        {
            // The lanes may have been cleared since.
            let Some(wired) = pool.lanes.get(index) else { continue };
            wired.bell.is_rung.swap(false, Ordering::AcqRel);
            if let Some(ended) = pool.poll_lane(index) {
                pool.ended.push_back(ended);
            }
        }
        self.announce(pool, Some(scope));
    }
}

impl<C: Future, F: Future<Output = U>, U> Future for Scope<C, F, U> {
    type Output = C::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<C::Output> {
        let this = self.project();
        let calls = this.calls.as_ref().expect("a scope was polled after it finished");
        let skips_calls = mem::take(this.is_consumers_turn);
        if !skips_calls {
            calls.shared.poll_woken(this.due, cx.waker());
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
