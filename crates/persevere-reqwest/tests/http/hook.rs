//! The hook that runs before each attempt.

use std::{
    future::{pending, ready},
    io,
    time::Duration,
};

use persevere::{
    Bulkhead, ErrorKind, Policy, RateLimiter,
    breaker::{CircuitBreaker, CircuitBreakers, State, Trip},
    prelude::*,
};
use persevere_reqwest::{HttpPolicy, SendWith};
use reqwest::Method;

use crate::{breakers::hosts, one_shot::one_shot, server::*, support::*};

/// Sends every attempt to `server`.
fn routed_to(server: &Server, policy: Policy, hosts: &CircuitBreakers<String>) -> HttpPolicy {
    let port = server.address.port();
    HttpPolicy::new(policy).circuit_breakers(hosts).before_attempt(move |mut request, _| {
        request.url_mut().set_port(Some(port)).unwrap();
        ready(Ok(request))
    })
}

fn state_of(server: &Server, hosts: &CircuitBreakers<String>) -> State {
    hosts.get(&server.address.to_string()).state()
}

#[test]
fn each_attempt_starts_from_the_callers_request_and_knows_its_time() {
    on_a_held_clock(async {
        let server = Server::start([reply(503, "")]);
        let policy = HttpPolicy::new(policy().attempt_timeout(secs(9))).before_attempt(
            async |mut request, attempt| {
                tokio::task::yield_now().await;
                let stamp = format!("{} {:?}", attempt.number(), attempt.remaining().unwrap());
                request.headers_mut().append("x-stamp", stamp.parse()?);
                Ok(request)
            },
        );
        let call = http().put(server.url()).body("data").send_with(policy);
        assert_eq!(tokio::spawn(call).await.unwrap().unwrap_err().attempts(), 3);

        for (request, stamp) in server.requests().iter().zip(["1 9s", "2 9s", "3 8s"]) {
            let stamps = request.head.lines().filter_map(|line| line.strip_prefix("x-stamp: "));
            assert_eq!((stamps.collect::<Vec<_>>(), &*request.body), (vec![stamp], &b"data"[..]));
        }
    });
}

#[test]
fn the_breaker_is_that_of_the_host_that_is_called() {
    on_a_held_clock(async {
        let [named, down, up] = [200, 503, 200].map(|status| Server::start([reply(status, "")]));
        let (hosts, ports) = (hosts(1), [&down, &up].map(|server| server.address.port()));
        hosts.get(&named.address.to_string()).try_acquire().unwrap().failure("down");
        let failover = HttpPolicy::new(policy()).circuit_breakers(&hosts).before_attempt(
            move |mut request, attempt| {
                request.url_mut().set_port(Some(ports[attempt.number() as usize - 1])).unwrap();
                ready(Ok(request))
            },
        );

        assert_eq!(http().get(named.url()).send_with(&failover).await.unwrap().status(), 200);
        assert_eq!([&down, &up].map(|it| state_of(it, &hosts)), [State::Open, State::Closed]);

        let error = http().post(named.url()).send_with(&failover).await.unwrap_err();
        assert_eq!(
            (error.is_rejected(), error.attempts(), error.outcome_unknown()),
            (true, 0, false)
        );
        assert!(
            error.to_string().starts_with(&format!("POST http://{}: ", down.address)),
            "{error}"
        );
        assert_eq!([&named, &down, &up].map(Server::count), [0, 1, 1]);
    });
}

#[test]
fn without_breakers_by_host_the_policys_own_holds() {
    on_a_held_clock(async {
        let server = Server::start([reply(503, "")]);
        let breaker = CircuitBreaker::builder(Trip::consecutive(2)).build();
        let policy = HttpPolicy::new(policy().circuit_breaker(&breaker));
        let policy = policy.before_attempt(async |request, _| Ok(request));
        let error = http().get(server.url()).send_with(policy).await.unwrap_err();
        assert_eq!((error.kind(), server.count()), (ErrorKind::CircuitOpen, 2));
    });
}

#[test]
fn an_open_circuit_rejects_before_the_limits_which_hold_for_the_other_hosts() {
    on_a_held_clock(async {
        let (shut, up, hosts) = (Server::refusing(), Server::start([reply(200, "")]), hosts(1));
        hosts.get(&shut.address.to_string()).try_acquire().unwrap().failure("down");
        let bulkhead = Bulkhead::builder(1).build();
        let limited = policy().rate_limit(&RateLimiter::new(1, secs(60))).bulkhead(&bulkhead);
        let call = |to| http().get(up.url()).send_with(routed_to(to, limited.clone(), &hosts));

        assert_eq!(call(&shut).await.unwrap_err().kind(), ErrorKind::CircuitOpen);
        assert_eq!(call(&up).await.unwrap().status(), 200);
        assert_eq!(call(&up).await.unwrap_err().kind(), ErrorKind::Refused);
        assert_eq!((bulkhead.in_use(), state_of(&up, &hosts)), (0, State::Closed));
    });
}

