//! A waker that notes when a call asks to be polled, since the callee is not to blame for the time
//! from there to the poll.

use std::cell::RefCell;
use std::mem;
use std::sync::atomic::{self, AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

use tokio::time::Instant;

/// How many watches a thread keeps for later calls.
const MOST_SPARE: usize = 1024;

thread_local! {
    static SPARE: RefCell<Vec<Watch>> = const { RefCell::new(Vec::new()) };
}

/// Stands in for a task's waker, and passes each wake-up on.
pub(crate) struct Watch {
    shared: Arc<Shared>,
    waker: Waker,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// False only while the state is `Idle`, so that a call which is ready at once takes no lock.
    is_used: AtomicBool,
}

#[derive(Default)]
enum State {
    #[default]
    Idle,
    Waiting(Waker),
    WokenAt(Instant),
}

impl Watch {
    /// Leaves this thread with a spare one, so that its first call allocates nothing.
    pub(super) fn prepare() {
        Self::take().give_back();
    }

    pub(crate) fn take() -> Self {
        SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten().unwrap_or_else(|| {
            let shared = Arc::<Shared>::default();
            Self { waker: shared.clone().into(), shared }
        })
    }

    /// If the call has left a clone of the waker behind, that goes on waking the task instead.
    pub(crate) fn give_back(self) {
        if Arc::strong_count(&self.shared) > 2 {
            return;
        }
        // Whoever dropped the last clone may have woken it first.
        atomic::fence(Ordering::Acquire);
        self.take_wake_up();
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if spare.len() < MOST_SPARE {
                spare.push(self);
            }
        });
    }

    #[inline]
    pub(crate) fn waker(&self) -> &Waker {
        &self.waker
    }

    /// When it was first woken since the previous poll. Call before a poll.
    #[inline]
    pub(crate) fn take_wake_up(&self) -> Option<Instant> {
        self.shared.is_used.load(Ordering::Relaxed).then(|| self.shared.reset())?
    }

    /// Call after a poll that is pending.
    pub(crate) fn forward_to(&self, task: &Waker) {
        let waiting = State::Waiting(task.clone());
        let mut state = self.shared.lock();
        if let State::WokenAt(_) = *state {
            drop(state);
            task.wake_by_ref();
        } else {
            let _earlier = mem::replace(&mut *state, waiting);
            drop(state);
        }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        self.is_used.store(true, Ordering::Relaxed);
        state
    }

    fn reset(&self) -> Option<Instant> {
        let mut state = self.lock();
        let earlier = mem::take(&mut *state);
        self.is_used.store(false, Ordering::Relaxed);
        drop(state);
        if let State::WokenAt(instant) = earlier { Some(instant) } else { None }
    }
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut state = self.lock();
        if let State::WokenAt(_) = *state {
            return;
        }
        let earlier = mem::replace(&mut *state, State::WokenAt(Instant::now()));
        drop(state);
        if let State::Waiting(task) = earlier {
            task.wake();
        }
    }
}
