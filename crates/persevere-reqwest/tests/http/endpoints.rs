//! Failover from one base URL to another.

use persevere::{Endpoint, Endpoints, breaker::State};
use persevere_reqwest::{HttpPolicy, SendWith};

use crate::{
    server::{LOST, Server, Step, reply, reply_with},
    support::{http, http_without_redirects, on_a_held_clock, policy, secs},
};

pub fn bases(primary: String, standby: String) -> Endpoints<String> {
    Endpoints::new([Endpoint::new("primary", primary), Endpoint::new("standby", standby)])
}

pub fn over(primary: &Server, standby: &Server) -> HttpPolicy {
    HttpPolicy::new(policy()).failover(&bases(primary.url(), standby.url()))
}

pub fn healthy() -> Server {
    Server::start([reply(200, "standby")])
}

#[test]
fn a_request_keeps_its_query_and_its_path_below_the_base() {
    on_a_held_clock(async {
        let (primary, standby) = (Server::start([reply(503, "")]), healthy());
        let list = bases(primary.url() + "v1", standby.url() + "api/v2/");
        let keys = list.clone();
        let policy =
            HttpPolicy::new(policy()).failover(&list).before_attempt(move |mut request, it| {
                request.headers_mut().insert("x-base", keys[it].parse().unwrap());
                async { Ok(request) }
            });
        http().get(primary.url() + "v1/a%2Fb?q=1").send_with(&policy).await.unwrap();

        let head = &standby.requests()[0].head;
        assert!(head.starts_with("GET /api/v2/a%2Fb?q=1 "), "{head}");
        assert!(head.contains(&format!("x-base: {}api/v2/", standby.url())), "{head}");

        let error = http().get(primary.url() + "v10").send_with(&policy).await.unwrap_err();
        assert!(error.to_string().contains("under none of the endpoints"), "{error}");
        assert_eq!((primary.count(), standby.count()), (1, 1));
    });
}

#[test]
fn a_write_goes_on_only_with_proof_that_it_did_not_run() {
    on_a_held_clock(async {
        for (primary, goes_on) in [
            (Server::refusing(), true),
            (Server::start([reply(429, "")]), true),
            (Server::start([reply(503, "")]), false),
            (Server::start([LOST]), false),
        ] {
            let standby = healthy();
            let post = http_without_redirects().post(primary.url()).body("order");
            let result = post.send_with(over(&primary, &standby)).await;
            assert_eq!(standby.count(), usize::from(goes_on));
            assert_eq!(result.err().map(|it| it.outcome_unknown()), (!goes_on).then_some(true));
        }
    });
}

#[test]
fn a_key_does_not_take_a_write_to_a_server_that_has_not_seen_it() {
    on_a_held_clock(async {
        let (primary, standby) = (Server::start([LOST]), healthy());
        let post = || http().post(primary.url()).header("idempotency-key", "7");
        let post = || post().send_with(over(&primary, &standby));
        assert!(post().await.unwrap_err().outcome_unknown());
        assert_eq!(standby.count(), 0);
        assert!(post().idempotent(true).await.is_ok());
    });
}

#[test]
fn writes_that_cannot_go_on_still_open_the_circuit() {
    on_a_held_clock(async {
        let (primary, standby) = (Server::start([reply(503, "")]), healthy());
        let policy = over(&primary, &standby);
        for call in 0..7 {
            assert_eq!(http().post(primary.url()).send_with(&policy).await.is_ok(), call >= 5);
        }
    });
}

#[test]
fn near_the_end_of_the_total_a_read_goes_on_and_a_write_that_has_left_is_not_cut() {
    on_a_held_clock(async {
        let (primary, standby) = (Server::start([Step::Slow(secs(19) / 2, "primary")]), healthy());
        for (request, expected) in
            [(http().get(primary.url()), "standby"), (http().post(primary.url()), "primary")]
        {
            let arrived = primary.count() + 1;
            let call = tokio::spawn(request.send_with(over(&primary, &standby)).read_body(99));
            primary.until_requests(arrived).await;
            tokio::time::advance(secs(9)).await;
            if expected == "primary" {
                tokio::task::yield_now().await;
                tokio::time::advance(secs(1) / 2).await;
            }
            assert_eq!(call.await.unwrap().unwrap().text().await.unwrap(), expected);
        }
        assert_eq!(standby.count(), 1);
    });
}

