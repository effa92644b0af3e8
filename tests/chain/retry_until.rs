use persevere::observe::Event;

use crate::support::*;

fn progress() -> Script {
    Script::new().succeed_after(ms(10), 30).succeed_after(ms(10), 60).succeed_after(ms(10), 100)
}

/// The result under a total, and when it came.
async fn poll_job(script: &Script, waits: Backoff, total: u64) -> (Result<u8, ErrorKind>, u128) {
    let began = Instant::now();
    let polls = defer(|| script.call()).retry_when(is(503), fixed(ms(100))).give_up_early();
    let result = polls.retry_until(|&percent| percent == 100, waits).timeout_total(ms(total)).await;
    (result.map_err(|error| error.kind()), began.elapsed().as_millis())
}

#[tokio::test(start_paused = true)]
async fn it_polls_until_the_value_is_accepted() {
    assert_eq!(poll_job(&progress(), fixed(ms(100)), 1000).await, (Ok(100), 230));
}

#[tokio::test(start_paused = true)]
async fn it_fails_when_the_schedule_or_the_time_runs_out() {
    let once_more = fixed(ms(100)).retries(1);
    assert_eq!(poll_job(&progress(), once_more, 1000).await, (Err(NotAccepted), 120));
    assert_eq!(poll_job(&progress(), fixed(ms(100)), 220).await, (Err(NotAccepted), 120));

    let cut = progress();
    assert_eq!(poll_job(&cut, fixed(ms(100)), 225).await, (Err(TotalTimeout), 225));
    assert_eq!(drops(&cut), [225]);

    let goes_down = Script::new().succeed_after(ZERO, 30).fail_after(ZERO, 503);
    assert_eq!(poll_job(&goes_down, fixed(ms(100)), 250).await, (Err(Failed), 200));
}

#[tokio::test(start_paused = true)]
async fn the_error_says_why_it_gave_up() {
    let polls = |waits| defer(|| ready(30)).retry_until(|_| false, waits).timeout_total(ms(250));
    for (waits, reason) in [(immediate().retries(2), ScheduleSpent), (fixed(ms(100)), NoTimeLeft)] {
        let error = polls(waits).await.unwrap_err();
        assert_eq!(error.to_string(), "no value was accepted in 3 attempts");
        assert_eq!(error.stop_reason(), Some(reason));
    }
}

#[tokio::test(start_paused = true)]
async fn no_value_at_all_or_a_failure_is_an_error() {
    assert_eq!(poll_job(&progress(), fixed(ms(100)), 5).await, (Err(TotalTimeout), 5));
    let gone = Script::new().succeed_after(ZERO, 30).fail_after(ZERO, 404);
    assert_eq!(poll_job(&gone, fixed(ms(100)), 1000).await, (Err(Failed), 100));
}

#[tokio::test(start_paused = true)]
async fn it_runs_in_a_task_with_borrowed_arguments() {
    let task = tokio::spawn(async {
        let (script, wanted) = (progress(), Box::new(60));
        let call = defer(|| script.call()).timeout_each_from(fixed(HOUR));
        let hedged = call.hedge(HOUR, 1).fatal_when(|error| error.attempts() > u32::from(*wanted));
        hedged.retry_until(|percent| *percent == *wanted, immediate()).await
    });
    assert_eq!(task.await.unwrap(), Ok(60));
}

#[tokio::test(start_paused = true)]
async fn the_time_of_something_above_is_not_its_own() {
    let script = Script::new().succeed_after(ZERO, 30).fail_after(ZERO, 503);
    let burst = defer(|| script.call()).retry_when(always, fixed(ms(20))).give_up_early();
    let polls = burst.timeout_total(ms(50)).as_attempt().retry_until(|_| false, fixed(ms(100)));
    assert_eq!(summary(polls.timeout_total(HOUR).await), (Failed, 4, 140, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn a_limiter_with_no_slot_before_the_deadline_ends_it() {
    let limiter = persevere::RateLimiter::new(1, ms(100));
    let polls = defer(|| ready(30)).rate_limit(&limiter).retry_until(|_| false, immediate());
    assert_eq!(summary(polls.timeout_total(ms(250)).await), (Refused, 3, 200, None));
}

#[tokio::test(start_paused = true)]
async fn each_wait_is_announced_unless_a_stop_has_come() {
    let (script, waits) = (progress(), RefCell::new(Vec::new()));
    let note = |_: &str, event: &Event| {
        if let Event::RepeatScheduled { wait, .. } = event {
            waits.borrow_mut().push(*wait);
        }
    };
    let polls = defer(|| script.call()).retry_until(|_| false, linear(ms(100))).observe("", note);
    assert_eq!(summary(polls.stop_on(sleep(ms(325))).await), (Cancelled, 3, 330, None));
    assert_eq!(waits.take(), [100, 200].map(ms));
}

#[tokio::test(start_paused = true)]
async fn a_retry_below_starts_its_schedule_afresh() {
    let script = Script::new().succeed_after(ZERO, 30);
    let polls = defer(|| script.call()).retry_until(|_| false, fixed(ms(10)).retries(1));
    polls.retry_when(always, fixed(ms(100)).retries(1)).await.unwrap_err();
    assert_eq!(starts(&script), [0, 10, 110, 120]);
}
