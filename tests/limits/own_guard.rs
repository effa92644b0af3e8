use std::panic::AssertUnwindSafe;

use futures::future::LocalBoxFuture;
use persevere::{Guard, Refusal, guard::Outcome};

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
