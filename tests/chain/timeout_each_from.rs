use persevere::breaker::{CircuitBreaker, Trip};

use crate::support::*;

fn silent() -> Script {
    Script::new().succeed_after(HOUR, 7)
}

#[tokio::test(start_paused = true)]
async fn each_attempt_takes_the_next_limit_and_the_last_one_holds() {
    let script = silent();
    let limited = defer(|| script.call()).timeout_each_from(delays([ms(10), ms(50)]));
    let error = limited.retry_when(always, immediate().retries(2)).await.unwrap_err();
    assert_eq!(drops(&script), [10, 60, 110]);
    assert_eq!(error.to_string(), "attempt deadline of 50ms passed after 3 attempts");
}

#[tokio::test(start_paused = true)]
async fn an_empty_schedule_is_no_limit() {
    assert_eq!(silent().call().into_chain().timeout_each_from(never()).await, Ok(7));
}

#[tokio::test(start_paused = true)]
async fn hedged_attempts_take_their_limits_in_turn() {
    let script = silent();
    let hedged = defer(|| script.call()).timeout_each_from(linear(ms(100))).hedge(ms(10), 2);
    assert_eq!(summary(hedged.await), (AttemptTimeout, 3, 320, None));
    assert_eq!(drops(&script), [100, 210, 320]);
}

#[tokio::test(start_paused = true)]
async fn each_round_begins_with_the_first_limit() {
    let script = Script::new().succeed_after(ms(15), 7);
    let round =
        defer(|| script.call()).timeout_each_from(linear(ms(10))).retry_when(always, immediate());
    assert_eq!(drain(round.repeat(immediate().retries(1))).await, (vec![25, 50], Ok(())));
}

#[tokio::test(start_paused = true)]
async fn a_zero_limit_is_used_up_although_it_runs_nothing() {
    let limited = defer(|| ready(7)).timeout_each_from(delays([ZERO, HOUR]));
    assert_eq!(limited.retry_when(always, immediate().retries(1)).await, Ok(7));
}

#[tokio::test(start_paused = true)]
async fn a_rejected_attempt_uses_up_no_limit() {
    let breaker = CircuitBreaker::builder(Trip::consecutive(1)).open_for(ms(100)).build();
    breaker.try_acquire().unwrap().failure("down");
    let script = silent();
    let limited =
        defer(|| script.call()).circuit_breaker(&breaker).timeout_each_from(linear(ms(10)));
    let result = limited.retry_when(Error::is_rejected, fixed(ms(100))).await;
    assert_eq!(summary(result), (AttemptTimeout, 1, 110, None));
}
