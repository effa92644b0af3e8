use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use tokio::time::{Instant, Sleep};

use super::queue::{Standing, Time};
use super::rules::Rules;
use super::semaphore::Joined;
use super::{Bulkhead, BulkheadPermit, Refusal};
use crate::guard::Claim;
use crate::guard::alarm::{Alarm, next_tick};

/// The wait for a bulkhead's permit.
#[must_use = "it joins the queue when it is first polled"]
pub struct Admit(State);

enum State {
    Ready(BulkheadPermit),
    Refused(Refusal),
    Arriving(Bulkhead, Option<Instant>),
    Waiting(Box<Waiter>),
    TooLate(Bulkhead, Pin<Box<Sleep>>),
    Done,
}

struct Waiter {
    bulkhead: Bulkhead,
    /// Those under which it joined.
    rules: Arc<Rules>,
    /// `None` once it has its answer.
    ticket: Option<u64>,
    asked: Instant,
    gives_up_at: Option<Instant>,
    alarm: Alarm,
}

impl Admit {
    #[inline]
    pub(crate) fn new(bulkhead: &Bulkhead, claim: &Claim) -> Self {
        match bulkhead.take(claim.deadline) {
            Some(permit) => Self(State::Ready(permit)),
            None if claim.may_wait => Self::waiting(bulkhead, claim.deadline),
            None => Self(State::Refused(bulkhead.no_permit())),
        }
    }

    pub(super) fn waiting(bulkhead: &Bulkhead, deadline: Option<Instant>) -> Self {
        Self(State::Arriving(bulkhead.clone(), deadline))
    }

    fn poll_queue(
        &mut self,
        state: State,
        cx: &mut Context<'_>,
    ) -> Poll<Result<BulkheadPermit, Refusal>> {
        let mut waiter = match state {
            State::Waiting(waiter) => waiter,
            State::Refused(refusal) => return Poll::Ready(Err(refusal)),
            State::TooLate(bulkhead, mut tick) => {
                if tick.as_mut().poll(cx).is_ready() {
                    return Poll::Ready(Err(bulkhead.shared.rules.get().too_little_time.clone()));
                }
                self.0 = State::TooLate(bulkhead, tick);
                return Poll::Pending;
            }
            State::Arriving(bulkhead, deadline) => {
                let (shared, rules) = (&bulkhead.shared, bulkhead.shared.rules.get());
                let longest_wait = rules.settings.longest_wait();
                if longest_wait.is_zero() {
                    return Poll::Ready(bulkhead.try_acquire());
                }
                let asked = Instant::now();
                let time = deadline.map(|deadline| Time { asked, deadline });
                let ticket = match shared.semaphore.join(cx.waker(), time, &rules.settings) {
                    Joined::Admitted => return Poll::Ready(Ok(bulkhead.permit_after_wait(asked))),
                    Joined::Full => return Poll::Ready(Err(rules.queue_full.clone())),
                    Joined::TooLate => {
                        return self
                            .poll_queue(State::TooLate(bulkhead, Box::pin(next_tick())), cx);
                    }
                    Joined::Waiting { ticket } => Some(ticket),
                };
                let gives_up_at = asked.checked_add(longest_wait);
                Box::new(Waiter {
                    bulkhead,
                    rules,
                    ticket,
                    asked,
                    gives_up_at,
                    alarm: Alarm::default(),
                })
            }
            State::Ready(_) | State::Done => {
                panic!("a bulkhead's wait was polled after it finished")
            }
        };
        let poll = waiter.poll(cx);
        if poll.is_pending() {
            self.0 = State::Waiting(waiter);
        }
        poll
    }
}

impl Future for Admit {
    type Output = Result<BulkheadPermit, Refusal>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match mem::replace(&mut self.0, State::Done) {
            State::Ready(permit) => Poll::Ready(Ok(permit)),
            state => self.poll_queue(state, cx),
        }
    }
}

impl Waiter {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<BulkheadPermit, Refusal>> {
        let shared = &self.bulkhead.shared;
        let ticket = self.ticket.expect("a waiter is dropped once it has its answer");
        let answer = match shared.semaphore.poll(ticket, cx.waker()) {
            Standing::Served => Ok(self.bulkhead.permit_after_wait(self.asked)),
            Standing::Refused => Err(self.rules.too_little_time.clone()),
            Standing::Waiting { .. } => {
                ready!(self.alarm.poll_until(self.gives_up_at, cx));
                return Poll::Ready(Err(self.rules.waited_too_long.clone()));
            }
        };
        self.ticket = None;
        Poll::Ready(answer)
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.bulkhead.shared.semaphore.leave(ticket);
        }
    }
}

impl fmt::Debug for Admit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admit").finish_non_exhaustive()
    }
}
