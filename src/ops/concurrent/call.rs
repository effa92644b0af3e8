//! One item's call, and what the two ways to run calls have in common.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use tokio::time::{Instant, Sleep, sleep_until};

use super::surroundings::Surroundings;
use crate::base::Mutex;

pub struct Call<F> {
    /// The place of its item in the input, from 0.
    pub(super) number: u64,
    pub(super) future: F,
    /// When a total ends the stream. It is the same for all calls until they are cleared.
    pub(super) total: Option<Instant>,
}

/// How a call has ended.
pub enum Ended<U> {
    Returned {
        number: u64,
        lane: usize,
        output: U,
    },
    /// The lock only keeps a chain `Sync`.
    Panicked(Box<Mutex<Box<dyn Any + Send>>>),
    /// What was running it is gone: its runtime, or its scope.
    Abandoned,
}

/// A way to run calls, whether or not the stream is polled. Each method that takes `ended` adds
/// calls to it in the order in which they ended.
pub trait Runner {
    type Future;
    type Output;

    /// The call takes along the current [`Surroundings`].
    fn start(&mut self, call: Call<Self::Future>, ended: &mut VecDeque<Ended<Self::Output>>);

    /// Call with `ended` empty. If it stays so, `consumer` is woken by the next call to end.
    fn collect(&mut self, ended: &mut VecDeque<Ended<Self::Output>>, consumer: &Waker);

    /// Drops the running calls, and frees everything.
    fn clear(&mut self, ended: &mut VecDeque<Ended<Self::Output>>);

    /// How many calls have run at once, at most, since the last `clear`.
    fn lanes(&self) -> usize;

    /// The source has ended.
    fn wind_down(&mut self) {}

    /// Ready once nothing is left of the calls, which have all been collected.
    fn poll_gone(&mut self, _: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }
}

/// The place of one call after another, so that a call allocates nothing.
pub(super) struct Lane<F> {
    index: usize,
    number: u64,
    future: Pin<Box<Option<F>>>,
    surroundings: Option<Surroundings>,
    /// The chain's own timer cannot end a call while the consumer is busy.
    total: Option<Pin<Box<Sleep>>>,
}

impl<F> Lane<F> {
    pub(super) fn new(index: usize) -> Self {
        Self { index, number: 0, future: Box::pin(None), surroundings: None, total: None }
    }

    #[inline]
    pub(super) fn put(&mut self, call: Call<F>) {
        self.number = call.number;
        self.future.set(Some(call.future));
        if Surroundings::may_exist() {
            self.surroundings = Some(Surroundings::current());
        }
        if let (None, Some(total)) = (&self.total, call.total) {
            self.total = Some(Box::pin(sleep_until(total)));
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.future.is_some()
    }

    pub(super) fn drop_call(&mut self) {
        let surroundings = self.surroundings.take();
        let _entered = surroundings.as_ref().map(Surroundings::enter);
        self.future.set(None);
    }

    /// A call that the total cuts never ends here: the stream ends at its next poll.
    #[inline]
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Option<Ended<F::Output>>
    where
        F: Future,
    {
        let poll = || {
            let _entered = self.surroundings.as_ref().map(Surroundings::enter);
            if let Poll::Ready(output) = self.future.as_mut().as_pin_mut()?.poll(cx) {
                self.future.set(None);
                return Some(Ended::Returned { number: self.number, lane: self.index, output });
            }
            if self.total.as_mut()?.as_mut().poll(cx).is_ready() {
                self.future.set(None);
            }
            None
        };
        let ended = catch_unwind(AssertUnwindSafe(poll)).unwrap_or_else(|panic| {
            self.drop_call();
            Some(Ended::Panicked(Box::new(Mutex::new(panic))))
        });
        // A span ends with its last call, not with the lane.
        if self.surroundings.is_some() && !self.is_busy() {
            self.surroundings = None;
        }
        ended
    }
}

#[inline]
pub(super) fn is_registered(place: &Option<Waker>, waker: &Waker) -> bool {
    place.as_ref().is_some_and(|known| known.will_wake(waker))
}

#[inline]
pub(super) fn register(place: &mut Option<Waker>, waker: &Waker) {
    if !is_registered(place, waker) {
        *place = Some(waker.clone());
    }
}
