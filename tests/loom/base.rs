//! The part of the library's `base` that the guards use, with loom's types in place of `sync`.

#[path = "../../src/base/error/mod.rs"]
mod error;
#[path = "../../src/base/invalid.rs"]
mod invalid;
#[path = "../../src/base/text.rs"]
mod text;
#[path = "../../src/base/time.rs"]
mod time;
#[path = "../../src/base/window.rs"]
mod window;

pub use error::*;
pub(crate) use loom::sync::{Mutex, atomic::AtomicU64};
pub(crate) use loom::thread_local;
pub(crate) use {invalid::*, text::*, time::*, window::*};

std::thread_local! {
    pub(crate) static LOCKS_TAKEN: std::cell::Cell<u32> = const { std::cell::Cell::new(0) };
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> loom::sync::MutexGuard<'_, T> {
    LOCKS_TAKEN.set(LOCKS_TAKEN.get() + 1);
    mutex.lock().unwrap()
}
