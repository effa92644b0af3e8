use persevere::RetryBudget;

use crate::support::*;

async fn race(servers: &Servers, extra: u32) -> Result<char, Error<u16>> {
    defer_with(|attempt| servers.send(attempt))
        .failover(&servers.endpoints)
        .hedge(ms(250), extra)
        .next_when(retriable)
        .timeout_total(secs(60))
        .await
}

/// A race with no endpoints, in which each attempt has the next of `answers`.
async fn scripted(
    answers: &[Answer],
    filter: impl FnMut(&Error<u16>) -> Verdict,
) -> (String, u128) {
    let (began, mut starts, mut script) = (Instant::now(), Vec::new(), answers.iter());
    let attempt = || {
        starts.push(began.elapsed().as_millis().to_string());
        let &(latency, status) = script.next().unwrap();
        async move {
            sleep(ms(latency)).await;
            if status == 200 { Ok(()) } else { Err(status) }
        }
    };
    let result = defer(attempt)
        .hedge(ms(250), answers.len() as u32 - 1)
        .next_when(filter)
        .fatal_when(|error| error.failure() == Some(&404))
        .timeout_total(secs(60))
        .await;
    let status = result.map_or_else(|error| *error.failure().unwrap(), |()| 200);
    (format!("{} -> {status}", starts.join(" ")), began.elapsed().as_millis())
}

#[tokio::test(start_paused = true)]
async fn a_hedge_goes_to_another_endpoint_or_is_left_out() {
    let servers = Servers::new(&[(2000, 200), (3000, 200)]);
    let call = defer_with(|it| servers.send(it)).failover(&servers.endpoints).hedge(ms(250), 3);
    assert_eq!(call.await, Ok('a'));
    assert_eq!(servers.log(), "a0 b250");
}

#[tokio::test(start_paused = true)]
async fn a_failure_starts_the_next_attempt_and_the_delay_counts_from_there() {
    let servers = Servers::new(&[(100, 503), HUNG, (50, 503), UP]);
    assert_eq!(race(&servers, 3).await, Ok('d'));
    assert_eq!(servers.log(), "a0 b100 c350 d400");
    assert_eq!([0, 1, 2].map(|index| servers.failures(index)), [1, 0, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_race_that_all_lose_names_each_endpoint() {
    let error = race(&Servers::new(&[(400, 503), (0, 502)]), 1).await.unwrap_err();
    assert_eq!(error.to_string(), "failed after 2 attempts: 503 [a: 503; b: 502]");
}

#[tokio::test(start_paused = true)]
async fn a_permanent_error_starts_nothing_and_does_not_count() {
    let servers = Servers::new(&[(0, 400), UP]);
    assert_eq!(race(&servers, 1).await.unwrap_err().attempts(), 1);
    let fatal = defer_with(|it| servers.send(it)).failover(&servers.endpoints).hedge(ms(1), 1);
    fatal.fatal_when(|_| true).await.unwrap_err();
    assert_eq!(servers.failures(0), 0);
}

#[tokio::test(start_paused = true)]
async fn a_demand_in_a_race_holds_for_its_endpoint_only() {
    let servers = Servers::new(&[BANNING, UP]);
    assert_eq!((race(&servers, 1).await, race(&servers, 1).await), (Ok('b'), Ok('b')));
    assert_eq!(servers.log(), "a0 b0 b10");
}

#[tokio::test(start_paused = true)]
async fn a_retry_below_a_hedge_knows_which_endpoint_demanded_a_wait() {
    let servers = Servers::new(&[(400, 503), BANNING]);
    let call = defer_with(|it| servers.send(it)).failover(&servers.endpoints).hedge(ms(250), 1);
    call.retry_when(retriable, fixed(secs(1)).retries(1)).await.unwrap_err();
    assert_eq!(servers.log(), "a0 b250 a1400");
}

#[tokio::test(start_paused = true)]
async fn a_policy_retries_a_race_at_an_untried_endpoint_without_a_wait() {
    let servers = Servers::new(&[(400, 503), BANNING, UP]);
    let race = defer_with(|it| servers.send(it)).failover(&servers.endpoints).hedge(ms(250), 1);
    assert_eq!(Policy::default().apply(race.as_attempt(), retriable).await, Ok('c'));
    assert_eq!(servers.log(), "a0 b250 c400");
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_runs_alone_may_queue() {
    let rate = RateLimiter::new(1, secs(1));
    let servers = Servers::with(&[BANNING, UP], |it| it.rate_limit(&rate));
    assert_eq!(race(&servers, 1).await, Ok('b'));
    assert_eq!(servers.log(), "a0 b1000");
}

#[tokio::test(start_paused = true)]
async fn failures_in_one_instant_each_start_an_attempt() {
    let answers = [(300, 503), (50, 503), (900, 200), (10, 200)];
    assert_eq!(scripted(&answers, retriable).await, ("0 250 300 300 -> 200".into(), 310));
}

#[tokio::test(start_paused = true)]
async fn pushback_delays_or_ends_the_extra_attempts() {
    let answers = [(10, 429), UP];
    assert_eq!(scripted(&answers, retriable).await, ("0 20010 -> 200".into(), 20_020));
    let too_long = |_: &Error<u16>| Verdict::RetryAfter(secs(60));
    assert_eq!(scripted(&answers, too_long).await, ("0 -> 429".into(), 10));

    let answers = [(900, 200), (10, 503), UP];
    assert_eq!(scripted(&answers, |_| Verdict::Stop).await, ("0 250 -> 200".into(), 900));
    assert_eq!(scripted(&answers, |_| Verdict::Pass).await, ("0 250 500 -> 200".into(), 510));
}

#[tokio::test(start_paused = true)]
async fn a_fatal_error_starts_nothing() {
    let answers = [(900, 200), (10, 404), UP];
    assert_eq!(scripted(&answers, |_| Verdict::Retry).await, ("0 250 -> 404".into(), 260));
}

#[tokio::test(start_paused = true)]
async fn a_spent_budget_ends_a_race_with_nothing_running() {
    let empty = RetryBudget::builder().percent(0).floor_per_second(0).build();
    let call = defer(|| async { Err::<(), _>(503) }).hedge(secs(1), 3).next_when(|_| true);
    let error = call.budget(&empty).await.unwrap_err();
    assert_eq!((error.failure(), error.attempts(), error.elapsed()), (Some(&503), 1, secs(0)));
}

#[tokio::test(start_paused = true)]
async fn attempts_that_all_fail_at_once_do_not_spin() {
    let call = defer(|| async { Err::<(), _>(503) }).hedge(secs(1), u32::MAX).next_when(|_| true);
    let error = call.timeout_total(ms(10)).await.unwrap_err();
    assert_eq!((error.attempts(), error.last_failure()), (330, Some(&503)));
}
