//! A wait that a server demands of one call holds for all that share its rate limiter.

use std::future::{Ready, ready};
use std::sync::{Arc, Mutex};

use persevere::guard::{Claim, Outcome};
use persevere::testing::simulation::{Load, Server, ServerError, Simulation};
use persevere::{Guard, Refusal};

use crate::support::*;

const BAN: Duration = ms(30_000);

fn banned() -> Ready<Result<(), u16>> {
    ready(Err(429))
}

fn obey(error: &Error<u16>) -> Verdict {
    if error.failure() == Some(&429) { Verdict::RetryAfter(BAN) } else { Verdict::Stop }
}

#[tokio::test(start_paused = true)]
async fn the_other_49_of_50_wait_out_the_ban_and_then_keep_to_the_rate() {
    for is_policy in [false, true] {
        let limiter = RateLimiter::new(10, SECOND);
        let script = Script::new().fail_after(ms(20), 429).succeed_after(ms(20), 1);
        let policy = Policy::default().schedule(immediate()).rate_limit(&limiter);
        let call = async || match defer(|| script.call()) {
            call if is_policy => policy.apply(call, obey).await,
            call => call.rate_limit(&limiter).retry_when(obey, immediate()).await,
        };
        ends((0..50).map(|_| call())).await;
        let expected = [0].into_iter().chain((0..50).map(|place| 30_020 + place * 100));
        assert_eq!(starts(&script), Vec::from_iter(expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_does_not_retry_pauses_the_others_too() {
    for form in 0..7 {
        let limiter = per_minute(60).build();
        let (call, policy) = (defer(banned), Policy::new(SECOND).rate_limit(&limiter));
        let (not_again, once) = (|_: &Error<u16>| Verdict::NotBefore(BAN), immediate().retries(0));
        let (result, took) = timed(async {
            match form {
                0 => call.rate_limit(&limiter).retry_when(obey, once).await,
                1 => call.rate_limit(&limiter).retry_when(not_again, immediate()).await,
                2 => call.retry_when(obey, once).rate_limit(&limiter).await,
                3 => call.rate_limit(&limiter).hedge(SECOND, 0).next_when(not_again).await,
                4 => policy.apply(call, obey).await,
                5 => policy.no_retry().apply(call, obey).await,
                _ => policy.apply(call, |_| false).as_attempt().retry_when(obey, once).await,
            }
        })
        .await;
        assert_eq!((result.unwrap_err().retry_after(), took), (Some(BAN), 0), "form {form}");
        assert_eq!(limiter.next_wait(), BAN, "form {form}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_told_to_wait_pauses_the_others() {
    let (limiter, script) =
        (per_minute(60).build(), Script::new().item_after(ms(0), 1).fail_after(ms(0), 429));
    let feed = defer_stream(|| script.stream())
        .rate_limit(&limiter)
        .retry_when(obey, immediate().retries(0));
    assert_eq!((feed.count().await, limiter.next_wait()), (2, BAN));
}

#[tokio::test(start_paused = true)]
async fn a_wait_after_a_refusal_or_a_timeout_pauses_nobody() {
    let limiter = per_minute(2).max_wait(ms(0)).build();
    let (always, once) = (|_: &Error<_>| Verdict::RetryAfter(5 * MINUTE), immediate().retries(0));
    for kind in [AttemptTimeout, AttemptTimeout, Refused] {
        let call = defer(pending::<()>).timeout_each(SECOND).rate_limit(&limiter);
        assert_eq!(call.retry_when(always, once).await.unwrap_err().kind(), kind);
    }
    assert_eq!(limiter.next_wait(), 58 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn no_burst_follows_a_pause_not_even_after_a_refund() {
    let (limiter, cost) = (per_minute(60).build(), Cost::estimate(50));
    limiter.try_acquire_many(&cost).unwrap();
    limiter.pause(BAN);
    limiter.pause(SECOND);
    cost.settle(0);
    assert_eq!(ends((0..3).map(|_| limiter.acquire())).await, [30_000, 31_000, 32_000]);
}

#[tokio::test(start_paused = true)]
async fn an_absurd_demand_is_cut_to_ten_minutes_or_the_period() {
    let day = 24 * 60 * MINUTE;
    for (settings, paused) in [
        (per_minute(60), 10 * MINUTE),
        (RateLimiter::builder(1000, day), day),
        (per_minute(60).max_pause(SECOND), SECOND),
        (per_minute(60).max_pause(ms(0)), ms(0)),
    ] {
        let limiter = settings.build();
        let call = defer(banned).rate_limit(&limiter);
        call.retry_when(|_| Verdict::RetryAfter(Duration::MAX), immediate()).await.unwrap_err();
        assert_eq!(limiter.next_wait(), paused);
    }
}

#[tokio::test(start_paused = true)]
async fn waiters_for_whom_the_pause_is_too_long_are_refused_as_it_begins() {
    for (max_wait, total) in [(5 * SECOND, MINUTE), (MINUTE, 5 * SECOND)] {
        let limiter = RateLimiter::builder(1, SECOND).max_wait(max_wait).build();
        drain(&limiter);
        let waiter = timed(defer(ok).rate_limit(&limiter).timeout_total(total));
        let ((result, took), ()) = tokio::join!(waiter, sleep(ms(10)).map(|()| limiter.pause(BAN)));
        assert_eq!((result.unwrap_err().retry_after(), took), (Some(BAN), 10));
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_waits_for_the_bulkhead_obeys_a_pause_that_comes_meanwhile() {
    let (limiter, bulkhead) = (per_minute(60).build(), Bulkhead::new(1));
    let policy = Policy::default().schedule(immediate()).rate_limit(&limiter).bulkhead(&bulkhead);
    let script = Script::new().fail_after(ms(20), 429).succeed_after(ms(20), 1);
    ends((0..3).map(|_| policy.apply(defer(|| script.call()), obey))).await;
    assert_eq!(starts(&script)[..3], [0, 30_020, 31_020]);
}

#[tokio::test(start_paused = true)]
async fn only_the_limiter_of_the_calls_key_is_paused() {
    let tenants = RateLimiters::new(per_minute(60));
    let policy = Policy::new(SECOND).rate_limits(&tenants);
    policy.apply(defer(banned), obey).key("north").await.unwrap_err();
    let chain = defer(banned).guard(&tenants).limit_key("east");
    chain.retry_when(obey, immediate().retries(0)).await.unwrap_err();
    let waits = ["north", "east", "south", ""].map(|key| tenants.get(key).next_wait());
    assert_eq!(waits, [BAN, BAN, ms(0), ms(0)]);
}

#[tokio::test(start_paused = true)]
async fn an_endpoints_demand_leaves_the_limiter_that_all_endpoints_share_alone() {
    let endpoints =
        persevere::Endpoints::new(["a", "b"].map(|it| persevere::Endpoint::new(it, ())));
    let (limiter, script) =
        (per_minute(60).build(), Script::new().fail_after(ms(0), 429).succeed_after(ms(0), 1));
    let policy = Policy::default().rate_limit(&limiter).failover(&endpoints);
    assert_eq!(timed(policy.apply(defer(|| script.call()), obey)).await, (Ok(1), 0));
    assert_eq!(drain(&limiter), 58);
}

#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Vec<String>>>);

impl<E> Guard<E> for Recorder {
    type Permit = ();
    type Admit = Ready<Result<(), Refusal>>;

    fn admit(&self, deadline: Option<Instant>) -> Self::Admit {
        Guard::<E>::admit_claim(self, &Claim::new(deadline))
    }

    fn admit_claim(&self, claim: &Claim) -> Self::Admit {
        let told = self.0.clone();
        told.lock().unwrap().push(format!("{} asks {}", claim.key(), claim.cost().amount()));
        claim
            .cost()
            .on_settle(move |actual| told.lock().unwrap().push(format!("settled {actual}")));
        ready(Ok(()))
    }

    fn finish(&self, (): (), _: Outcome<'_, E>) {
        self.0.lock().unwrap().push("finished".into());
    }

    fn pause(&self, key: &str, wait: Duration) {
        self.0.lock().unwrap().push(format!("{key} waits {wait:?}"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_guard_of_ones_own_learns_the_key_the_costs_and_the_demand() {
    for is_policy in [false, true] {
        let (guard, cost) = (Recorder::default(), Cost::estimate(7));
        let result = if is_policy {
            let policy = Policy::new(SECOND).guard(guard.clone());
            policy.apply(defer(banned), obey).cost(&cost).limit_key("north").key("host").await
        } else {
            let call = defer(banned).guard(&guard).limit_key("north").cost(&cost);
            call.retry_when(obey, immediate().retries(0)).await
        };
        result.unwrap_err();
        cost.settle(2);
        assert_eq!(
            *guard.0.lock().unwrap(),
            ["north asks 7", "finished", "north waits 30s", "settled 2"]
        );
    }
}

#[test]
fn in_a_crowd_only_the_calls_in_flight_reach_a_server_during_its_ban() {
    let ban = 10 * SECOND..20 * SECOND;
    let sent_and_served = |settings: persevere::guard::RateLimiterBuilder| {
        let server = Server::new(ms(20)).rate_limit(ban.clone(), 0, 10 * SECOND);
        let obey = |error: &Error<ServerError>| {
            error
                .failure()
                .and_then(ServerError::retry_after)
                .map_or(Verdict::Stop, Verdict::RetryAfter)
        };
        let report = Simulation::new(Load::open(50), 40 * SECOND)
            .clients(1, || Policy::default().rate_limit(&settings.clone().build()))
            .run(async |policy| policy.apply(defer(|| server.call()), obey).await);
        let sent = Vec::from_iter(report.requests(&server).iter().map(|&at| (at, 1)));
        let after = Vec::from_iter(sent.iter().copied().filter(|it| it.0 >= ban.end));
        let during = sent.iter().filter(|it| ban.contains(&it.0)).count();
        (during, most_in_any(ms(100), &after[..200]), report.success_rate())
    };
    let settings = RateLimiter::builder(100, SECOND).burst(100);
    let (during, together, served) = sent_and_served(settings.clone());
    assert!(during <= 3 && together <= 10 && served == 1.0, "{during}, {together}, {served}");
    let (during, together, _) = sent_and_served(settings.max_pause(ms(0)));
    assert!(during > 400 && together > 10, "{during}, {together}");
}

#[tokio::test(start_paused = true)]
async fn with_no_limit_key_a_policys_own_guard_learns_the_calls_key() {
    let guard = Recorder::default();
    Policy::default().guard(guard.clone()).run(ok).key("host").await.unwrap();
    assert_eq!(*guard.0.lock().unwrap(), ["host asks 1", "finished"]);
}

#[tokio::test(start_paused = true)]
async fn a_pause_does_not_count_as_calls_against_a_first_large_cost() {
    let limiter = RateLimiter::new(60, MINUTE);
    limiter.try_acquire().unwrap();
    sleep(SECOND).await;
    limiter.pause(BAN);
    assert_eq!(ends([defer(ok).rate_limit(&limiter).cost(55)]).await, [30_000]);
}
