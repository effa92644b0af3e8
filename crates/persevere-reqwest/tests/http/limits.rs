use persevere::{Bulkhead, ErrorKind, RateLimiter};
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
