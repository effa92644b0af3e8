//! A waker for the code under test, which tells its wake-ups from the others of the same task.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    task::{Wake, Waker},
};

use crate::base::lock;

pub(super) struct WakeFlag {
    woken: AtomicBool,
    task: Mutex<Waker>,
}

impl WakeFlag {
    /// It begins raised, for the first poll.
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self { woken: AtomicBool::new(true), task: Mutex::new(Waker::noop().clone()) })
    }

    pub(super) fn raise(&self) {
        self.woken.store(true, Ordering::SeqCst);
    }

    /// Whether it was raised. Later wake-ups go to `task`.
    pub(super) fn lower(&self, task: &Waker) -> bool {
        lock(&self.task).clone_from(task);
        self.woken.swap(false, Ordering::SeqCst)
    }
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.raise();
        let task = lock(&self.task).clone();
        task.wake();
    }
}
