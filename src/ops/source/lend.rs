//! State that is lent to one attempt at a time.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::{fmt, mem};

use super::body::FromClosure;
use super::defer::{Defer, Factory};
use crate::base::Tick;
use crate::base::lock;
use crate::engine::{One, PollState, Stack};

/// The state that [`defer_mut`](crate::defer_mut) lends to an attempt.
///
/// It dereferences to the state, and gives it back when it is dropped.
pub struct Lent<S> {
    /// `None` only while it is being given back.
    state: Option<S>,
    loan: Arc<Mutex<Loan<S>>>,
}

enum Loan<S> {
    Available(S),
    Out { next_attempt: Option<Waker> },
}

fn replace<S>(loan: &Mutex<Loan<S>>, next: Loan<S>) -> Loan<S> {
    mem::replace(&mut lock(loan), next)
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
        let before = self.state.take().map(|state| replace(&self.loan, Loan::Available(state)));
        if let Some(Loan::Out { next_attempt: Some(waker) }) = before {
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
    loan: Arc<Mutex<Loan<S>>>,
    make: F,
}

impl<S, F> Lend<S, F> {
    pub(crate) fn new(state: S, make: F) -> Self {
        Self { loan: Arc::new(Mutex::new(Loan::Available(state))), make }
    }

    pub(crate) fn poll_returned(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match &mut *lock(&self.loan) {
            Loan::Available(_) => Poll::Ready(()),
            Loan::Out { next_attempt } => {
                *next_attempt = Some(cx.waker().clone());
                Poll::Pending
            }
        }
    }

    /// The closure, and the state to call it with.
    pub(crate) fn take(&mut self) -> (&mut F, Lent<S>) {
        let Loan::Available(state) = replace(&self.loan, Loan::Out { next_attempt: None }) else {
            unreachable!(
                "`poll_returned` found the state available, and a chain lends it to one at a time"
            )
        };
        (&mut self.make, Lent { state: Some(state), loan: Arc::clone(&self.loan) })
    }
}

impl<S, F: FnMut(Lent<S>) -> R, R, B: FromClosure<R, One>> Factory<B, One> for Lend<S, F> {
    const MAY_WAIT: bool = true;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_returned(cx)
    }

    fn make(&mut self, state: &mut PollState, deadline: Tick) -> Option<B> {
        let (make, lent) = self.take();
        B::from_closure(|| make(lent), state, deadline)
    }
}

/// A chain that began with `defer_mut`.
#[diagnostic::on_unimplemented(
    message = "this chain has no state to lend",
    note = "begin with `defer_mut(state, ..)`, or use `before_retry`"
)]
pub trait Lends {
    type State;

    /// Lends the same state to another closure too.
    fn lend_to<H>(&mut self, hook: H) -> Lend<Self::State, H>;
}

#[diagnostic::do_not_recommend]
impl<S, F, B> Lends for Defer<Lend<S, F>, B, One> {
    type State = S;

    fn lend_to<H>(&mut self, hook: H) -> Lend<S, H> {
        Lend { loan: Arc::clone(&self.factory.get().loan), make: hook }
    }
}

#[diagnostic::do_not_recommend]
impl<O: Lends, L> Lends for Stack<O, L> {
    type State = O::State;

    fn lend_to<H>(&mut self, hook: H) -> Lend<O::State, H> {
        self.inner.lend_to(hook)
    }
}
