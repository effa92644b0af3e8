use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use tokio::time::Instant;

use super::{RateLimiter, Refusal};
use crate::guard::alarm::Alarm;

/// The wait for a rate limiter's slot.
#[must_use = "dropping it leaves the queue"]
pub struct Admit(State);

enum State {
    Ready(Result<(), Refusal>),
    Waiting(Box<Waiter>),
    Done,
}

struct Waiter {
    limiter: RateLimiter,
    /// `None` once it has taken its slot.
    ticket: Option<u64>,
    alarm: Alarm,
}

impl Admit {
    #[inline]
    pub(super) fn new(limiter: &RateLimiter, deadline: Option<Instant>) -> Self {
        let now = limiter.shared.clock.read();
        Self(match limiter.shared.slots.take(now) {
            Ok(()) => State::Ready(Ok(())),
            Err(slot) => Self::join(limiter, now, slot, deadline),
        })
    }

    #[cold]
    fn join(limiter: &RateLimiter, now: u64, slot: u64, deadline: Option<Instant>) -> State {
        // The first check spares the lock, and the second sees who has come in between.
        let joined = limiter.check_wait(now, slot, deadline).and_then(|()| {
            limiter.shared.slots.with_queue(|queue| match queue.take(now) {
                Ok(()) => Ok(None),
                Err(slot) => limiter.check_wait(now, slot, deadline).map(|()| Some(queue.join())),
            })
        });
        let Ok(ticket @ Some(_)) = joined else { return State::Ready(joined.map(drop)) };
        let (limiter, alarm) = (limiter.clone(), Alarm::default());
        State::Waiting(Box::new(Waiter { limiter, ticket, alarm }))
    }
}

impl Future for Admit {
    type Output = Result<(), Refusal>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let State::Waiting(waiter) = &mut self.0 {
            ready!(waiter.poll(cx));
        }
        Poll::Ready(match mem::replace(&mut self.0, State::Done) {
            State::Ready(result) => result,
            State::Waiting(_) => Ok(()),
            State::Done => panic!("a rate limiter's wait was polled after it finished"),
        })
    }
}

impl Waiter {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let shared = &self.limiter.shared;
        while let Some(ticket) = self.ticket {
            let now = shared.clock.read();
            let due = shared.slots.with_queue(|queue| queue.poll(ticket, now, cx.waker()));
            match due {
                Some(due) => ready!(self.alarm.poll_until(shared.clock.instant_of(due), cx)),
                None => self.ticket = None,
            }
        }
        Poll::Ready(())
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.limiter.shared.slots.with_queue(|queue| queue.leave(ticket));
        }
    }
}

impl fmt::Debug for Admit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admit").finish_non_exhaustive()
    }
}
