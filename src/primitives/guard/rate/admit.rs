use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, mem};

use tokio::time::{Instant, Sleep};

use super::queue::Ticket;
use super::shared::{Shared, wait};
use crate::base::Refusal;
use crate::guard::alarm::{Alarm, next_tick};

/// What an attempt holds of a rate limiter.
#[derive(Debug, Default)]
pub struct Slot {
    /// `None` unless it had to wait. Only a queue needs to know how long attempts take.
    pub(super) started: Option<Instant>,
}

/// The wait for a rate limiter's slot.
#[must_use = "dropping it leaves the queue"]
pub struct Admit(State);

enum State {
    Ready(Result<(), Refusal>),
    Waiting(Box<Waiter>),
    HeldBack(Refusal, Pin<Box<Sleep>>),
    Done,
}

/// Why a caller is not let into the queue, and when it is told.
pub(crate) enum Refused {
    Now(Refusal),
    NextTick(Refusal),
}

pub(crate) struct Waiter {
    shared: Arc<Shared>,
    ticket: Ticket,
    joined: u64,
    alarm: Alarm,
}

impl Slot {
    pub(crate) fn after_wait() -> Self {
        Self { started: Some(Instant::now()) }
    }
}

impl Admit {
    #[inline]
    pub(super) fn new(shared: &Arc<Shared>, deadline: Option<Instant>) -> Self {
        let now = shared.clock.read();
        Self(match shared.slots.take(now) {
            Ok(()) => State::Ready(Ok(())),
            Err(slot) => Self::join(shared, now, slot, deadline),
        })
    }

    #[cold]
    fn join(shared: &Arc<Shared>, now: u64, slot: u64, deadline: Option<Instant>) -> State {
        // This check spares the lock. The one in `join` sees who has come in between.
        let checked = shared.check_max_wait(wait(now, slot), shared.settings.max_wait);
        match checked.map_err(Refused::Now).and_then(|()| Waiter::join(shared, now, deadline)) {
            Ok(waiter) => State::Waiting(Box::new(waiter)),
            Err(Refused::Now(refusal)) => State::Ready(Err(refusal)),
            Err(Refused::NextTick(refusal)) => State::HeldBack(refusal, Box::pin(next_tick())),
        }
    }
}

impl Future for Admit {
    type Output = Result<Slot, Refusal>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match &mut self.0 {
            State::Waiting(waiter) => _ = ready!(waiter.poll(cx, || Some(()))),
            State::HeldBack(_, tick) => ready!(tick.as_mut().poll(cx)),
            State::Ready(_) | State::Done => {}
        }
        Poll::Ready(match mem::replace(&mut self.0, State::Done) {
            State::Ready(result) => result.map(|()| Slot::default()),
            State::Waiting(_) => Ok(Slot::after_wait()),
            State::HeldBack(refusal, _) => Err(refusal),
            State::Done => panic!("a rate limiter's wait was polled after it finished"),
        })
    }
}

impl Waiter {
    pub(super) fn join(
        shared: &Arc<Shared>,
        now: u64,
        deadline: Option<Instant>,
    ) -> Result<Self, Refused> {
        let ticket = shared.slots.with_queue(now, |queue| {
            let slot = queue.next_slot();
            let wait = wait(now, slot);
            shared.check_max_wait(wait, shared.settings.max_wait).map_err(Refused::Now)?;
            match shared.check_deadline(wait, deadline, queue.len() == 0) {
                Ok(()) => Ok(queue.join()),
                Err(refusal) if shared.is_refused_often(slot) => Err(Refused::NextTick(refusal)),
                Err(refusal) => Err(Refused::Now(refusal)),
            }
        })?;
        Ok(Self { shared: Arc::clone(shared), ticket, joined: now, alarm: Alarm::default() })
    }

    /// Waits for the slot, and calls `start` under the limiter's lock. If that gives nothing, the
    /// start is put off: poll again when the caller is ready, and it goes before all who came later.
    pub(crate) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut start: impl FnMut() -> Option<T>,
    ) -> Poll<Option<T>> {
        let Self { shared, ticket, alarm, .. } = self;
        loop {
            let now = shared.clock.read();
            match shared.slots.with_queue(now, |it| it.poll(ticket, now, cx.waker(), &mut start)) {
                Ok(started) => return Poll::Ready(started),
                Err(due) => ready!(alarm.poll_until(shared.clock.instant_of(due), cx)),
            }
        }
    }

    /// Refuses a start that was put off and would now come over `extra` after the `max_wait`.
    pub(crate) fn check_again(&self, extra: Duration) -> Result<(), Refusal> {
        let Self { shared, ticket, joined, .. } = self;
        let now = shared.clock.read();
        let slot = shared.slots.with_queue(now, |queue| queue.slot_of(*ticket));
        let rest = |most: Duration| most.saturating_add(extra).saturating_sub(wait(*joined, now));
        shared.check_max_wait(wait(now, slot), shared.settings.max_wait.map(rest))
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if !self.ticket.has_started() {
            self.shared.slots.with_queue(self.joined, |queue| queue.leave(self.ticket));
        }
    }
}

impl fmt::Debug for Admit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admit").finish_non_exhaustive()
    }
}
