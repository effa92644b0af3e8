use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem, slice};

use tokio::time::Sleep;

use super::RateLimiter;
use super::shared::wait;
use super::slot::Slot;
use super::waiter::{Refused, Waiter};
use crate::base::Refusal;
use crate::guard::Claim;
use crate::guard::alarm::next_tick;

/// The wait for the slots of one or more rate limiters.
#[must_use = "dropping it leaves the queue"]
pub struct Admit(State);

enum State {
    Ready(Result<Slot, Refusal>),
    Waiting(Box<Waiter>),
    HeldBack(Refusal, Pin<Box<Sleep>>),
    Done,
}

impl Admit {
    #[inline]
    pub(super) fn to_one(limiter: &RateLimiter, claim: &Claim) -> Self {
        let (shared, now) = (&limiter.shared, limiter.shared.clock.read());
        Self(match shared.charge_for(claim.cost().amount()).map(|cost| shared.take(cost, now)) {
            Ok(Ok(receipt)) => State::Ready(Ok(Slot::new(shared, receipt, claim.cost()))),
            Ok(Err(_)) if claim.is_returning => Self::join(slice::from_ref(limiter), claim),
            // This check spares the lock. The one in `join` sees who has come in between.
            Ok(Err(slot)) => {
                match shared.rules.read(|it| it.check_wait(wait(now, slot), claim.may_wait)) {
                    Ok(()) => Self::join(slice::from_ref(limiter), claim),
                    Err(refusal) => State::Ready(Err(refusal)),
                }
            }
            Err(refusal) => State::Ready(Err(refusal)),
        })
    }

    pub(crate) fn to_all(limiters: &[RateLimiter], claim: &Claim) -> Self {
        if let [only] = limiters {
            return Self::to_one(only, claim);
        }
        Self(match Slot::take_with(limiters, claim.cost(), || Some(())) {
            Some((slot, ())) => State::Ready(Ok(slot)),
            None => Self::join(limiters, claim),
        })
    }

    #[cold]
    fn join(limiters: &[RateLimiter], claim: &Claim) -> State {
        match Waiter::join(limiters, claim) {
            Ok(waiter) => State::Waiting(Box::new(waiter)),
            Err(Refused::Now(refusal)) => State::Ready(Err(refusal)),
            Err(Refused::NextTick(refusal)) => State::HeldBack(refusal, Box::pin(next_tick())),
        }
    }

    #[inline(never)]
    fn poll_wait(&mut self, cx: &mut Context<'_>) -> Poll<Result<Slot, Refusal>> {
        let answer = match &mut self.0 {
            State::Waiting(waiter) => ready!(waiter.poll_slot(cx)),
            State::HeldBack(refusal, tick) => {
                ready!(tick.as_mut().poll(cx));
                Err(refusal.clone())
            }
            _ => panic!("a rate limiter's wait was polled after it finished"),
        };
        self.0 = State::Done;
        Poll::Ready(answer)
    }
}

impl Future for Admit {
    type Output = Result<Slot, Refusal>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match mem::replace(&mut self.0, State::Done) {
            State::Ready(answer) => Poll::Ready(answer),
            state => {
                self.0 = state;
                self.poll_wait(cx)
            }
        }
    }
}

impl fmt::Debug for Admit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admit").finish_non_exhaustive()
    }
}
