//! With failover, a request goes to another endpoint whole or not at all, and only if it is public.

use std::sync::{Arc, Mutex};

use persevere::{Policy, schedule::immediate};
use persevere_reqwest::{HttpPolicy, SendWith};
use reqwest::{Client, Request, RequestBuilder};

use crate::{
    endpoints::{bases, healthy, over},
    server::{LOST, Server, Step, reply, reply_with},
    support::{http, on_a_held_clock, policy, secs},
};

const HEADERS: [&str; 8] = [
    "authorization",
    "cookie",
    "x-vault-token",
    "private-token",
    "x-amz-security-token",
    "ocp-apim-subscription-key",
    "x-functions-key",
    "x-tenant",
];

fn client_with(defaults: &[(&str, &str)]) -> Client {
    let headers = defaults.iter().map(|it| (it.0.parse().unwrap(), it.1.parse().unwrap()));
    Client::builder().no_proxy().default_headers(headers.collect()).build().unwrap()
}

/// The request has `mine` in it, and is retried with that where it has met a 503.
async fn assert_stays(request: impl FnOnce(String) -> RequestBuilder) {
    let (primary, standby) = (Server::start([reply(503, ""), reply(200, "primary")]), healthy());
    let response = request(primary.url()).send_with(over(&primary, &standby)).await.unwrap();
    assert_eq!(response.text().await.unwrap(), "primary");
    assert_eq!((primary.count(), standby.count()), (2, 0));
    assert!(primary.requests()[1].head.contains("mine"));
}

#[test]
fn a_header_of_any_name_stays_at_its_endpoint() {
    on_a_held_clock(async {
        for name in HEADERS {
            assert_stays(|url| http().get(url).header(name, "mine")).await;
        }
        let mut marked = http::HeaderValue::from_static("mine");
        marked.set_sensitive(true);
        assert_stays(|url| http().get(url).header("user-agent", &marked)).await;
        let client = Client::builder().no_proxy().user_agent(marked).build().unwrap();
        assert_stays(|url| client.get(url)).await;
    });
}

#[test]
fn a_clients_default_header_of_any_name_stays_at_its_endpoint() {
    on_a_held_clock(async {
        for name in HEADERS.into_iter().chain(["host"]) {
            assert_stays(|url| client_with(&[(name, "mine")]).get(url)).await;
        }
        for agent in [r"ends in \", r#"a"} }"#, r#"a\"}"#] {
            let client = client_with(&[("user-agent", agent), ("authorization", "mine")]);
            assert_stays(|url| client.get(url)).await;
        }
    });
}

#[test]
fn a_parameter_of_any_name_stays_at_its_endpoint() {
    on_a_held_clock(async {
        for query in ["key=mine", "q=1&sig=mine", "X-Amz-Signature=mine", "%6bey=mine", "mine"] {
            assert_stays(|url| http().delete(format!("{url}a?{query}"))).await;
        }
    });
}

