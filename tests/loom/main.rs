//! Every interleaving of the guards' races, explored by loom.
//!
//! This binary compiles the guards' real source files beside a `sync` module made of loom's types.
//! So the models need no special flag, and run with every other test.
#![allow(dead_code, unused_imports, reason = "the models use only a part of the library's source")]

#[path = "../../src/breaker/mod.rs"]
mod breaker;
#[path = "../../src/budget.rs"]
mod budget;
#[path = "../../src/error/rejection.rs"]
mod error;
#[path = "../../src/text.rs"]
mod text;
#[path = "../../src/time.rs"]
mod time;
#[path = "../../src/window.rs"]
mod window;

mod models;

mod sync {
    pub(crate) use loom::sync::Mutex;
    pub(crate) use loom::sync::atomic::AtomicU64;
    pub(crate) use loom::thread_local;

    std::thread_local! {
        pub(crate) static LOCKS_TAKEN: std::cell::Cell<u32> = const { std::cell::Cell::new(0) };
    }

    pub(crate) fn lock<T>(mutex: &Mutex<T>) -> loom::sync::MutexGuard<'_, T> {
        LOCKS_TAKEN.set(LOCKS_TAKEN.get() + 1);
        mutex.lock().unwrap()
    }
}
