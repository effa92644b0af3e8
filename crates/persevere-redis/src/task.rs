//! A spawned future that another task can also poll, in place of waking it.
//!
//! A reply passes from the connection's task through the driver to the caller, and the caller's next
//! request goes the same way back. That is one step more than tokio takes on one thread before it
//! wakes another, which costs more than the trip. So a lone caller sends its request itself. It polls
//! with the task's waker, and the reply is read in time whether or not that caller is polled again.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::task::{Context, Poll, Waker};

use tokio::runtime::Handle;

type Work = Option<Pin<Box<dyn Future<Output = ()> + Send>>>;

#[derive(Default)]
pub(crate) struct Task {
    /// `None` once it has ended or panicked.
    work: Mutex<Work>,
    /// Set before the first poll.
    waker: OnceLock<Waker>,
}

impl Task {
    pub(crate) fn start(
        self: Arc<Self>,
        runtime: &Handle,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        *self.work.lock().unwrap_or_else(PoisonError::into_inner) = Some(Box::pin(work));
        let owner = Owner(self);
        runtime.spawn(poll_fn(move |cx| owner.poll(cx)));
    }

    pub(crate) fn wake(&self) {
        self.waker.get().into_iter().for_each(Waker::wake_by_ref);
    }

    /// Does what a wake would lead to, on this thread if it can.
    pub(crate) fn run_here(&self, runtime: &Handle) {
        let Some(waker) = self.waker.get() else { return };
        // Its timers must belong to its own runtime.
        let _context = runtime.enter();
        let Ok(mut work) = self.work.try_lock() else { return self.wake() };
        if poll(&mut work, &mut Context::from_waker(waker)).is_ready() {
            self.wake();
        }
    }
}

fn poll(slot: &mut Work, cx: &mut Context) -> Poll<()> {
    let Some(mut work) = slot.take() else { return Poll::Ready(()) };
    let polled = work.as_mut().poll(cx);
    *slot = polled.is_pending().then_some(work);
    polled
}

/// Drops the work when the runtime drops its task.
struct Owner(Arc<Task>);

impl Owner {
    fn poll(&self, cx: &mut Context) -> Poll<()> {
        self.0.waker.get_or_init(|| cx.waker().clone());
        poll(&mut self.0.work.lock().unwrap_or_else(PoisonError::into_inner), cx)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.work.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}