#[test]
fn an_ordinary_request_goes_on_whole_but_for_its_host() {
    on_a_held_clock(async {
        let (primary, standby) = (Server::start([reply(503, "")]), healthy());
        let client = client_with(&[("user-agent", r#"shop "7", "x-key": "7""#)]);
        let target = "a?q=a+b%20c&pageSize=5&&sort_by=";
        let request = (client.put(primary.url() + target).body("{}"))
            .header("host", "mine.example")
            .header("content-type", "application/json")
            .header("if-match", "\"1\"")
            .header("idempotency-key", "7");
        request.send_with(over(&primary, &standby)).await.unwrap();

        let head = &standby.requests()[0].head;
        assert!(head.starts_with(&format!("PUT /{target} ")) && !head.contains("mine"), "{head}");
        for line in ["user-agent: shop", "content-type: app", "if-match: ", "idempotency-key: 7"] {
            assert!(head.contains(line), "{head}");
        }
    });
}

#[test]
fn the_error_says_what_kept_a_request_from_an_endpoint_and_shows_no_value() {
    on_a_held_clock(async {
        let (primary, standby) = (Server::start([reply(503, "")]), healthy());
        for (request, cause) in [
            (http().get(primary.url()).header("x-pass", "mine"), "the header `x-pass`"),
            (client_with(&[("x-pass", "mine")]).get(primary.url()), "the client's header `x-pass`"),
            (http().get(primary.url() + "?sig=mine"), "the parameter `sig`"),
            (http().get(primary.url() + "?mine=="), "the query"),
        ] {
            let error = request.send_with(over(&primary, &standby)).await.unwrap_err();
            let text = error.to_string();
            assert!(text.contains(&format!("standby: {cause} may be secret")), "{text}");
            assert!(!text.contains("mine") && error.attempts() == 3, "{text}");
        }
    });
}

#[test]
fn a_request_for_the_standby_stays_there_even_behind_the_same_proxy() {
    on_a_held_clock(async {
        let proxy = Server::start([503, 200, 503, 200].map(|status| reply(status, "")));
        let list = bases(proxy.url() + "a", proxy.url() + "b");
        let policy = HttpPolicy::new(policy()).failover(&list);
        for policy in [policy.clone(), policy.before_attempt(|request, _| async { Ok(request) })] {
            let request = http().get(proxy.url() + "b//c").basic_auth("me", Some("pw"));
            request.send_with(policy).await.unwrap();
        }

        assert_eq!(proxy.count(), 4);
        assert!(proxy.requests().iter().all(|it| it.head.starts_with("GET /b//c ")));
    });
}

#[test]
fn a_write_that_stays_at_its_endpoint_is_repeated_there_by_its_key() {
    on_a_held_clock(async {
        let (primary, standby) = (Server::start([LOST, reply(200, "")]), healthy());
        let post = http().post(primary.url()).bearer_auth("mine").header("idempotency-key", "7");
        post.send_with(over(&primary, &standby)).await.unwrap();
        assert_eq!((primary.count(), standby.count()), (2, 0));
    });
}

#[test]
fn the_rest_of_a_download_stays_too() {
    on_a_held_clock(async {
        for (defaults, counts) in [(&[("x-vault-token", "mine")][..], (3, 0)), (&[], (2, 1))] {
            let start = "HTTP/1.1 200 OK\r\netag: \"1\"\r\ncontent-length: 4\r\n\r\nab";
            let rest = || reply_with(206, "etag: \"1\"\r\ncontent-range: bytes 2-3/4\r\n", "cd");
            let primary = Server::start([Step::SendAndClose(start.into()), reply(503, ""), rest()]);
            let standby = Server::start([rest()]);
            let call = client_with(defaults).get(primary.url()).send_with(over(&primary, &standby));
            assert_eq!(call.stream_body(secs(9)).await.unwrap().text().await.unwrap(), "abcd");
            assert_eq!((primary.count(), standby.count()), counts);
        }
    });
}

#[cfg(feature = "middleware")]
#[test]
fn the_middleware_needs_a_promise_because_it_cannot_see_its_client() {
    on_a_held_clock(async {
        let (primary, standby) = (Server::start([reply(503, "")]), healthy());
        let client = reqwest_middleware::ClientBuilder::new(client_with(&[("x-pass", "mine")]));
        let client = client.with(over(&primary, &standby)).build();
        let error = client.get(primary.url()).send().await.unwrap_err();
        assert!(error.to_string().contains("`assume_no_client_credentials()`"), "{error}");
        assert_eq!((primary.count(), standby.count()), (0, 0));
    });
}

#[test]
fn the_endpoints_of_one_service_can_share_all_credentials() {
    on_a_held_clock(async {
        let (primary, standby) = (Server::start([reply(503, "")]), healthy());
        let request = client_with(&[("x-api-key", "mine")]).get(primary.url() + "?key=mine");
        let policy = over(&primary, &standby).assume_shared_credentials();
        request.header("cookie", "mine").send_with(policy).await.unwrap();
        assert_eq!(standby.requests()[0].head.matches("mine").count(), 3);
    });
}

#[test]
fn named_headers_and_parameters_go_on_and_each_endpoint_gets_its_own_key() {
    on_a_held_clock(async {
        let (primary, standby) = (Server::start([reply(503, "")]), healthy());
        let policy = without_waits(&primary, &standby).assume_public(["X-Tenant", "x-shop"]);
        let policy = policy.assume_public(["currency"]).before_attempt(|mut request, attempt| {
            request.headers_mut().insert("x-key", attempt.endpoint().unwrap().into());
            async { Ok(request) }
        });
        let request = || client_with(&[("x-shop", "7")]).get(primary.url() + "?currency=EUR");
        request().header("x-pass", "mine").send_with(&policy).await.unwrap_err();
        request().header("x-tenant", "north").send_with(&policy).await.unwrap();

        assert_eq!(standby.count(), 1);
        let head = &standby.requests()[0].head;
        for part in ["/?currency=EUR ", "x-shop: 7", "x-tenant: north", "x-key: 1"] {
            assert!(head.contains(part), "{head}");
        }
    });
}

/// A retry that a hook turns back waits without an event, which a held clock could not follow.
fn without_waits(primary: &Server, standby: &Server) -> HttpPolicy {
    let policy = Policy::new(secs(10)).schedule(immediate()).retries(2);
    HttpPolicy::new(policy).failover(&bases(primary.url(), standby.url()))
}

/// Its hook gives `change` the requests for the standby.
fn with_hook(primary: &Server, standby: &Server, change: fn(&mut Request)) -> HttpPolicy {
    without_waits(primary, standby).before_attempt(move |mut request, it| {
        if it.endpoint() == Some(1) {
            change(&mut request);
        }
        async { Ok(request) }
    })
}

fn set(request: &mut Request, name: &'static str, value: &str) {
    request.headers_mut().insert(name, value.parse().unwrap());
}

#[test]
fn a_request_goes_on_if_the_hook_replaces_or_removes_its_secret() {
    on_a_held_clock(async {
        let (primary, standby) = (Server::start([reply(429, "")]), healthy());
        let over = |change| with_hook(&primary, &standby, change);
        let replacing = over(|it| set(it, "authorization", "theirs"));
        let exchanging = over(|it| {
            it.headers_mut().remove("authorization");
            set(it, "x-api-key", "theirs");
        });
        let in_the_query = over(|it| it.url_mut().set_query(Some("key=theirs")));
        for (request, policy) in [
            (http().get(primary.url()).bearer_auth("mine"), &replacing),
            (http().post(primary.url()).bearer_auth("mine").body("order"), &replacing),
            (client_with(&[("authorization", "mine")]).get(primary.url()), &replacing),
            (http().get(primary.url()).bearer_auth("mine"), &exchanging),
            (http().get(primary.url() + "?key=mine"), &in_the_query),
        ] {
            let response = request.send_with(policy).await.unwrap();
            assert_eq!(response.text().await.unwrap(), "standby");
        }
        let heads = Vec::from_iter(standby.requests().iter().map(|it| it.head.clone()));
        assert!(heads.iter().all(|it| it.contains("theirs") && !it.contains("mine")), "{heads:?}");
        assert!(primary.requests().iter().all(|it| it.head.contains("mine")));
    });
}

#[test]
fn a_request_stays_if_the_hook_leaves_any_secret_in_it() {
    on_a_held_clock(async {
        let cookie = |url| http().get(url).header("cookie", "a=mine");
        let default = |url| client_with(&[("cookie", "mine")]).get(url);
        type Case = (fn(String) -> RequestBuilder, fn(&mut Request));
        let cases: [Case; 5] = [
            (cookie, |it| set(it, "x-api-key", "theirs")),
            (cookie, |it| set(it, "cookie", "b=theirs; a=mine")),
            (cookie, |it| _ = it.headers_mut().append("cookie", 7.into())),
            (default, |it| _ = it.headers_mut().remove("cookie")),
            (|url| http().get(url + "?k=a%20b"), |it| it.url_mut().set_query(Some("z=1&k=a+b"))),
        ];
        for (request, change) in cases {
            let (primary, standby) = (Server::start([reply(503, "")]), healthy());
            let policy = with_hook(&primary, &standby, change);
            let error = request(primary.url()).send_with(policy).await.unwrap_err();
            assert!(error.to_string().contains("may be secret"), "{error}");
            assert_eq!((error.attempts(), primary.count(), standby.count()), (3, 3, 0));
            assert_eq!(error.into_response().unwrap().status(), 503);
        }
    });
}

#[test]
fn a_request_that_stays_reports_its_endpoints_demand_and_does_not_evade_it() {
    on_a_held_clock(async {
        for has_hook in [false, true] {
            let primary = Server::start([reply_with(429, "retry-after: 60\r\n", "")]);
            let standby = healthy();
            let policy = match has_hook {
                true => with_hook(&primary, &standby, |_| {}),
                false => over(&primary, &standby),
            };
            for attempts in [1, 0] {
                let call = http().post(primary.url()).bearer_auth("mine").send_with(&policy);
                let error = call.await.unwrap_err();
                assert_eq!((error.attempts(), error.retry_after()), (attempts, Some(secs(60))));
                assert!(error.to_string().contains("may be secret"), "{error}");
                assert!(!error.outcome_unknown());
                assert_eq!(error.into_response().is_ok(), attempts == 1);
            }
            assert_eq!((primary.count(), standby.count()), (1, 0));
        }
    });
}

#[cfg(feature = "middleware")]
#[test]
fn the_middleware_still_keeps_a_requests_own_secret_after_the_promise() {
    on_a_held_clock(async {
        let (primary, standby) = (Server::start([reply(503, "")]), healthy());
        let policy = over(&primary, &standby).assume_no_client_credentials();
        let client = reqwest_middleware::ClientBuilder::new(http()).with(policy.clone()).build();
        client.get(primary.url()).bearer_auth("mine").send().await.unwrap_err();
        assert_eq!((primary.count(), standby.count()), (3, 0));
        client.get(primary.url()).send().await.unwrap();
        assert_eq!((primary.count(), standby.count()), (4, 1));

        // What can be seen outweighs the promise.
        let request = client_with(&[("x-pass", "mine")]).get(primary.url());
        request.send_with(policy).no_retry().await.unwrap_err();
        assert_eq!(standby.count(), 1);
    });
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn the_log_names_each_cause_once_while_all_endpoints_are_healthy() {
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN);
    // With only one subscriber, another test's thread could decide that nobody listens.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let subscriber = subscriber.with_writer(move || writer.clone()).finish();
    let _guard = tracing::subscriber::set_default(subscriber);
    on_a_held_clock(async {
        let (primary, standby, client) = (healthy(), healthy(), http());
        for policy in [over(&primary, &standby), with_hook(&primary, &standby, |_| {})] {
            let queries = ["page=1", "a%0Ab=mine", "a%0Ab=mine"].map(String::from);
            for query in queries.into_iter().chain((0..20).map(|n| format!("p{n}=mine"))) {
                client.get(format!("{}?{query}", primary.url())).send_with(&policy).await.unwrap();
            }
            let text = String::from_utf8(std::mem::take(&mut log.0.lock().unwrap())).unwrap();
            assert_eq!((text.lines().count(), text.matches(r"`a\nb`").count()), (16, 1), "{text}");
            assert!(!text.contains("mine") && !text.contains("page"), "{text}");
        }
    });
}

#[test]
fn the_rest_of_a_download_goes_on_with_the_key_that_the_hook_gives_it() {
    on_a_held_clock(async {
        let start = "HTTP/1.1 200 OK\r\netag: \"1\"\r\ncontent-length: 4\r\n\r\nab";
        let rest = reply_with(206, "etag: \"1\"\r\ncontent-range: bytes 2-3/4\r\n", "cd");
        let primary = Server::start([Step::SendAndClose(start.into()), reply(503, "")]);
        let standby = Server::start([rest]);
        let policy = with_hook(&primary, &standby, |it| set(it, "authorization", "theirs"));
        let call = http().get(primary.url()).bearer_auth("mine").send_with(policy);
        assert_eq!(call.stream_body(secs(9)).await.unwrap().text().await.unwrap(), "abcd");
        let head = &standby.requests()[0].head;
        assert!(head.contains("theirs") && !head.contains("mine"), "{head}");
    });
}
