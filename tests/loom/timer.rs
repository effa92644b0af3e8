//! The waiters of a shared timer, while it fires on another thread.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use loom::thread;

use crate::waiters::{Key, Waiters};

#[derive(Default)]
struct Task(AtomicU32);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

fn task() -> (impl Fn() -> u32, Waker) {
    let task = Arc::new(Task::default());
    let waker = task.clone().into();
    (move || task.0.load(Relaxed), waker)
}

fn fire(waiters: &Arc<Waiters>) -> thread::JoinHandle<()> {
    let waiters = waiters.clone();
    thread::spawn(move || waiters.wake_all())
}

#[test]
fn a_chain_that_joins_is_woken_or_sees_that_the_timer_must_be_armed_again() {
    loom::model(|| {
        let (waiters, (wakes, waker)) = (Arc::new(Waiters::default()), task());
        let driver = fire(&waiters);
        let key = waiters.insert(&waker).unwrap();
        driver.join().unwrap();
        assert!(wakes() == 1 || key.firings == 1);
    });
}

#[test]
fn a_new_waker_is_woken_or_its_chain_is_told_that_it_came_too_late() {
    loom::model(|| {
        let (waiters, (old_wakes, old), (new_wakes, new)) =
            (Arc::new(Waiters::default()), task(), task());
        let key = waiters.insert(&old).unwrap();
        let driver = fire(&waiters);
        let is_set = waiters.set_waker(&key, &new);
        driver.join().unwrap();
        assert_eq!((old_wakes(), new_wakes()), (u32::from(!is_set), u32::from(is_set)));
        assert!(waiters.has_fired(&key));
    });
}

#[test]
fn a_chain_that_leaves_never_takes_the_slot_of_one_that_joins() {
    loom::model(|| {
        let waiters = Arc::new(Waiters::default());
        let [(_, leaving), (stayer_wakes, stayer), (joiner_wakes, joiner)] =
            [task(), task(), task()];
        let key = waiters.insert(&leaving).unwrap();
        waiters.insert(&stayer).unwrap();
        let (driver, moved) = (fire(&waiters), waiters.clone());
        let leaver = thread::spawn(move || moved.remove(&key));
        let key = waiters.insert(&joiner).unwrap();
        driver.join().unwrap();
        leaver.join().unwrap();

        assert_eq!(stayer_wakes(), 1);
        assert_eq!(waiters.set_waker(&key, &joiner), joiner_wakes() == 0);
        waiters.wake_all();
        assert_eq!((stayer_wakes(), joiner_wakes()), (1, 1));
    });
}

/// A task that holds the last reference to a chain, as at a runtime's shutdown.
struct Owner(Arc<Waiters>, Mutex<Option<Key>>);

impl Wake for Owner {
    fn wake(self: Arc<Self>) {}
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.remove(&self.1.lock().unwrap().take().unwrap());
    }
}

#[test]
fn a_waker_may_drop_a_chain_that_waits_for_the_same_timer() {
    let ways: [fn(&Waiters, &Key); 3] = [
        |waiters, _| waiters.wake_all(),
        |waiters, key| waiters.remove(key),
        |waiters, key| assert!(waiters.set_waker(key, Waker::noop())),
    ];
    for release in ways {
        loom::model(move || {
            let (waiters, (wakes, waker)) = (Arc::new(Waiters::default()), task());
            let owner = Arc::new(Owner(waiters.clone(), Mutex::default()));
            let key = waiters.insert(&owner.clone().into()).unwrap();
            *owner.1.lock().unwrap() = waiters.insert(&waker);
            drop(owner);

            release(&waiters, &key);
            waiters.wake_all();
            assert_eq!(wakes(), 0);
        });
    }
}
