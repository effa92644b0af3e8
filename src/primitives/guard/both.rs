//! Rate limiters and a bulkhead as one guard.
//!
//! Neither order of the two is right. With the bulkhead first, callers hold its permits while they
//! wait for slots, and it refuses others although nothing runs. With the limiter first, those who
//! then wait for permits can start together. So a caller takes its slot first, and if it then has
//! to wait for a permit, the limiter spaces its start once more.

use std::future::{Ready, poll_fn, ready};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::time::Instant;

use super::Claim;
use super::alarm::next_tick;
use super::bulkhead::{self, Bulkhead, BulkheadPermit};
use super::rate::{self, RateLimiter, Refused, Slot, Waiter};
use crate::base::Refusal;

type Answer = Result<(Slot, Option<BulkheadPermit>), Refusal>;

/// The wait for slots and a permit. It takes all of them or none.
pub(crate) enum AdmitToBoth {
    Rate(rate::Admit),
    Bulkhead(bulkhead::Admit),
    Ready(Ready<Answer>),
    Waiting(Pin<Box<dyn Future<Output = Answer> + Send + Sync>>),
}

impl AdmitToBoth {
    pub(crate) fn new(
        limiters: &[RateLimiter],
        bulkhead: Option<&Bulkhead>,
        claim: &Claim,
    ) -> Self {
        let Some(bulkhead) = bulkhead else {
            return Self::Rate(rate::Admit::to_all(limiters, claim));
        };
        if limiters.is_empty() {
            return Self::Bulkhead(bulkhead::Admit::new(bulkhead, claim));
        }
        let deadline = claim.deadline;
        if let Some((slot, permit)) =
            Slot::take_with(limiters, claim.cost(), || bulkhead.take(deadline))
        {
            return Self::Ready(ready(Ok((slot, Some(permit)))));
        }
        match Waiter::join(limiters, claim) {
            Ok(_) if !claim.may_wait => Self::Ready(ready(Err(bulkhead.no_permit()))),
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
    let (slot, permit) = match poll_fn(|cx| waiter.poll(cx, || bulkhead.take(deadline))).await? {
        Some(both) => both,
        None => {
            let permit = bulkhead.queue(deadline).await?;
            waiter.check_again(bulkhead.settings().longest_wait())?;
            (poll_fn(|cx| waiter.poll_slot(cx)).await?, permit)
        }
    };
    Ok((slot, Some(permit.after_wait(asked))))
}

impl Future for AdmitToBoth {
    type Output = Answer;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Answer> {
        match self.get_mut() {
            Self::Rate(admit) => Pin::new(admit).poll(cx).map_ok(|slot| (slot, None)),
            Self::Bulkhead(admit) => {
                Pin::new(admit).poll(cx).map_ok(|it| (Slot::default(), Some(it)))
            }
            Self::Ready(answer) => Pin::new(answer).poll(cx),
            Self::Waiting(wait) => wait.as_mut().poll(cx),
        }
    }
}
