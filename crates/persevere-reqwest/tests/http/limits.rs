use persevere::{Bulkhead, Cost, ErrorKind, RateLimiter, RateLimiters};
use persevere_reqwest::SendWith;

use crate::{server::*, support::*};

#[test]
fn a_write_that_a_limit_refuses_was_never_sent() {
    on_a_held_clock(async {
        let server = Server::start([reply(200, "")]);
        let policy = policy().rate_limit(&RateLimiter::new(1, secs(60)));
        assert_eq!(http().post(server.url()).send_with(&policy).await.unwrap().status(), 200);

        let error = http().post(server.url()).send_with(&policy).await.unwrap_err();
        assert_eq!((error.kind(), error.is_rejected()), (ErrorKind::Refused, true));
        assert_eq!(
            (error.refusal().unwrap().guard(), error.retry_after()),
            ("rate limiter", Some(secs(60)))
        );
        assert_eq!((error.outcome_unknown(), server.count()), (false, 1));
    });
}

#[test]
fn an_adaptive_bulkhead_shrinks_for_overload_answers_only() {
    on_a_held_clock(async {
        for (status, limit) in [(404, 10), (503, 1), (429, 1)] {
            let server = Server::start([reply(status, "")]);
            let bulkhead = Bulkhead::builder(10).adaptive(1..=20).build();
            let (policy, client) = (policy().no_retry().bulkhead(&bulkhead), http());
            for _ in 0..100 {
                let _ = client.get(server.url()).send_with(&policy).await;
            }
            assert_eq!((bulkhead.limit(), bulkhead.in_use(), server.count()), (limit, 0, 100));
        }
    });
}

#[test]
fn a_retry_after_pauses_the_limiter_whether_or_not_the_request_may_be_sent_again() {
    on_a_held_clock(async {
        for (method, status) in [("GET", 429), ("POST", 429), ("POST", 503)] {
            let server = Server::start([reply_with(status, "retry-after: 300\r\n", "")]);
            let policy = policy().total(secs(60)).rate_limit(&RateLimiter::new(100, secs(1)));
            let send = || http().request(method.parse().unwrap(), server.url()).send_with(&policy);
            assert_eq!(send().await.unwrap_err().kind(), ErrorKind::Failed);

            let other = send().await.unwrap_err();
            assert_eq!((other.kind(), other.retry_after()), (ErrorKind::Refused, Some(secs(300))));
            assert_eq!(server.count(), 1);
        }
    });
}

#[test]
fn a_request_is_charged_to_its_tenant_or_else_its_host_and_settled_after_the_response() {
    on_a_held_clock(async {
        let server = Server::start([reply(200, "30")]);
        let tokens = RateLimiters::new(RateLimiter::builder(100, secs(60)).burst(100));
        let (policy, cost) = (policy().rate_limits(&tokens), Cost::estimate(80));
        let send = || http().post(server.url()).send_with(&policy);
        let response = send().limit_key("north").cost(&cost).await.unwrap();
        let host = response.url().authority().to_owned();
        cost.settle(response.text().await.unwrap().parse().unwrap());
        send().cost(10).await.unwrap();

        let left = |key: &str| (0..200).filter(|_| tokens.get(key).try_acquire().is_ok()).count();
        assert_eq!((left("north"), left(&host)), (70, 90));
    });
}
