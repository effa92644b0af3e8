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

pub(crate) fn lock<M: Lock>(mutex: M) -> M::Guard {
    mutex.take()
}

/// Code that no model explores keeps the standard mutex, which can also be a `static`.
pub(crate) trait Lock {
    type Guard;

    fn take(self) -> Self::Guard;
}

impl<'a, T> Lock for &'a Mutex<T> {
    type Guard = loom::sync::MutexGuard<'a, T>;

    fn take(self) -> Self::Guard {
        LOCKS_TAKEN.set(LOCKS_TAKEN.get() + 1);
        self.lock().unwrap()
    }
}

impl<'a, T> Lock for &'a std::sync::Mutex<T> {
    type Guard = std::sync::MutexGuard<'a, T>;

    fn take(self) -> Self::Guard {
        self.lock().unwrap()
    }
}

impl<'a, T> Lock for &'a std::sync::Arc<std::sync::Mutex<T>> {
    type Guard = std::sync::MutexGuard<'a, T>;

    fn take(self) -> Self::Guard {
        self.as_ref().take()
    }
}