#[test]
fn the_chosen_host_is_blamed_for_a_timeout_only_after_a_fair_chance() {
    on_a_held_clock(async {
        let hurry = Duration::from_millis(5);
        for (attempt, caller, cut_at, state) in [
            (secs(2), secs(60), secs(2), State::Open),
            (Duration::MAX, secs(60), secs(10), State::Open),
            (secs(2), hurry, hurry, State::Closed),
        ] {
            let (named, hung, hosts) =
                (Server::refusing(), Server::start([Step::Late(cut_at)]), hosts(1));
            let policy = routed_to(&hung, policy().no_retry().attempt_timeout(attempt), &hosts);
            let call = http().get(named.url()).send_with(policy).timeout_total(caller);
            let error = call.propagate_deadline().await.unwrap_err();
            assert!(error.last_failure().unwrap().is_timeout());
            assert_eq!(state_of(&hung, &hosts), state);
        }
    });
}

#[test]
fn the_time_that_the_hook_takes_is_not_the_hosts() {
    on_a_held_clock(async {
        let (server, hosts) = (Server::start([Step::Late(secs(2))]), hosts(1));
        let policy = HttpPolicy::new(policy()).circuit_breakers(&hosts);
        let slow = policy.clone().before_attempt(async |request, _| {
            tokio::time::advance(secs(8)).await;
            Ok(request)
        });
        let hung = policy.before_attempt(|_, _| {
            jump(secs(10));
            pending()
        });
        for (policy, was_sent) in [(slow, true), (hung, false)] {
            let error = http().post(server.url()).send_with(policy).await.unwrap_err();
            assert_eq!(
                (error.kind(), error.outcome_unknown()),
                (ErrorKind::TotalTimeout, was_sent)
            );
            assert_eq!(state_of(&server, &hosts), State::Closed);
        }
    });
}

#[test]
fn a_hooks_error_ends_the_call_and_keeps_what_earlier_attempts_left() {
    on_a_held_clock(async {
        for failing in [1, 2] {
            let (server, hosts) = (Server::start([reply(503, "")]), hosts(failing));
            let policy = HttpPolicy::new(policy()).circuit_breakers(&hosts);
            let policy = policy.before_attempt(move |request, attempt| async move {
                if attempt.number() == failing {
                    Err(io::Error::other("no token"))?
                } else {
                    Ok(request)
                }
            });
            let error = http().put(server.url()).send_with(policy).await.unwrap_err();

            assert!(error.to_string().contains("the hook failed: no token"), "{error}");
            assert!(std::error::Error::source(&error).unwrap().source().unwrap().is::<io::Error>());
            assert_eq!((error.attempts(), error.outcome_unknown()), (failing - 1, failing > 1));
            assert_eq!(state_of(&server, &hosts), State::Closed);
        }
    });
}

#[test]
fn a_hooks_error_shows_no_query() {
    on_a_held_clock(async {
        let policy = HttpPolicy::new(policy()).before_attempt(async |request, _| {
            Err(format!("cannot sign {}", request.url()).into())
        });
        let url = Server::refusing().url() + "?key=secret";
        let error = http().get(url).send_with(policy).await.unwrap_err();
        assert!(!format!("{error} {error:?}").contains("secret"));
        assert!(std::error::Error::source(&error).unwrap().source().is_none());
    });
}

#[test]
fn a_hook_cannot_make_a_write_pass_for_idempotent() {
    on_a_held_clock(async {
        let policy = HttpPolicy::new(policy()).before_attempt(async |mut request, attempt| {
            *request.method_mut() = Method::POST;
            request.headers_mut().insert("idempotency-key", attempt.number().into());
            Ok(request)
        });
        let server = Server::start([LOST]);
        let error = http().get(server.url()).send_with(policy).await.unwrap_err();
        assert_eq!((server.count(), error.outcome_unknown()), (1, true));
    });
}

#[test]
fn a_one_shot_body_follows_a_failover_whole() {
    on_a_held_clock(async {
        let (down, up) = (Server::refusing(), Server::start([reply(201, "")]));
        let port = up.address.port();
        let policy = HttpPolicy::new(policy()).before_attempt(move |mut request, attempt| {
            if attempt.number() > 1 {
                request.url_mut().set_port(Some(port)).unwrap();
            }
            ready(Ok(request))
        });
        let request = http_without_redirects().post(down.url());
        request.body(one_shot(vec![Ok("order".into())])).send_with(policy).await.unwrap();
        assert_eq!(up.requests()[0].body, b"order");
    });
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_fails_some_time_after_the_deadline_ended_its_chain_has_timed_out() {
    let policy = Policy::new(Duration::from_secs(1)).propagate_deadline();
    let policy = HttpPolicy::new(policy).before_attempt(|_, _| async {
        let slow = Policy::default().schedule(persevere::schedule::fixed(Duration::from_secs(5)));
        let error =
            slow.run(|| ready(Err::<(), _>(io::Error::other("no token")))).await.unwrap_err();
        tokio::time::sleep(Duration::from_millis(10)).await;
        Err(error.into())
    });
    let call = reqwest::Client::new().get("http://127.0.0.1/").send_with(policy);
    assert_eq!(call.await.unwrap_err().kind(), ErrorKind::TotalTimeout);
}
