//! A rate limiter and a bulkhead as one guard.
//!
//! Neither order of the two is right. With the bulkhead first, callers hold its permits while they
//! wait for slots, and it refuses others although nothing runs. With the limiter first, those who
//! then wait for permits can start together. So a caller takes its slot first, and if it then has
//! to wait for a permit, the limiter spaces its start once more.

use std::future::{Ready, poll_fn, ready};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::time::Instant;

use super::alarm::next_tick;
use super::bulkhead::{Bulkhead, BulkheadPermit};
use super::rate::{RateLimiter, Refused, Slot, Waiter};
use crate::base::Refusal;

type Answer = Result<(Slot, BulkheadPermit), Refusal>;

/// The wait for a slot and a permit.
pub(crate) enum AdmitToBoth {
    Ready(Ready<Answer>),
    Waiting(Pin<Box<dyn Future<Output = Answer> + Send + Sync>>),
}

impl AdmitToBoth {
    pub(crate) fn new(
        limiter: &RateLimiter,
        bulkhead: &Bulkhead,
        deadline: Option<Instant>,
    ) -> Self {
        if let Some(permit) = limiter.take_with(|| bulkhead.take(deadline)) {
            return Self::Ready(ready(Ok((Slot::default(), permit))));
        }
        match limiter.join(deadline) {
            Ok(waiter) => Self::Waiting(Box::pin(wait(waiter, bulkhead.clone(), deadline))),
            Err(Refused::Now(refusal)) => Self::Ready(ready(Err(refusal))),
            Err(Refused::NextTick(refusal)) => Self::Waiting(Box::pin(async {
                next_tick().await;
                Err(refusal)
            })),
        }
    }
}

async fn wait(mut waiter: Waiter, bulkhead: Bulkhead, deadline: Option<Instant>) -> Answer {
    let asked = Instant::now();
    let permit = match poll_fn(|cx| waiter.poll(cx, || bulkhead.take(deadline))).await {
        Some(permit) => permit,
        None => {
            let permit = bulkhead.queue(deadline).await?;
            waiter.check_again(bulkhead.settings().longest_wait())?;
            poll_fn(|cx| waiter.poll(cx, || Some(()))).await;
            permit
        }
    };
    Ok((Slot::after_wait(), permit.after_wait(asked)))
}

impl Future for AdmitToBoth {
    type Output = Answer;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Answer> {
        match self.get_mut() {
            Self::Ready(answer) => Pin::new(answer).poll(cx),
            Self::Waiting(wait) => wait.as_mut().poll(cx),
        }
    }
}
