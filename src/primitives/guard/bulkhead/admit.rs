use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use tokio::time::Instant;

use super::semaphore::Joined;
use super::{Bulkhead, BulkheadPermit, Refusal};
use crate::guard::alarm::Alarm;

/// The wait for a bulkhead's permit.
#[must_use = "it joins the queue when it is first polled"]
pub struct Admit(State);

enum State {
    Ready(BulkheadPermit),
    Arriving(Bulkhead),
    Waiting(Box<Waiter>),
    Done,
}

struct Waiter {
    bulkhead: Bulkhead,
    /// `None` once it has taken its permit.
    ticket: Option<u64>,
    gives_up_at: Option<Instant>,
    alarm: Alarm,
}

impl Admit {
    #[inline]
    pub(super) fn ready(permit: BulkheadPermit) -> Self {
        Self(State::Ready(permit))
    }

    pub(super) fn waiting(bulkhead: &Bulkhead) -> Self {
        Self(State::Arriving(bulkhead.clone()))
    }

    fn poll_queue(
        &mut self,
        state: State,
        cx: &mut Context<'_>,
    ) -> Poll<Result<BulkheadPermit, Refusal>> {
        let mut waiter = match state {
            State::Waiting(waiter) => waiter,
            State::Arriving(bulkhead) => {
                let (shared, longest_wait) = (&bulkhead.shared, bulkhead.settings().longest_wait());
                if longest_wait.is_zero() {
                    return Poll::Ready(bulkhead.try_acquire());
                }
                let ticket = match shared.semaphore.join(cx.waker(), shared.settings.max_queue) {
                    Joined::Admitted => return Poll::Ready(Ok(BulkheadPermit::new(bulkhead))),
                    Joined::Full => return Poll::Ready(Err(shared.queue_full.clone())),
                    Joined::Waiting { ticket } => Some(ticket),
                };
                let gives_up_at = Instant::now().checked_add(longest_wait);
                Box::new(Waiter { bulkhead, ticket, gives_up_at, alarm: Alarm::default() })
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
        if self.ticket.take_if(|ticket| shared.semaphore.is_served(*ticket, cx.waker())).is_some() {
            return Poll::Ready(Ok(BulkheadPermit::new(self.bulkhead.clone())));
        }
        ready!(self.alarm.poll_until(self.gives_up_at, cx));
        Poll::Ready(Err(shared.waited_too_long.clone()))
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
