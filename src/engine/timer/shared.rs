//! Timers that the chains of one thread share, on a multi-thread runtime.
//!
//! Arming and dropping a tokio timer take a lock that all threads contend for, and nearly every call
//! ends long before its deadline. So a call first waits for its thread's timer, which is set no later
//! than any of its waiters' deadlines. When that fires, the few who still wait arm timers of their own.
//!
//! The timer stays armed when nobody waits, ready for the next call. That would move paused time,
//! but a multi-thread runtime cannot be paused.

use std::cell::RefCell;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::{self, coop};
use tokio::time::{Instant, Sleep, sleep_until};

use super::waiters::{Key, Waiters};
use crate::base::Span;

/// Limits within a factor of four share a timer, so that short ones do not wake long ones. The last
/// class has all from 16 s up.
const CLASSES: usize = 8;

thread_local! {
    static TIMERS: [RefCell<Option<SharedTimer>>; CLASSES] =
        const { [const { RefCell::new(None) }; CLASSES] };
}

/// Only its thread touches the sleep, so no lock of ours is held while tokio's is taken.
struct SharedTimer {
    sleep: Pin<Box<Sleep>>,
    group: Arc<Group>,
}

/// The part that other threads reach: the one that fires the timer, and any that a chain moves to.
struct Group {
    waiters: Waiters,
    runtime: Handle,
}

impl Wake for Group {
    fn wake(self: Arc<Self>) {
        self.waiters.wake_all();
    }
}

/// A chain's place among the waiters of a shared timer.
pub(in crate::engine) struct Registration {
    group: Arc<Group>,
    key: Key,
}

impl Registration {
    /// Has `waker` woken at `deadline`, which is about `limit` away, or before. `None` if the chain
    /// needs a timer of its own.
    #[inline]
    pub(super) fn new(deadline: Instant, limit: Span, waker: &Waker) -> Option<Self> {
        // A thread that only calls `block_on` would keep the runtime's handle after its shutdown.
        task::try_id()?;
        Self::in_task(deadline, limit, waker)
    }

    fn in_task(deadline: Instant, limit: Span, waker: &Waker) -> Option<Self> {
        let runtime = Handle::try_current().ok()?;
        if runtime.runtime_flavor() != RuntimeFlavor::MultiThread || !is_same(&runtime, &runtime) {
            return None;
        }
        let class = (limit.timer_ticks().max(1).ilog2() as usize / 2).min(CLASSES - 1);
        let register = |timers: &[RefCell<Option<SharedTimer>>; CLASSES]| {
            // It is borrowed if a waker that `register` wakes polls its task there and then.
            let timer = &mut *timers[class].try_borrow_mut().ok()?;
            match timer {
                Some(it) if is_same(&it.group.runtime, &runtime) => it,
                Some(it) if !it.sleep.is_elapsed() => return None,
                _ => timer.insert(SharedTimer::new(runtime, deadline)),
            }
            .register(deadline, waker)
        };
        TIMERS.try_with(register).ok()?
    }

    #[inline]
    pub(super) fn has_fired(&self) -> bool {
        self.group.waiters.has_fired(&self.key)
    }

    /// False if the chain has been woken already.
    pub(super) fn set_waker(&self, waker: &Waker) -> bool {
        self.group.waiters.set_waker(&self.key, waker)
    }

    /// A timer on the runtime of the shared one, wherever the chain is polled by now.
    pub(super) fn own_sleep(&self, deadline: Instant) -> Sleep {
        let _context = self.group.runtime.enter();
        sleep_until(deadline)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.group.waiters.remove(&self.key);
    }
}

impl SharedTimer {
    #[cold]
    fn new(runtime: Handle, deadline: Instant) -> Self {
        let group = Arc::new(Group { waiters: Waiters::default(), runtime });
        let mut timer = Self { sleep: Box::pin(sleep_until(deadline)), group };
        timer.arm(deadline);
        timer
    }

    fn register(&mut self, deadline: Instant, waker: &Waker) -> Option<Registration> {
        // In this order, a firing either finds the waker or is seen here.
        let key = self.group.waiters.insert(waker)?;
        let registration = Registration { group: self.group.clone(), key };
        if self.sleep.is_elapsed() || deadline < self.sleep.deadline() {
            self.arm(deadline);
        }
        Some(registration)
    }

    #[cold]
    fn arm(&mut self, deadline: Instant) {
        self.sleep.as_mut().reset(deadline);
        let waker = Waker::from(self.group.clone());
        let sleep = pin!(coop::unconstrained(self.sleep.as_mut()));
        if sleep.poll(&mut Context::from_waker(&waker)).is_ready() {
            waker.wake();
        }
    }
}

/// A thread can end while chains that have moved on still wait for its timer.
impl Drop for SharedTimer {
    fn drop(&mut self) {
        self.group.waiters.wake_all();
    }
}

/// A thread can serve several runtimes, and one must not wait for another's timer. Before tokio 1.49
/// they have no ids, so the trait's method is called, no two are the same, and nothing is shared.
fn is_same(one: &Handle, other: &Handle) -> bool {
    #[allow(dead_code, reason = "a newer tokio's own method comes first")]
    trait WithoutId {
        fn id(&self) -> f32 {
            f32::NAN
        }
    }
    impl WithoutId for Handle {}

    one.id() == other.id()
}
