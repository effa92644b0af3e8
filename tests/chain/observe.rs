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
                format!("rejected for {:?}", rejection.retry_after().unwrap())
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
            "5 all RepeatScheduled { wait: 10ms, cause: None }",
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

/// The lines about the ends of attempts, and about repeats.
fn endings(log: &Log) -> Vec<String> {
    let is_ending =
        |line: &String| line.contains('#') && !line.ends_with("starts") || line.contains("Repeat");
    log.lines().into_iter().filter(is_ending).collect()
}

fn at_least_3(&value: &u8) -> Result<(), u16> {
    if value < 3 { Err(425) } else { Ok(()) }
}

#[tokio::test(start_paused = true)]
async fn a_value_that_check_refuses_is_a_failed_attempt() {
    let expected = [
        "0 #1 failed after 1 attempt: 425 (None)",
        "0 #2 failed after 2 attempts: 425 (None)",
        "0 #3 Succeeded",
    ];
    let (mut values, log) = (1.., Log::new());
    let call = defer(|| ready(Ok(values.next().unwrap()))).timeout_each(HOUR).hedge(HOUR, 1);
    let chain = call.check(|_| Ok(())).check(at_least_3).retry_when(always, immediate());
    assert_eq!(chain.observe("", log.clone()).await, Ok(3));
    assert_eq!(endings(&log), expected);

    let (mut values, log) = (1.., Log::new());
    let feed = defer_stream(|| stream::iter([Ok(values.next().unwrap())])).check(at_least_3);
    assert_eq!(feed.retry_when(always, immediate()).observe("", log.clone()).count().await, 1);
    assert_eq!(endings(&log), expected);
}

#[tokio::test(start_paused = true)]
async fn so_is_a_round_of_repeat_and_no_other_is_announced() {
    let (mut values, log) = ([3, 1].into_iter(), Log::new());
    let rounds = defer(|| ready(Ok(values.next().unwrap()))).repeat(fixed(ms(10)));
    assert_eq!(rounds.check(at_least_3).observe("", log.clone()).count().await, 2);
    assert_eq!(
        endings(&log),
        [
            "0 #1 Succeeded",
            "0 RepeatScheduled { wait: 10ms, cause: None }",
            "10 #1 failed after 2 attempts: 425 (None)"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_stands_for_a_propagated_deadline_is_told_as_its_cut() {
    let log = Log::new();
    let chain = defer(|| pending::<()>().timeout_each(HOUR)).timeout_each(ms(50));
    assert!(chain.observe("", log.clone()).propagate_deadline().await.is_err());
    assert_eq!(
        log.lines()[2..4],
        ["50 DeadlinePassed { kind: AttemptTimeout }", "50 #1 Interrupted(AttemptTimeout)"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_retry_below_map_failure_shows_its_cause() {
    let (script, causes) = (down(), RefCell::new(Vec::new()));
    let note = |_: &str, event: &Event| {
        if let Event::RetryScheduled { cause, .. } = event {
            causes.borrow_mut().push(cause.to_string());
        }
    };
    let call = defer(|| script.call()).map_failure(|status| format!("HTTP {status}"));
    call.retry_when(always, immediate().retries(1)).observe("", note).await.unwrap_err();
    assert_eq!(causes.take(), ["failed after 1 attempt: HTTP 503"]);
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_wins_with_a_value_that_check_refuses_has_failed() {
    let (script, log) = (Script::new().hang().succeed_after(ms(5), 1), Log::new());
    let race = defer(|| script.call()).hedge(ms(10), 1).check(|_| Err(425));
    race.observe("", log.clone()).await.unwrap_err();
    assert_eq!(endings(&log), ["15 #1 Dropped", "15 #2 failed after 2 attempts: 425 (None)"]);
}

#[tokio::test(start_paused = true)]
async fn the_wait_after_a_round_that_a_fallback_answered_is_announced_through_a_check() {
    let (script, log) = (down(), Log::new());
    let round = defer(|| script.call()).fallback(always, |_| ready(Ok(7)));
    let rounds = round.repeat(fixed(ms(10)).retries(1)).check(|_| Ok(()));
    rounds.observe("", log.clone()).count().await;
    let waits = Vec::from_iter(log.lines().into_iter().filter(|line| line.contains("Repeat")));
    assert_eq!(waits, ["0 RepeatScheduled { wait: 10ms, cause: None }"]);
}
