//! The races of a bulkhead and of a rate limiter. No wait here has a timer.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use crate::base::LOCKS_TAKEN;
use crate::guard::{Bulkhead, BulkheadPermit, Claim, Guard, RateLimiter};
use crate::models::outcomes;

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// A caller that has been polled once.
enum Caller {
    Admitted(BulkheadPermit),
    Refused,
    Waiting(<Bulkhead as Guard<()>>::Admit, Arc<Flag>),
}

impl Caller {
    fn new(bulkhead: &Bulkhead) -> Self {
        Self::Waiting(Guard::<()>::admit(bulkhead, None), Arc::new(Flag(true.into())))
            .polled_if_woken()
    }

    fn polled_if_woken(self) -> Self {
        let Self::Waiting(mut admit, woken) = self else { return self };
        if !woken.0.swap(false, SeqCst) {
            return Self::Waiting(admit, woken);
        }
        match Pin::new(&mut admit).poll(&mut Context::from_waker(&Waker::from(woken.clone()))) {
            Poll::Ready(answer) => answer.map_or(Self::Refused, Self::Admitted),
            Poll::Pending => Self::Waiting(admit, woken),
        }
    }

    fn state(&self) -> &'static str {
        match self {
            Self::Admitted(_) => "admitted",
            Self::Refused => "refused",
            Self::Waiting(..) => "waiting",
        }
    }
}

#[test]
fn two_callers_never_share_the_last_permit() {
    outcomes([("admitted", "waiting"), ("waiting", "admitted")], |race| {
        let bulkhead = Bulkhead::new(1);
        let shared = bulkhead.clone();
        let (one, other) = race.run(move || Caller::new(&shared), || Caller::new(&bulkhead));
        assert_eq!((bulkhead.in_use(), bulkhead.waiting()), (1, 1));
        (one.state(), other.state())
    });
}

#[test]
fn a_permit_that_is_released_while_a_caller_joins_reaches_that_caller() {
    outcomes(["admitted", "waiting"], |race| {
        let bulkhead = Bulkhead::new(1);
        let held = bulkhead.try_acquire().unwrap();
        let ((), caller) = race.run(move || drop(held), || Caller::new(&bulkhead));
        let at_first = caller.state();
        assert_eq!(caller.polled_if_woken().state(), "admitted");
        at_first
    });
}

#[test]
fn a_permit_that_is_released_while_the_first_waiter_leaves_reaches_the_second() {
    outcomes([("admitted", 1, 0)], |race| {
        let bulkhead = Bulkhead::new(1);
        let held = bulkhead.try_acquire().unwrap();
        let (first, second) = (Caller::new(&bulkhead), Caller::new(&bulkhead));
        race.run(move || drop(held), || drop(first));
        let second = second.polled_if_woken();
        (second.state(), bulkhead.in_use(), bulkhead.waiting())
    });
}

#[test]
fn a_newcomer_never_takes_a_released_permit_from_a_waiter() {
    outcomes([("admitted", false)], |race| {
        let bulkhead = Bulkhead::new(1);
        let (held, waiter) = (bulkhead.try_acquire().unwrap(), Caller::new(&bulkhead));
        let ((), newcomer) = race.run(move || drop(held), || bulkhead.try_acquire());
        (waiter.polled_if_woken().state(), newcomer.is_ok())
    });
}

#[test]
fn two_callers_never_share_the_last_place_in_the_queue() {
    outcomes([("refused", "waiting"), ("waiting", "refused")], |race| {
        let bulkhead = Bulkhead::builder(1).max_queue(1).build();
        let (_held, shared) = (bulkhead.try_acquire().unwrap(), bulkhead.clone());
        let (one, other) = race.run(move || Caller::new(&shared), || Caller::new(&bulkhead));
        (one.state(), other.state())
    });
}

fn two_slots_ever() -> RateLimiter {
    let limiter = RateLimiter::builder(1, Duration::MAX).burst(2).build();
    limiter.try_acquire().unwrap();
    limiter
}

#[test]
fn two_callers_never_share_the_last_slot() {
    outcomes([(false, 0), (true, 1)], |race| {
        let limiter = two_slots_ever();
        let shared = limiter.clone();
        let (took, _other) =
            race.run(move || shared.try_acquire().is_ok(), || Guard::<()>::admit(&limiter, None));
        (took, limiter.waiting())
    });
}

#[test]
fn a_slot_that_is_taken_while_the_queue_is_locked_is_not_forgotten() {
    outcomes([(true, false)], |race| {
        let limiter = two_slots_ever();
        let shared = limiter.clone();
        let (took, _) = race.run(move || shared.try_acquire().is_ok(), || limiter.waiting());
        (took, limiter.try_acquire().is_ok())
    });
}

#[test]
fn a_limit_that_nobody_waits_for_takes_no_lock() {
    loom::model(|| {
        let before = LOCKS_TAKEN.get();
        let (bulkhead, limiter) = (Bulkhead::new(1), two_slots_ever());
        drop((
            bulkhead.try_acquire(),
            bulkhead.try_acquire(),
            limiter.try_acquire(),
            limiter.try_acquire(),
        ));
        assert_eq!(LOCKS_TAKEN.get(), before);
    });
}

#[test]
fn a_caller_who_loses_the_race_for_its_second_quota_gives_the_first_back() {
    outcomes([(true, false), (false, true)], |race| {
        let both = [two_slots_ever(), two_slots_ever()];
        let take = |both: [RateLimiter; 2]| {
            let mut admit = Guard::<()>::admit_claim(&both, &Claim::new(None).at_once());
            matches!(
                Pin::new(&mut admit).poll(&mut Context::from_waker(Waker::noop())),
                Poll::Ready(Ok(_))
            )
        };
        let (own, second) = (both.clone(), both[1].clone());
        let (alone, together) = race.run(move || second.try_acquire().is_ok(), || take(own));
        let left = both[0].try_acquire().is_ok();
        assert_ne!(alone, together);
        (left, together)
    });
}
