//! State that is lent to one attempt at a time.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::{fmt, mem};

use super::body::FromClosure;
use super::defer::Factory;
use crate::base::Tick;
use crate::base::lock;
use crate::engine::{One, PollState};

/// The state that [`defer_mut`](crate::defer_mut) lends to an attempt.
///
/// It dereferences to the state, and gives it back when it is dropped.
///
/// ```
/// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use persevere::Lent;
///
/// // Each attempt sends one more chunk, and the next goes on from there.
/// async fn upload(mut chunks: Lent<Vec<&str>>) -> Result<(), &'static str> {
///     chunks.pop();
///     if chunks.is_empty() { Ok(()) } else { Err("connection reset") }
/// }
///
/// let call = defer_mut(vec!["a", "b", "c"], upload).retry_when(|_| true, fixed(secs(1)));
/// assert_eq!(call.with_summary().await.unwrap().1.attempts(), 3);
/// # }
/// ```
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
}

impl<S, F: FnMut(Lent<S>) -> R, R, B: FromClosure<R, One>> Factory<B, One> for Lend<S, F> {
    const MAY_WAIT: bool = true;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match &mut *lock(&self.loan) {
            Loan::Available(_) => Poll::Ready(()),
            Loan::Out { next_attempt } => {
                *next_attempt = Some(cx.waker().clone());
                Poll::Pending
            }
        }
    }

    fn make(&mut self, _: &mut PollState, _: Tick) -> Option<B> {
        let Loan::Available(state) = replace(&self.loan, Loan::Out { next_attempt: None }) else {
            unreachable!("`poll_ready` found the state available, and only this takes it")
        };
        B::from_closure(|| (self.make)(Lent { state: Some(state), loan: Arc::clone(&self.loan) }))
    }
}
