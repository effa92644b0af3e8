//! Runs calls in tasks. A task runs one call after another, which costs less than a spawn for each.

use std::collections::VecDeque;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use tokio::task::JoinHandle;

use super::call::{Call, Ended, Lane, Runner, register};
use crate::base::{Mutex, lock};

pub struct Spawned<F, U> {
    workers: Vec<Handle<F>>,
    idle: Vec<usize>,
    /// Made for the first call. Workers that have been cleared keep the old one.
    shared: Option<Arc<Mutex<Shared<U>>>>,
    is_winding_down: bool,
}

struct Shared<U> {
    ended: VecDeque<Ended<U>>,
    consumer: Option<Waker>,
    /// Each worker then ends with its call.
    is_winding_down: bool,
}

/// What a worker shares with its handle.
struct Desk<F> {
    lane: Lane<F>,
    /// `None` before the worker's first poll, and once it is gone.
    worker: Option<Waker>,
}

/// Ends its worker when it is dropped.
struct Handle<F> {
    desk: Arc<Mutex<Desk<F>>>,
    task: Option<JoinHandle<()>>,
}

impl<F> Handle<F> {
    fn abort(&self) {
        self.task.iter().for_each(JoinHandle::abort);
    }
}

impl<F> Drop for Handle<F> {
    fn drop(&mut self) {
        self.abort();
        // An abort takes effect only when the runtime gets to it. A call that another thread is
        // polling right now is left to that, since it may be blocking.
        if let Ok(mut desk) = self.desk.try_lock() {
            desk.lane.drop_call();
        }
    }
}

struct Worker<F, U> {
    desk: Arc<Mutex<Desk<F>>>,
    shared: Arc<Mutex<Shared<U>>>,
}

impl<F, U> Worker<F, U> {
    /// Gives whether more calls may come.
    fn report(&self, ended: Ended<U>) -> bool {
        let mut shared = lock(&self.shared);
        shared.ended.push_back(ended);
        let (consumer, goes_on) = (shared.consumer.take(), !shared.is_winding_down);
        drop(shared);
        consumer.into_iter().for_each(Waker::wake);
        goes_on
    }
}

impl<F: Future<Output = U>, U> Future for Worker<F, U> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut desk = lock(&self.desk);
        desk.worker.get_or_insert_with(|| cx.waker().clone());
        let Some(ended) = desk.lane.poll(cx) else { return Poll::Pending };
        drop(desk);
        if self.report(ended) { Poll::Pending } else { Poll::Ready(()) }
    }
}

/// A runtime that shuts down drops its tasks, and the stream must not wait for them.
impl<F, U> Drop for Worker<F, U> {
    fn drop(&mut self) {
        let mut desk = lock(&self.desk);
        desk.worker = None;
        if desk.lane.is_busy() {
            desk.lane.drop_call();
            drop(desk);
            self.report(Ended::Abandoned);
        }
    }
}

impl<F, U> Spawned<F, U> {
    pub(crate) const fn new() -> Self {
        Self { workers: Vec::new(), idle: Vec::new(), shared: None, is_winding_down: false }
    }
}

impl<F: Future<Output = U> + Send + 'static, U: Send + 'static> Runner for Spawned<F, U> {
    type Future = F;
    type Output = U;

    fn start(&mut self, call: Call<F>, _: &mut VecDeque<Ended<U>>) {
        let index = self.idle.pop().unwrap_or_else(|| {
            let desk = Desk { lane: Lane::new(self.workers.len()), worker: None };
            self.workers.push(Handle { desk: Arc::new(Mutex::new(desk)), task: None });
            self.workers.len() - 1
        });
        let handle = &mut self.workers[index];
        let mut desk = lock(&handle.desk);
        desk.lane.put(call);
        // The worker puts it back, so that it is not woken under the lock.
        let worker = desk.worker.take();
        drop(desk);
        if let Some(worker) = worker {
            return worker.wake();
        }
        let is_winding_down = self.is_winding_down;
        let new = || {
            Arc::new(Mutex::new(Shared { ended: VecDeque::new(), consumer: None, is_winding_down }))
        };
        let shared = self.shared.get_or_insert_with(new).clone();
        handle.task = Some(tokio::spawn(Worker { desk: handle.desk.clone(), shared }));
    }

    fn collect(&mut self, ended: &mut VecDeque<Ended<U>>, consumer: &Waker) {
        let Some(shared) = &self.shared else { return };
        let mut shared = lock(shared);
        if shared.ended.is_empty() {
            return register(&mut shared.consumer, consumer);
        }
        mem::swap(&mut shared.ended, ended);
        drop(shared);
        for call in ended {
            match *call {
                Ended::Returned { lane, .. } if self.is_winding_down => self.workers[lane].abort(),
                Ended::Returned { lane, .. } => self.idle.push(lane),
                Ended::Panicked(_) | Ended::Abandoned => {}
            }
        }
    }

    fn clear(&mut self, ended: &mut VecDeque<Ended<U>>) {
        if let Some(shared) = &self.shared {
            ended.append(&mut lock(shared).ended);
        }
        *self = Self::new();
    }

    fn lanes(&self) -> usize {
        self.workers.len()
    }

    fn wind_down(&mut self) {
        self.is_winding_down = true;
        self.shared.iter().for_each(|shared| lock(shared).is_winding_down = true);
        self.idle.drain(..).for_each(|lane| self.workers[lane].abort());
    }

    fn poll_gone(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while let Some(handle) = self.workers.last_mut() {
            if let Some(task) = handle.task.as_mut().filter(|task| !task.is_finished()) {
                let _ = ready!(Pin::new(task).poll(cx));
            }
            self.workers.pop();
        }
        Poll::Ready(())
    }
}
