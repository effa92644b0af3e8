//! A stream under a policy.

use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;
use futures::{Stream, StreamExt, stream};
use persevere::breaker::{CircuitBreaker, State, Trip};
use persevere::prelude::*;
use persevere::schedule::{exponential, fixed};
use persevere::{Bulkhead, Endpoint, Endpoints, RateLimiter, RateLimiters};
use persevere::{Error, ErrorKind, Policy, StopReason};
use tokio::time::{Instant, sleep};

use crate::support::*;

fn policy() -> Policy {
    Policy::new(secs(10)).schedule(fixed(secs(3)))
}

/// The number of items, the error if there is one, and the time.
async fn read<T>(
    feed: impl Stream<Item = Result<T, Error<u16>>>,
) -> (usize, Option<ErrorKind>, Duration) {
    let began = Instant::now();
    let all = tokio::time::timeout(secs(30 * 86_400), feed.collect::<Vec<_>>()).await.unwrap();
    let error = all.last().and_then(|last| Some(last.as_ref().err()?.kind()));
    (all.iter().flatten().count(), error, began.elapsed())
}

async fn play(policy: &Policy, script: &Calls) -> (usize, Option<ErrorKind>, Duration) {
    read(policy.apply(defer_connect(|| script.connect()), |_| true)).await
}

#[tokio::test(start_paused = true)]
async fn a_feed_outlives_the_total_through_any_number_of_short_outages() {
    let cycle = |script: Calls, _| {
        script
            .item_after(secs(1), "a")
            .fail_after(secs(1), 1)
            .fail_after(ZERO, 2)
            .fail_after(ZERO, 3)
    };
    let script = (0..100).fold(Calls::new(), cycle).end_after(ZERO);
    assert_eq!(play(&policy(), &script).await, (100, None, secs(1100)));
}

