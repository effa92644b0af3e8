//! State that is lent to one attempt at a time.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
};

use super::{Attempt, body::Begin, defer::Factory};
use crate::base::lock;

/// The state that [`defer_mut`](crate::defer_mut) lends to an attempt.
///
/// It dereferences to the state, and gives it back when it is dropped.
pub struct Lent<S> {
    /// `None` only while it is being given back.
    state: Option<S>,
    home: Arc<Home<S>>,
}

struct Home<S>(Mutex<Whereabouts<S>>);

enum Whereabouts<S> {
    Home(S),
    Lent { next_attempt: Option<Waker> },
}

impl<S> Home<S> {
    fn replace(&self, whereabouts: Whereabouts<S>) -> Whereabouts<S> {
        std::mem::replace(&mut lock(&self.0), whereabouts)
    }
}

impl<S> Deref for Lent<S> {
    type Target = S;

    fn deref(&self) -> &S {
        self.state.as_ref().expect("the state is here until the drop")
    }
}

impl<S> DerefMut for Lent<S> {
    fn deref_mut(&mut self) -> &mut S {
        self.state.as_mut().expect("the state is here until the drop")
    }
}

impl<S> Drop for Lent<S> {
    fn drop(&mut self) {
        let before = self.state.take().map(|state| self.home.replace(Whereabouts::Home(state)));
        if let Some(Whereabouts::Lent { next_attempt: Some(waker) }) = before {
            waker.wake();
        }
    }
}

impl<S: fmt::Debug> fmt::Debug for Lent<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

pub struct Lend<S, F> {
    home: Arc<Home<S>>,
    make: F,
}

impl<S, F> Lend<S, F> {
    pub(crate) fn new(state: S, make: F) -> Self {
        Self { home: Arc::new(Home(Mutex::new(Whereabouts::Home(state)))), make }
    }
}

impl<S, F: FnMut(Lent<S>) -> R, R, B: Begin<R>> Factory<B> for Lend<S, F> {
    const MAY_WAIT: bool = true;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match &mut *lock(&self.home.0) {
            Whereabouts::Home(_) => Poll::Ready(()),
            Whereabouts::Lent { next_attempt } => {
                *next_attempt = Some(cx.waker().clone());
                Poll::Pending
            }
        }
    }

    fn make(&mut self, _: impl FnOnce() -> Attempt) -> B {
        let Whereabouts::Home(state) = self.home.replace(Whereabouts::Lent { next_attempt: None })
        else {
            unreachable!("`poll_ready` found the state at home, and only this takes it")
        };
        B::begin((self.make)(Lent { state: Some(state), home: Arc::clone(&self.home) }))
    }
}
