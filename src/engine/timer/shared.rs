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
use crate::base::{Mutex, Origin, Tick, lock};

/// Short limits must not wake long ones, so each class of limits has a timer: from 1 ms, from 4 ms, and
/// so on. The last has all from 16 s up.
const CLASSES: usize = 8;

thread_local! {
    static TIMERS: RefCell<[Option<Local>; CLASSES]> =
        const { RefCell::new([const { None }; CLASSES]) };
}

/// Its waiters keep it alive, since they can outlive the thread.
struct SharedTimer {
    /// Only the timer's own thread locks it, and only to arm it.
    sleep: Mutex<Pin<Box<Sleep>>>,
    /// The sleep's waker.
    waiters: Arc<Waiters>,
    runtime: Handle,
}

/// A timer as its own thread knows it.
struct Local {
    timer: Arc<SharedTimer>,
    /// The deadline that it was armed for, and how often it had fired by then.
    armed: Option<(Instant, u64)>,
}

/// A chain's place among the waiters of a shared timer.
pub(in crate::engine) struct Registration {
    timer: Arc<SharedTimer>,
    key: Key,
}

impl Wake for Waiters {
    fn wake(self: Arc<Self>) {
        self.wake_all();
    }
}

/// Only tasks share. A thread that only calls `block_on` would keep the runtime's handle after its shutdown.
#[inline]
pub(super) fn is_in_task() -> bool {
    task::try_id().is_some()
}

impl Registration {
    /// Has `waker` woken by `at`. `None` if the chain needs a timer of its own.
    #[inline]
    pub(super) fn new(origin: Origin, at: Tick, waker: &Waker) -> Option<Self> {
        let runtime = Handle::try_current().ok()?;
        if runtime.runtime_flavor() != RuntimeFlavor::MultiThread {
            return None;
        }
        let (deadline, limit) = (origin.plus(at), at.since(Tick::ORIGIN));
        let class = (limit.timer_ticks().max(1).ilog2() as usize / 2).min(CLASSES - 1);
        let register = |timers: &RefCell<[Option<Local>; CLASSES]>| {
            // It is borrowed if arming wakes a task, and that is polled there and then.
            let timers = &mut *timers.try_borrow_mut().ok()?;
            match &mut timers[class] {
                Some(local) if local.serves(&runtime) => local.register(deadline, waker),
                _ => Local::install(timers, class, runtime, deadline).register(deadline, waker),
            }
        };
        TIMERS.try_with(register).ok()?
    }

    #[inline]
    pub(super) fn has_fired(&self) -> bool {
        self.timer.waiters.has_fired(&self.key)
    }

    /// False if the chain has been woken already.
    pub(super) fn set_waker(&self, waker: &Waker) -> bool {
        self.timer.waiters.set_waker(&self.key, waker)
    }

    /// A timer on the runtime of the shared one, wherever the chain is polled by now.
    pub(super) fn own_sleep(&self, deadline: Instant) -> Sleep {
        let _context = self.timer.runtime.enter();
        sleep_until(deadline)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.timer.waiters.remove(&self.key);
    }
}

impl Local {
    /// A thread can serve several runtimes, and one must not wait for another's timer.
    fn serves(&self, runtime: &Handle) -> bool {
        self.timer.runtime.id() == runtime.id()
    }

    /// Lets go of any other runtime's timers, which keep its handle alive.
    #[cold]
    fn install(
        timers: &mut [Option<Self>],
        class: usize,
        runtime: Handle,
        deadline: Instant,
    ) -> &mut Self {
        for timer in &mut *timers {
            timer.take_if(|it| !it.serves(&runtime));
        }
        let sleep = Mutex::new(Box::pin(sleep_until(deadline)));
        let timer = Arc::new(SharedTimer { sleep, waiters: Arc::default(), runtime });
        timers[class].insert(Self { timer, armed: None })
    }

    fn register(&mut self, deadline: Instant, waker: &Waker) -> Option<Registration> {
        let key = self.timer.waiters.insert(waker)?;
        let firings = key.firings;
        let registration = Registration { timer: self.timer.clone(), key };
        // A firing that is not counted yet will find the waker.
        if self.armed.is_none_or(|(at, then)| deadline < at || then != firings) {
            self.timer.arm(deadline);
            self.armed = Some((deadline, firings));
        }
        Some(registration)
    }
}

impl SharedTimer {
    #[cold]
    fn arm(&self, deadline: Instant) {
        let (mut sleep, waker) = (lock(&self.sleep), Waker::from(self.waiters.clone()));
        sleep.as_mut().reset(deadline);
        let sleep = pin!(coop::unconstrained(sleep.as_mut()));
        if sleep.poll(&mut Context::from_waker(&waker)).is_ready() {
            waker.wake();
        }
    }
}
