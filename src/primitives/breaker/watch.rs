//! A waker that notes when a call asks to be polled, since the callee is not to blame for the time
//! from there to the poll.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::{self, AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use tokio::time::Instant;

use crate::base::lock;

/// How many watches a thread keeps for later calls.
const MOST_SPARE: usize = 1024;
/// How many more all threads keep together.
const MOST_SURPLUS: usize = 16 * 1024;
/// How many spare watches a call tries before it makes one.
const MOST_TRIED: usize = 16;

thread_local! {
    /// Oldest first. A socket may still hold the waker of one, until another call uses that socket.
    static SPARE: RefCell<VecDeque<Watch>> = const { RefCell::new(VecDeque::new()) };
}

/// Carries watches from the threads on which calls end to those on which they start.
static SURPLUS: Mutex<Vec<Watch>> = Mutex::new(Vec::new());

/// Stands in for a task's waker, and passes each wake-up on, even after its call is over.
///
/// It is boxed because every call of a policy has room for one, with a breaker or without.
pub(crate) struct Watch(Box<Handles>);

struct Handles {
    shared: Arc<Shared>,
    waker: Waker,
    has_task: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// Whether `woken_at` is set, so that a call which is ready at once takes no lock.
    is_woken: AtomicBool,
}

#[derive(Default)]
struct State {
    task: Option<Waker>,
    woken_at: Option<Instant>,
}

impl Watch {
    /// Leaves this thread with a spare one, so that its first call allocates nothing.
    pub(super) fn prepare() {
        Self::take().give_back();
    }

    pub(crate) fn take() -> Self {
        let spare = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            for _ in 0..spare.len().min(MOST_TRIED) {
                if !spare[0].is_held() {
                    return spare.pop_front();
                }
                spare.rotate_left(1);
            }
            None
        });
        let spare = spare.ok().flatten().or_else(|| lock(&SURPLUS).pop());
        let mut watch = spare.unwrap_or_else(|| {
            let shared = Arc::<Shared>::default();
            Self(Box::new(Handles { waker: shared.clone().into(), shared, has_task: false }))
        });
        watch.clear();
        watch
    }

    pub(crate) fn give_back(mut self) {
        if !self.is_held() {
            self.clear();
        }
        let oldest = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            let oldest = if spare.len() < MOST_SPARE { None } else { spare.pop_front() };
            spare.push_back(self);
            oldest
        });
        if let Some(mut oldest) = oldest.ok().flatten().filter(|oldest| !oldest.is_held()) {
            oldest.clear();
            let mut surplus = lock(&SURPLUS);
            if surplus.len() < MOST_SURPLUS {
                surplus.push(oldest);
            }
        }
    }

    /// Whether a clone of the waker is still about.
    #[inline]
    fn is_held(&self) -> bool {
        let is_held = Arc::strong_count(&self.0.shared) > 2;
        // Whoever dropped the last clone may have woken it first.
        atomic::fence(Ordering::Acquire);
        is_held
    }

    #[inline]
    fn is_woken(&self) -> bool {
        self.0.shared.is_woken.load(Ordering::Relaxed)
    }

    /// Only for one that is not held.
    fn clear(&mut self) {
        if mem::take(&mut self.0.has_task) || self.is_woken() {
            self.0.shared.is_woken.store(false, Ordering::Relaxed);
            let _earlier = mem::take(&mut *lock(&self.0.shared.state));
        }
    }

    #[inline]
    pub(crate) fn waker(&self) -> &Waker {
        &self.0.waker
    }

    /// When it was first woken since the previous poll. Call before a poll.
    #[inline]
    pub(crate) fn take_wake_up(&self) -> Option<Instant> {
        self.is_woken().then(|| {
            let mut state = lock(&self.0.shared.state);
            self.0.shared.is_woken.store(false, Ordering::Relaxed);
            state.woken_at.take()
        })?
    }

    /// Call after every poll. Even a call that is over may have put this waker in place of the
    /// task's, in something that the rest of the task waits for.
    #[inline]
    pub(crate) fn forward_to(&mut self, task: &Waker) {
        if self.is_held() || self.is_woken() {
            self.set_task(task);
        }
    }

    fn set_task(&mut self, task: &Waker) {
        self.0.has_task = true;
        let mut state = lock(&self.0.shared.state);
        if state.task.as_ref().is_some_and(|known| known.will_wake(task)) {
            return;
        }
        let (_earlier, was_woken) = (state.task.replace(task.clone()), state.woken_at.is_some());
        drop(state);
        if was_woken {
            task.wake_by_ref();
        }
    }
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        let task = self.note_wake_up();
        // First, so that the task finds the watch free on whichever thread it runs.
        drop(self);
        task.into_iter().for_each(Waker::wake);
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.note_wake_up().into_iter().for_each(Waker::wake);
    }
}

impl Shared {
    /// Gives the task to wake.
    fn note_wake_up(&self) -> Option<Waker> {
        let mut state = lock(&self.state);
        state.woken_at.get_or_insert_with(Instant::now);
        self.is_woken.store(true, Ordering::Relaxed);
        state.task.clone()
    }
}