#[tokio::test(start_paused = true)]
async fn an_outage_has_the_total_from_its_start() {
    let up_for_an_hour = || Calls::new().item_after(ZERO, "a").fail_after(secs(3600), 1);
    let refused = up_for_an_hour().fail_after(ZERO, 503);
    assert_eq!(play(&policy(), &refused).await, (1, Some(ErrorKind::Failed), secs(3609)));
    let hangs = up_for_an_hour().hang();
    assert_eq!(play(&policy(), &hangs).await, (1, Some(ErrorKind::TotalTimeout), secs(3610)));
    assert_eq!(play(&policy(), &down()).await, (0, Some(ErrorKind::Failed), secs(9)));
    assert_eq!(play(&Policy::new(ZERO), &down()).await, (0, Some(ErrorKind::TotalTimeout), ZERO));
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_comes_to_nothing_does_not_end_an_outage() {
    let drops = Calls::new().connect_after(ZERO).fail_after(secs(1), 1);
    assert_eq!(play(&policy(), &drops).await, (0, Some(ErrorKind::Failed), secs(9)));
    let mute = Calls::new().connect_after(ZERO).hang();
    let policy = policy().idle_timeout(secs(6));
    assert_eq!(play(&policy, &mute).await, (0, Some(ErrorKind::AttemptTimeout), secs(15)));
}

#[tokio::test(start_paused = true)]
async fn a_quiet_connection_is_not_cut_and_ends_an_outage() {
    let quiet = |script: Calls, _| script.connect_after(ZERO).fail_after(secs(30), 1);
    let script = (0..10).fold(Calls::new(), quiet).item_after(secs(3600), "a").end_after(ZERO);
    let policy = policy().attempt_timeout(secs(1));
    assert_eq!(play(&policy, &script).await, (1, None, secs(3930)));
}

#[tokio::test(start_paused = true)]
async fn connecting_and_silence_each_have_their_own_limit() {
    let script = Calls::new()
        .hang()
        .connect_after(secs(4))
        .item_after(secs(1), "a")
        .item_after(secs(1), "b")
        .hang()
        .end_after(ZERO);
    let policy = policy().total(secs(60)).attempt_timeout(secs(5)).idle_timeout(secs(2));
    assert_eq!(play(&policy, &script).await, (2, None, secs(19)));
    assert_eq!(script.starts(), [ZERO, secs(8), secs(19)]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_is_neither_a_silence_nor_an_outage() {
    let script = Calls::new().item_after(secs(1), "a").fail_after(secs(1), 1);
    let script = script.item_after(secs(1), "b").end_after(ZERO);
    let feed = policy().idle_timeout(secs(2)).apply(defer_stream(|| script.stream()), |_| true);
    let slowly = feed.then(async |item| (sleep(secs(100)).await, item).1);
    assert_eq!(read(slowly).await, (2, None, secs(206)));
}

#[tokio::test(start_paused = true)]
async fn a_reconnect_that_waits_for_the_consumer_is_no_outage() {
    async fn slowly<T>(item: T) -> T {
        (sleep(secs(100)).await, item).1
    }
    let flaky = || down().fail_after(ZERO, 503).connect_after(secs(1)).end_after(ZERO);
    let script = flaky();
    let feed = policy().apply(defer_connect(|| script.connect()), |_| true);
    assert_eq!(read(feed.connection_events().then(slowly)).await.1, None);

    let script = flaky();
    let feed = policy().apply(defer_connect(|| script.connect()), |_| true);
    let merged = stream::select(feed, stream::iter([Ok("other")]));
    assert_eq!(read(merged.then(slowly)).await, (1, None, secs(104)));

    // The waits themselves still count.
    let script = down();
    let feed = policy().apply(defer_connect(|| script.connect()), |_| true);
    assert_eq!(read(feed.connection_events().then(slowly)).await.1, Some(ErrorKind::Failed));
    assert_eq!(script.starts(), [0, 100, 200, 300].map(secs));
}

#[tokio::test(start_paused = true)]
async fn the_uptime_that_ends_an_outage_starts_the_schedule_again() {
    let policy = Policy::default().schedule(exponential(secs(1))).retries(5);
    let drops_after = |up| {
        let cycle = |script: Calls, _| script.item_after(ZERO, "a").fail_after(secs(up), 1);
        (0..100).fold(Calls::new(), cycle).end_after(ZERO)
    };
    assert_eq!(play(&policy, &drops_after(10)).await, (100, None, secs(1100)));
    assert_eq!(play(&policy, &drops_after(9)).await, (6, Some(ErrorKind::Failed), secs(85)));
}

#[tokio::test(start_paused = true)]
async fn a_crowd_of_quiet_feeds_is_back_within_a_short_total() {
    let (policy, began) = (Policy::new(secs(10)), Instant::now());
    let connect = || match began.elapsed() < secs(5) {
        true => down().connect(),
        false => Calls::new().item_after(secs(600), "a").end_after(ZERO).connect(),
    };
    let feeds = (0..1000).map(|_| read(policy.apply(defer_connect(connect), |_| true)));
    assert!(join_all(feeds).await.iter().all(|&(items, error, _)| (items, error) == (1, None)));
}

#[tokio::test(start_paused = true)]
async fn a_connection_is_not_told_the_end_of_the_outage_as_its_deadline() {
    let feed = defer_stream(|| stream::iter([Ok::<_, u16>(persevere::deadline::current())]));
    let feed = policy().propagate_deadline().apply(feed, |_| true);
    assert_eq!(feed.collect::<Vec<_>>().await, [Ok(None)]);
}

#[tokio::test(start_paused = true)]
async fn a_slot_that_comes_after_the_total_is_refused_at_once() {
    let spent = || {
        let limiter = RateLimiter::new(1, secs(60));
        limiter.try_acquire().unwrap();
        limiter
    };
    let tenants = RateLimiters::<String>::new(RateLimiter::builder(1, secs(60)));
    tenants.get("north").try_acquire().unwrap();
    let endpoints = Endpoints::new([Endpoint::new("only", ()).rate_limit(&spent())]);
    for policy in [
        policy().rate_limit(&spent()),
        policy().rate_limit(&spent()).bulkhead(&Bulkhead::new(1)),
        policy().rate_limits(&tenants),
        policy().guard(spent()),
        policy().failover(&endpoints),
    ] {
        let feed = policy.apply(defer_stream(|| stream::iter([Ok::<_, u16>(1)])), |_| true);
        let all = feed.limit_key("north").collect::<Vec<_>>().await;
        let [Err(error)] = &all[..] else { panic!("{all:?}") };
        assert_eq!((error.kind(), error.elapsed()), (ErrorKind::Refused, secs(0)));
        assert_eq!(error.retry_after(), Some(secs(60)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_needs_time_only_to_start_however_long_the_others_have_run() {
    let policy = policy().rate_limit(&RateLimiter::new(1, secs(3)));
    let script = Calls::new().item_after(secs(8), "a").end_after(ZERO);
    for _ in 0..20 {
        // The last has its slot after 9 s of the 10.
        let all = join_all((0..4).map(|_| play(&policy, &script))).await;
        assert_eq!(all, [8, 11, 14, 17].map(|took| (1, None, secs(took))));
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_speaks_opens_the_circuit() {
    let breaker = breaker(2, secs(600));
    let policy = policy().total(secs(60)).idle_timeout(secs(2)).circuit_breaker(&breaker);
    let mute = Calls::new().connect_after(secs(1)).hang();
    assert_eq!(play(&policy, &mute).await, (0, Some(ErrorKind::CircuitOpen), secs(9)));
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn a_spawned_feed_resumes_from_its_cursor() {
    let policy = policy().guard(Gate::new("gate", 2, &Log::default()));
    let connect = |from: u32| async move { Ok(stream::iter([Ok(from), Err(503)])) };
    let feed = policy.apply(resume_stream(0, connect, |from, item| *from = item + 1), |_| true);
    let items = tokio::spawn(feed.key("feed").take(3).collect::<Vec<Result<_, Error<u16>>>>());
    assert_eq!(items.await.unwrap(), [Ok(0), Ok(1), Ok(2)]);
}

#[tokio::test(start_paused = true)]
async fn the_budget_ends_a_storm_of_reconnects() {
    let (policy, script) = (Policy::default(), down());
    let feed = async || {
        let mut all =
            policy.apply(defer_connect(|| script.connect()), |_| true).collect::<Vec<_>>().await;
        all.pop().unwrap().unwrap_err().stop_reason()
    };
    let reasons = join_all((0..1000).map(|_| feed())).await;
    assert!(script.starts().len() <= 1000 + 100 + 2 * 60, "{}", script.starts().len());
    assert!(reasons.iter().filter(|it| **it == Some(StopReason::BudgetSpent)).count() > 900);
}

#[tokio::test(start_paused = true)]
async fn a_crowd_of_feeds_outlives_a_failover_even_if_they_are_quiet_or_time_out_together() {
    for (first_item, idle) in [(ZERO, secs(5)), (secs(600), Duration::MAX)] {
        let (policy, began) = (Policy::default().idle_timeout(idle), Instant::now());
        let feed = async || {
            let is_first = Cell::new(true);
            let connect = || {
                let script = match is_first.take() {
                    true => Calls::new().item_after(ZERO, "a").fail_after(secs(10), 1),
                    false if began.elapsed() < secs(30) => down(),
                    false => Calls::new().item_after(first_item, "b").end_after(ZERO),
                };
                script.connect()
            };
            read(policy.apply(defer_connect(connect), |_| true)).await
        };
        let feeds = join_all((0..1000).map(|_| feed())).await;
        assert!(feeds.iter().all(|&(items, error, _)| (items, error) == (2, None)), "{idle:?}");
    }
}

#[cfg(feature = "serde")]
#[test]
fn its_limits_come_from_a_file_and_are_explained() {
    let line = "total=5m, attempt_timeout=3s, idle_timeout=1m30s";
    let policy: Policy = line.parse().unwrap();
    assert_eq!(persevere::config::to_line(&policy).unwrap(), line);
    let expected = "streams: connecting up to 3s, silence up to 1m30s, each outage up to 5m";
    assert!(policy.explain().to_string().lines().any(|line| line == expected));
    assert_eq!("idle_timeout=0".parse::<Policy>().unwrap().settings().idle_timeout, None);
}

#[tokio::test(start_paused = true)]
async fn each_connection_has_its_own_limit_on_the_first_item_in_place_of_that_on_silence() {
    let script = || {
        let slow = Calls::new().connect_after(secs(1)).item_after(secs(4), "a").hang();
        slow.connect_after(secs(1)).hang().item_after(ZERO, "b").end_after(ZERO)
    };
    for (first, idle, items, starts) in [(6, 2, 2, [0, 10, 19]), (4, 60, 1, [0, 7, 14])] {
        let policy = policy().total(secs(60)).idle_timeout(secs(idle));
        let script = script();
        let (seen, error, _) = play(&policy.first_item_timeout(secs(first)), &script).await;
        assert_eq!((seen, error, script.starts()), (items, None, starts.map(secs).into()));
    }
}

#[tokio::test(start_paused = true)]
async fn with_a_default_breaker_a_feed_outlives_an_outage_that_opens_the_circuit() {
    for outage in [5, 20, 40].map(secs) {
        let breaker = CircuitBreaker::builder(Trip::consecutive(3)).build();
        let began = Instant::now();
        let answer = || if began.elapsed() < outage { Err(503) } else { Ok(7) };
        let feed = defer_stream(|| stream::iter([answer()]));
        let feed = Policy::default().circuit_breaker(&breaker).apply(feed, |_| true);
        assert_eq!(feed.collect::<Vec<_>>().await, [Ok(7)], "{outage:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_stream_drops_a_connection_that_has_given_no_item() {
    let script = Calls::new().hang();
    let feed = policy().apply(defer_stream(|| script.stream()), |_| true);
    let mut feed = std::pin::pin!(feed.cancel_on(sleep(secs(1))));
    assert_eq!(feed.next().await.unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(script.drops(), [secs(1)]);
}

#[tokio::test(start_paused = true)]
async fn a_connection_earns_the_budget_one_answer_whenever_its_first_item_comes() {
    for first in [ZERO, secs(2)] {
        let budget = persevere::RetryBudget::builder().floor_per_second(0).percent(100).build();
        let script = Calls::new().item_after(first, "a").item_after(ZERO, "b").hang();
        let feed = policy().budget(&budget).apply(defer_stream(|| script.stream()), |_| true);
        assert_eq!((feed.take(2).count().await, budget.remaining()), (2, 1), "{first:?}");
    }
}

#[cfg(feature = "serde")]
#[tokio::test(start_paused = true)]
async fn a_breaker_doubles_only_the_default_total_also_when_it_is_written_and_read_back() {
    let parse = |line: &str| line.parse::<Policy>().unwrap();
    let settings = CircuitBreaker::builder(Trip::consecutive(1));
    let by_key = persevere::breaker::CircuitBreakers::new(settings.clone());
    let reloaded = |old, new| {
        let policy = parse(old);
        policy.reload(parse(new)).map(|()| policy).unwrap()
    };
    for (policy, minutes) in [
        (Policy::default().circuit_breaker(&settings.clone().build()), 2),
        (Policy::default().circuit_breakers(&by_key), 2),
        (parse("breaker.failures=1"), 2),
        (reloaded("total=9s", "breaker.failures=1"), 2),
        (Policy::default(), 1),
        (Policy::new(secs(60)).circuit_breaker(&settings.build()), 1),
        (parse("total_ms=60000, breaker.failures=1"), 1),
        (parse("1m, breaker.failures=1"), 1),
        (reloaded("breaker.failures=1", "breaker=off"), 1),
    ] {
        let line = persevere::config::to_line(&policy).unwrap();
        for policy in [policy, parse(&line)] {
            let outage = (0, Some(ErrorKind::TotalTimeout), secs(60 * minutes));
            assert_eq!(play(&policy, &Calls::new().hang()).await, outage, "{line}");
            assert_eq!(policy.settings().total, Some(secs(60)));
            let text = policy.idle_timeout(secs(1)).explain().to_string();
            assert!(text.contains(&format!("each outage up to {minutes}m")), "{text}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_circuit_is_probed_only_within_the_total() {
    for (policy, attempts, took) in
        [(Policy::default(), 2, 60..=90), (Policy::new(secs(60)), 1, 0..=0)]
    {
        let policy = policy.circuit_breaker(&CircuitBreaker::builder(Trip::consecutive(1)).build());
        let feed = policy.apply(defer_stream(|| stream::iter([Err::<(), u16>(503)])), |_| true);
        let all = feed.collect::<Vec<_>>().await;
        let [Err(error)] = &all[..] else { panic!("{all:?}") };
        assert_eq!((error.kind(), error.attempts()), (ErrorKind::CircuitOpen, attempts));
        assert!(took.contains(&error.elapsed().as_secs()), "{error:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_slot_is_refused_at_once_for_a_stream_with_no_key_too() {
    let limiter = RateLimiter::new(1, secs(60));
    limiter.try_acquire().unwrap();
    let ending = play(&policy().rate_limit(&limiter), &down()).await;
    assert_eq!(ending, (0, Some(ErrorKind::Refused), secs(0)));
}
