use std::sync::{Arc, Mutex};

use persevere::{
    breaker::{CircuitBreaker, Trip},
    observe::{Event, Observer, Outcome},
};

use crate::support::*;

/// Writes each event as a line with its time.
struct Log(Instant, Mutex<Vec<String>>);

impl Log {
    fn new() -> Arc<Self> {
        Arc::new(Self(Instant::now(), Mutex::default()))
    }

    fn lines(&self) -> Vec<String> {
        self.1.lock().unwrap().clone()
    }
}

fn describe(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Failed(failure) => format!("{failure} ({:?})", failure.stop_reason()),
        other => format!("{other:?}"),
    }
}

impl Observer for Log {
    fn on_event(&self, name: &str, event: &Event<'_>) {
        let what = match event {
            Event::AttemptStarted { attempt, .. } => format!("#{attempt} starts"),
            Event::AttemptEnded { attempt, outcome, .. } => {
                format!("#{attempt} {}", describe(outcome))
            }
            Event::RetryScheduled { wait, cause, .. } => {
                format!("waits {wait:?} for {:?}", cause.kind())
            }
            Event::DeadlineSet { kind, remaining, .. } => format!("{kind:?} in {remaining:?}"),
            Event::Rejected { rejection, .. } => {
                format!("rejected for {:?}", rejection.retry_after())
            }
            Event::FallbackStarted { cause, .. } => {
                format!("falls back, hint {:?}", cause.retry_after())
            }
            Event::Finished { outcome, attempts, elapsed, .. } => {
                format!("finished, {attempts} in {elapsed:?}: {}", describe(outcome))
            }
            other => format!("{other:?}"),
        };
        self.1.lock().unwrap().push(format!("{}{name} {what}", self.0.elapsed().as_millis()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_tells_its_whole_story() {
    let (script, log) = (Script::new().fail_after(ms(100), 503).hang(), Log::new());
    let chain = defer(|| script.call()).timeout_each(ms(700)).retry_when(always, fixed(ms(50)));
    assert!(
        chain.timeout_total(ms(880)).timeout_total(None).observe("", log.clone()).await.is_err()
    );
    assert_eq!(
        log.lines(),
        [
            "0 TotalTimeout in 880ms",
            "0 AttemptTimeout in 700ms",
            "0 #1 starts",
            "100 #1 failed after 1 attempt: 503 (None)",
            "100 waits 50ms for Failed",
            "150 AttemptTimeout in 700ms",
            "150 #2 starts",
            "850 DeadlinePassed { kind: AttemptTimeout }",
            "850 #2 Interrupted(AttemptTimeout)",
            "850 waits 50ms for AttemptTimeout",
            "880 DeadlinePassed { kind: TotalTimeout }",
            "880 finished, 2 in 880ms: total deadline of 880ms passed after 2 attempts; last failure: 503 (Some(NoTimeLeft))",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn the_cause_of_a_retry_has_the_attempts_so_far() {
    let (script, seen) = (down(), RefCell::new(Vec::new()));
    let chain = defer(|| script.call()).retry_when(always, immediate().retries(3));
    let observer = |_: &str, event: &Event| {
        if let Event::RetryScheduled { cause, .. } = event {
            seen.borrow_mut().push(cause.attempts());
        }
    };
    assert!(chain.observe("", observer).await.is_err());
    assert_eq!(seen.take(), [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_loses_ends_as_dropped() {
    let (script, log) = (Script::new().hang().succeed_after(ms(5), 7), Log::new());
    assert_eq!(defer(|| script.call()).hedge(ms(10), 1).observe("", log.clone()).await, Ok(7));
    assert_eq!(
        log.lines(),
        [
            "0 #1 starts",
            "10 Hedged { hedge: 1 }",
            "10 #2 starts",
            "15 #2 Succeeded",
            "15 #1 Dropped",
            "15 finished, 2 in 15ms: Succeeded"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_rejection_and_a_fallback_are_events() {
    let (breaker, log) = (CircuitBreaker::builder(Trip::consecutive(1)).build(), Log::new());
    breaker.try_acquire().unwrap().failure("down");
    let chain = defer(pending::<()>)
        .circuit_breaker(&breaker)
        .fallback(Error::is_rejected, |_| ready(Ok(())));
    assert_eq!(chain.observe("", log.clone()).await, Ok(()));
    assert_eq!(
        log.lines(),
        ["0 rejected for 60s", "0 falls back, hint Some(60s)", "0 finished, 0 in 0ns: Succeeded"]
    );
}

#[tokio::test(start_paused = true)]
async fn each_observer_has_its_own_items_and_its_own_end() {
    let log = Log::new();
    let rounds =
        defer(|| sleep(ms(5))).observe(" round", log.clone()).repeat(fixed(ms(10)).retries(1));
    assert_eq!(rounds.observe(String::from(" all"), log.clone()).count().await, 2);
    assert_eq!(
        log.lines()[..7],
        [
            "0 round #1 starts",
            "0 all #1 starts",
            "5 round #1 Succeeded",
            "5 all #1 Succeeded",
            "5 round finished, 1 in 5ms: Succeeded",
            "5 all RepeatScheduled { wait: 10ms }",
            "5 all Item",
        ]
    );
    assert_eq!(
        log.lines()[11..],
        [
            "20 round finished, 1 in 5ms: Succeeded",
            "20 all Item",
            "20 all finished, 2 in 20ms: Succeeded"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_dropped_chain_ends_its_attempt_and_its_run_once() {
    let log = Log::new();
    drop(defer(pending::<()>).observe(" never polled", log.clone()));
    let chain = defer(pending::<()>).observe(" inner", log.clone()).observe(" outer", log.clone());
    assert!(tokio::time::timeout(ms(30), chain).await.is_err());
    assert_eq!(
        log.lines()[2..],
        [
            "30 inner #1 Dropped",
            "30 outer #1 Dropped",
            "30 inner finished, 1 in 30ms: Dropped",
            "30 outer finished, 1 in 30ms: Dropped"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_below_interrupts_the_run() {
    let log = Log::new();
    assert!(defer(pending::<()>).observe("", log.clone()).cancel_on(sleep(ms(30))).await.is_err());
    assert_eq!(
        log.lines()[1..],
        ["30 #1 Interrupted(Cancelled)", "30 finished, 1 in 30ms: Interrupted(Cancelled)"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_failure_has_its_text_only_below_map_failure() {
    struct Unprintable;

    let seen = RefCell::new(Vec::new());
    let observer = |_: &str, event: &Event| {
        if let Event::AttemptEnded { outcome: Outcome::Failed(failure), .. }
        | Event::Finished { outcome: Outcome::Failed(failure), .. } = event
        {
            seen.borrow_mut().push((
                failure.last_failure().map(ToString::to_string),
                format!("{failure:?}").contains("\"down\""),
            ));
        }
    };
    let chain =
        defer(|| ready(Err::<(), _>(Unprintable))).map_failure(|_| "down").observe("", observer);
    assert!(chain.await.is_err());
    assert_eq!(seen.take(), [(None, false), (Some("down".into()), true)]);
}

#[tokio::test(start_paused = true)]
async fn a_panicking_operation_still_ends_its_run_and_a_panicking_observer_does_not_abort() {
    let log = Log::new();
    let panics = defer(|| async { panic!("in the operation") as () }).observe("", log.clone());
    assert!(tokio::spawn(panics).await.unwrap_err().is_panic());
    assert_eq!(log.lines().last().unwrap(), "0 finished, 1 in 0ns: Dropped");

    let panics = defer(pending::<()>).observe("", |_: &str, _: &Event| panic!("in the observer"));
    assert!(tokio::spawn(panics).await.unwrap_err().is_panic());
}
