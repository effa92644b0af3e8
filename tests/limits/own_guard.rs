use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use futures::future::LocalBoxFuture;
use persevere::guard::{Claim, Outcome};
use persevere::{Guard, Refusal, RetryBudget};

use crate::support::*;

/// Admits after 10 ms, and notes all that it is asked and told.
#[derive(Default)]
struct Spy(RefCell<Vec<String>>);

impl Guard<u16> for Spy {
    type Permit = Instant;
    type Admit = LocalBoxFuture<'static, Result<Instant, Refusal>>;

    fn admit(&self, deadline: Option<Instant>) -> Self::Admit {
        self.0.borrow_mut().push(format!("{:?} left", deadline.map(|due| due - Instant::now())));
        Box::pin(sleep(ms(10)).map(|()| Ok(Instant::now())))
    }

    fn finish(&self, admitted: Instant, outcome: Outcome<'_, u16>) {
        let outcome = match outcome {
            Outcome::Failed(error) => format!("{:?} {:?}", error.kind(), error.last_failure()),
            other => format!("{other:?}"),
        };
        self.0.borrow_mut().push(format!("{outcome} after {:?}", admitted.elapsed()));
    }
}

#[tokio::test(start_paused = true)]
async fn it_sees_each_attempts_deadline_and_is_told_how_each_ended() {
    let (spy, script) = (Spy::default(), Script::new().fail_after(ms(5), 503).hang());
    let attempt = defer(|| script.call()).timeout_each(ms(30)).guard(&spy);
    attempt.retry_when(|_| true, immediate()).timeout_total(ms(70)).await.unwrap_err();
    assert_eq!(
        spy.0.take(),
        [
            "Some(70ms) left",
            "Failed Some(503) after 5ms",
            "Some(55ms) left",
            "AttemptTimeout None after 30ms",
            "Some(15ms) left",
            "Interrupted(TotalTimeout) after 5ms",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn it_is_told_once_of_a_drop_a_panic_a_cancellation_and_not_of_a_hedge_that_it_kept_waiting()
{
    let spy = Spy::default();
    let hang = || defer(pending::<Result<(), u16>>).guard(&spy);
    tokio::time::timeout(ms(15), hang()).await.unwrap_err();
    assert_eq!(spy.0.take(), ["None left", "Dropped after 5ms"]);

    let panics = defer(|| -> std::future::Ready<Result<(), u16>> { panic!("boom") }).guard(&spy);
    AssertUnwindSafe(panics).catch_unwind().await.unwrap_err();
    assert_eq!(spy.0.take(), ["None left", "Dropped after 0ns"]);

    hang().cancel_on(sleep(ms(15))).await.unwrap_err();
    assert_eq!(spy.0.take(), ["None left", "Interrupted(Cancelled) after 5ms"]);

    // The hedge would have to wait for this guard, so it is left out.
    let script = Script::new().succeed_after(ms(50), 1);
    defer(|| script.call()).guard(&spy).hedge(ms(20), 1).await.unwrap();
    assert_eq!(spy.0.take(), ["None left", "None left", "Succeeded after 50ms"]);
}

#[tokio::test(start_paused = true)]
async fn it_is_not_asked_past_the_deadline_and_not_told_of_a_permit_that_it_never_gave() {
    let spy = Spy::default();
    for limit in [0, 10] {
        defer(pending::<Result<(), u16>>).guard(&spy).timeout_total(ms(limit)).await.unwrap_err();
    }
    assert_eq!(spy.0.take(), ["Some(10ms) left"]);
}

#[test]
fn a_refusals_text_stays_on_one_line() {
    let refusal = Refusal::new("quota\r\nforged", "x".repeat(999));
    assert_eq!((refusal.guard(), refusal.reason().len()), (r"quota\r\nforged", 256));
}

/// Stands for a guard at a server, which takes 10 ms to say what its limiter says.
struct Remote {
    limiter: RateLimiter,
    says_so: bool,
}

impl Guard<u16> for Remote {
    type Permit = ();
    type Admit = LocalBoxFuture<'static, Result<(), Refusal>>;

    fn admit(&self, deadline: Option<Instant>) -> Self::Admit {
        self.admit_claim(&Claim::new(deadline))
    }

    fn admit_claim(&self, claim: &Claim) -> Self::Admit {
        let answer = Guard::<u16>::admit_claim(&self.limiter, claim);
        Box::pin(sleep(ms(10)).then(|()| answer).map(|answer| answer.map(drop)))
    }

    fn finish(&self, (): (), _: Outcome<'_, u16>) {}

    fn is_remote(&self) -> bool {
        self.says_so
    }
}

#[tokio::test(start_paused = true)]
async fn a_hedge_waits_for_the_answer_of_a_remote_guard_but_not_for_its_queue() {
    for (says_so, burst, hedge) in [(true, 2, Some(30)), (true, 1, None), (false, 2, None)] {
        let limiter = RateLimiter::builder(1, ms(200)).burst(burst).build();
        let (guard, script) = (Remote { limiter, says_so }, Script::new().succeed_after(SECOND, 1));
        defer(|| script.call()).guard(&guard).limit_key("north").hedge(ms(20), 1).await.unwrap();
        assert_eq!(starts(&script).get(1).copied(), hedge, "{says_so}, {burst}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_permit_outlasts_a_wait_for_another_guard_without_being_asked_for_again() {
    for is_policy in [false, true] {
        let (asked, bulkhead) = (Arc::new(Counter::default()), Bulkhead::new(1));
        let (busy, call) = (bulkhead.try_acquire(), defer(ok).bulkhead(&bulkhead));
        let call = async {
            match is_policy {
                true => {
                    Policy::default().guard(asked.clone()).apply(call.as_attempt(), |_| false).await
                }
                false => call.guard(&asked).limit_key("north").await,
            }
        };
        tokio::join!(call, sleep(SECOND).map(|()| drop(busy))).0.unwrap();
        assert_eq!(asked.0.load(Relaxed), 1);
    }
}

/// Admits at once, and counts how often it is asked.
#[derive(Default)]
struct Counter(AtomicU32);

impl<E> Guard<E> for Counter {
    type Permit = ();
    type Admit = std::future::Ready<Result<(), Refusal>>;

    fn admit(&self, _: Option<Instant>) -> Self::Admit {
        self.0.fetch_add(1, Relaxed);
        std::future::ready(Ok(()))
    }

    fn finish(&self, (): (), _: Outcome<'_, E>) {}
}

#[tokio::test(start_paused = true)]
async fn a_claim_gives_its_deadline_and_says_whether_it_may_wait() {
    let deadline = Some(Instant::now() + SECOND);
    let claim = Claim::new(deadline);
    assert_eq!((claim.deadline(), claim.may_wait()), (deadline, true));
    assert!(!claim.at_once().may_wait());
}

#[tokio::test(start_paused = true)]
async fn a_hedges_first_attempt_may_wait_in_a_remote_guards_queue() {
    let guard = Remote { limiter: RateLimiter::new(1, ms(200)), says_so: true };
    drain(&guard.limiter);
    assert_eq!(timed(defer(ok).guard(&guard).hedge(SECOND, 1)).await, (Ok(()), 200));
}

#[tokio::test(start_paused = true)]
async fn by_default_a_permit_that_was_never_used_is_finished() {
    let (spy, bulkhead) = (Spy::default(), Bulkhead::new(1));
    let _busy = bulkhead.try_acquire().unwrap();
    defer(ok).bulkhead(&bulkhead).guard(&spy).cancel_on(sleep(ms(15))).await.unwrap_err();
    assert_eq!(spy.0.take(), ["None left", "Interrupted(Cancelled) after 5ms"]);
}

/// Admits at once, and notes in how many seconds each attempt must start and finish.
#[derive(Default)]
struct Times(std::sync::Mutex<Vec<[Option<u64>; 2]>>);

impl<E> Guard<E> for Times {
    type Permit = ();
    type Admit = std::future::Ready<Result<(), Refusal>>;

    fn admit(&self, deadline: Option<Instant>) -> Self::Admit {
        Guard::<E>::admit_claim(self, &Claim::new(deadline))
    }

    fn admit_claim(&self, claim: &Claim) -> Self::Admit {
        let left = |time: Option<Instant>| Some((time? - Instant::now()).as_secs());
        self.0.lock().unwrap().push([claim.start_by(), claim.deadline()].map(left));
        std::future::ready(Ok(()))
    }

    fn finish(&self, (): (), _: Outcome<'_, E>) {}
}

#[tokio::test(start_paused = true)]
async fn only_a_stream_must_start_sooner_than_it_must_finish() {
    let times = Arc::new(Times::default());
    let policy = Policy::new(9 * SECOND).guard(times.clone());
    let feed = || defer_stream(|| futures::stream::once(ok()));

    defer(ok).guard(&times).await.unwrap();
    policy.run(ok).await.unwrap();
    feed().guard(&times).timeout_total(9 * SECOND).count().await;
    policy.apply(feed(), |_| true).count().await;
    policy.apply(feed(), |_| true).as_attempt().timeout_total(MINUTE).count().await;
    let (soon, late) = (Some(9), Some(60));
    assert_eq!(
        *times.0.lock().unwrap(),
        [[None, None], [soon, soon], [soon, soon], [soon, None], [soon, late]]
    );
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_asks_a_remote_guard_is_paid_for_only_if_it_starts() {
    // The answer comes 10 ms after the hedge is due, and in another part of the budget's window.
    for (burst, takes, hedges) in [(2, 200, 1), (1, 200, 0), (2, 90, 0)] {
        let budget = RetryBudget::builder().percent(0).floor_per_second(4);
        let budget = budget.window(SECOND).build();
        assert!(budget.try_retry());
        sleep(ms(500)).await;
        let guard =
            Remote { limiter: RateLimiter::builder(1, MINUTE).burst(burst).build(), says_so: true };
        let script = Script::new().succeed_after(ms(takes), 1);
        defer(|| script.call()).guard(&guard).hedge(ms(85), 1).budget(&budget).await.unwrap();
        assert_eq!((starts(&script).len() as u32 - 1, budget.remaining()), (hedges, 3 - hedges));
        // Only the earlier retry has left the window by then.
        sleep(ms(600)).await;
        assert_eq!(budget.remaining(), 4 - hedges, "{burst}, {takes}");
    }
}