#[test]
fn a_write_that_is_still_connecting_near_the_end_of_the_total_goes_on() {
    struct Hangs;

    impl reqwest::dns::Resolve for Hangs {
        fn resolve(&self, _: reqwest::dns::Name) -> reqwest::dns::Resolving {
            crate::support::jump(secs(9));
            Box::pin(std::future::pending())
        }
    }

    on_a_held_clock(async {
        let client = reqwest::Client::builder().no_proxy().dns_resolver(Hangs).build().unwrap();
        let standby = healthy();
        let policy =
            HttpPolicy::new(policy()).failover(&bases("http://localhost".into(), standby.url()));
        client.post("http://localhost").body("order").send_with(policy).await.unwrap();
        assert_eq!(standby.requests()[0].body, b"order");
    });
}

#[test]
fn a_400_neither_fails_over_nor_counts() {
    on_a_held_clock(async {
        let (primary, standby) = (Server::start([reply(400, "")]), healthy());
        let list = bases(primary.url(), standby.url());
        let policy = HttpPolicy::new(policy()).failover(&list);
        for _ in 0..6 {
            assert_eq!(http().get(primary.url()).send_with(&policy).await.unwrap().status(), 400);
        }
        assert!(list.iter().all(|endpoint| endpoint.breaker().state() == State::Closed));
    });
}

#[test]
fn retry_after_keeps_all_calls_from_that_endpoint() {
    on_a_held_clock(async {
        let primary = Server::start([reply_with(503, "retry-after: 60\r\n", "")]);
        let standby = healthy();
        let policy = over(&primary, &standby);
        for _ in 0..3 {
            http().get(primary.url()).send_with(&policy).await.unwrap();
        }
        assert_eq!((primary.count(), standby.count()), (1, 3));

        // The write that learns of it cannot go on, but the next can.
        let policy = over(&primary, &standby);
        http().post(primary.url()).send_with(&policy).await.unwrap_err();
        http().post(primary.url()).send_with(&policy).await.unwrap();
    });
}

#[test]
fn the_error_names_each_endpoint_and_no_secret() {
    on_a_held_clock(async {
        let (primary, standby) = (Server::refusing(), Server::start([reply(502, "")]));
        let list = bases(primary.url() + "secret1", standby.url() + "secret2");
        let request = http().get(primary.url() + "secret1/secret3?key=secret4");
        let policy = HttpPolicy::new(policy()).failover(&list).assume_shared_credentials();
        let error = request.send_with(policy).await.unwrap_err();

        assert_eq!(Vec::from_iter(error.endpoints().map(|it| it.0)), ["primary", "standby"]);
        assert!(error.to_string().ends_with("; standby: HTTP 502 Bad Gateway]"), "{error}");
        assert!(!format!("{error} {error:?} {list:?}").contains("secret"));
    });
}

#[test]
fn a_bad_base_is_refused_without_being_quoted() {
    for base in ["secret", "ftp://host/secret", "http://me:secret@host", "http://host?key=secret"] {
        let build = || HttpPolicy::default().failover(&bases(base.into(), base.into()));
        let panic = std::panic::catch_unwind(build).unwrap_err();
        let message = panic.downcast_ref::<String>().unwrap();
        assert!(
            message.starts_with("the URL of endpoint 'primary' ") && !message.contains("secret")
        );
    }
}

#[cfg(feature = "middleware")]
#[test]
fn the_middleware_keeps_its_endpoints_under_a_requests_own_policy() {
    on_a_held_clock(async {
        let (primary, standby) = (Server::start([reply(503, "")]), healthy());
        let shared = over(&primary, &standby).assume_shared_credentials();
        let client = reqwest_middleware::ClientBuilder::new(http()).with(shared);
        let response = client.build().get(primary.url()).with_extension(policy()).send().await;
        assert_eq!(response.unwrap().text().await.unwrap(), "standby");
    });
}

#[test]
fn endpoints_that_only_the_inner_policy_has_are_refused() {
    on_a_held_clock(async {
        let (primary, standby) = (healthy(), healthy());
        let policy = policy().failover(&bases(primary.url(), standby.url()));
        let error = http().get(primary.url()).send_with(&policy).await.unwrap_err();
        assert!(error.to_string().contains("to `HttpPolicy::failover`"), "{error}");
        assert_eq!((primary.count(), standby.count()), (0, 0));
    });
}
