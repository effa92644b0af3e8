//! Credentials, paths and query strings stay out of errors, keys and events.

use std::{
    error::Error,
    fmt::Write,
    sync::{Arc, Mutex},
};

use persevere::observe::Event;
use persevere_reqwest::{HttpPolicy, SendWith};
use reqwest::{Method, Request, RequestBuilder};

use crate::{breakers::hosts, one_shot::one_shot, server::*, support::*};

fn secret_url(server: &Server) -> String {
    format!("http://SECRET:SECRET@{}/SECRET?key=SECRET#SECRET", server.address)
}

/// Everything that a failing call shows, after checking that no secret is in it.
async fn shown_by(request: RequestBuilder) -> String {
    let (log, hosts) = (Arc::new(Mutex::new(String::new())), hosts(3));
    let events = Arc::clone(&log);
    let observer = move |_: &str, event: &Event<'_>| {
        writeln!(events.lock().unwrap(), "{event:?}").unwrap();
    };
    let policy = HttpPolicy::new(policy().observe("log", observer)).circuit_breakers(&hosts);
    let call = request.bearer_auth("SECRET").send_with(&policy).read_body(100);
    let mut shown = format!("{call:?}\n");

    let error = call.await.unwrap_err();
    for cause in std::iter::successors(Some(&error as &dyn Error), |&error| error.source()) {
        writeln!(shown, "{cause}\n{cause:?}\n{cause:#?}").unwrap();
    }
    writeln!(shown, "{policy:?}\n{:?}\n{}", hosts.list(), log.lock().unwrap()).unwrap();
    assert!(!shown.contains("SECRET"), "{shown}");
    shown
}

#[test]
fn no_kind_of_failure_shows_a_secret() {
    on_a_held_clock(async {
        let steps = [
            reply_with(503, "set-cookie: SECRET\r\nretry-after: SECRET\r\n", "SECRET"),
            reply_with(302, "location: /SECRET?key=SECRET\r\n", ""),
            reply_with(302, "location: ftp://SECRET@127.0.0.1/SECRET?SECRET\r\n", ""),
            reply(200, "SECRET".repeat(100)),
            cut(200, "SECRET"),
            Step::Late(secs(10)),
            LOST,
        ];
        for server in
            steps.map(|step| Server::start([step])).into_iter().chain([Server::refusing()])
        {
            // Unlike `get`, `from_parts` leaves the credentials in the URL.
            for method in [Method::GET, Method::PUT] {
                let target = format!("{method} http://{}: ", server.address);
                let request = Request::new(method, secret_url(&server).parse().unwrap());
                let shown = shown_by(RequestBuilder::from_parts(http(), request)).await;
                assert!(shown.contains(&target), "{shown}");
            }
        }
    });
}

#[test]
fn a_mistyped_url_shows_no_secret() {
    on_a_held_clock(async {
        let hostless = Request::new(Method::GET, "user:SECRET@localhost/?SECRET".parse().unwrap());
        for request in [
            http().get("user:SECRET@localhost/?SECRET"),
            http().get("http://user:SECRET@localhost:port/?SECRET"),
            http().get("htp://user:SECRET@localhost/?SECRET"),
            RequestBuilder::from_parts(http(), hostless),
        ] {
            assert!(shown_by(request).await.contains("builder error"));
        }
    });
}

#[test]
fn a_url_deep_among_the_causes_shows_no_secret() {
    on_a_held_clock(async {
        let (source, server) = (Server::refusing(), Server::start([SILENT]));
        let download = http().get(secret_url(&source)).send().await.unwrap_err();
        assert!(download.to_string().contains("SECRET"));

        let shown = shown_by(http().put(server.url()).body(one_shot(vec![Err(download)]))).await;
        assert!(shown.contains(&format!("(http://{})", source.address)), "{shown}");
    });
}

#[test]
fn the_source_chain_still_reaches_the_operating_systems_error() {
    on_a_held_clock(async {
        let server = Server::refusing();
        let error = http().get(secret_url(&server)).send_with(policy()).await.unwrap_err();
        let root = std::iter::successors(error.source(), |&error| error.source()).last().unwrap();
        let kind = root.downcast_ref::<std::io::Error>().unwrap().kind();
        assert_eq!(kind, std::io::ErrorKind::ConnectionRefused);
    });
}

#[test]
fn a_body_that_fails_has_no_secret_but_the_url_that_reqwest_adds() {
    on_a_held_clock(async {
        let head = "HTTP/1.1 200 OK\r\netag: \"1\"\r\ncontent-length: 9\r\n\r\n";
        let resumable = vec![Step::SendAndClose(head.into()), LOST];
        for script in [vec![cut(200, "start")], vec![cut(501, "start")], resumable] {
            let server = Server::start(script);
            let call = http().get(secret_url(&server)).send_with(policy()).stream_body(secs(3));
            let response = call.await.or_else(persevere_reqwest::Error::into_response).unwrap();
            let error = response.text().await.unwrap_err().without_url();
            for cause in std::iter::successors(Some(&error as &dyn Error), |&it| it.source()) {
                assert!(!format!("{cause} {cause:?}").contains("SECRET"), "{cause:?}");
            }
        }
    });
}

#[test]
fn the_error_gives_the_url_when_it_is_asked() {
    on_a_held_clock(async {
        let server = Server::start([reply(503, "")]);
        let url = server.url() + "hooks/token?key=1";
        let error = http().post(&url).send_with(policy()).await.unwrap_err();
        assert_eq!(error.url().unwrap().as_str(), url);
    });
}

#[test]
fn an_error_of_the_hook_that_holds_the_url_shows_no_secret() {
    on_a_held_clock(async {
        #[derive(Debug, thiserror::Error)]
        #[error("cannot sign")]
        struct CannotSign(reqwest::Url);

        let server = Server::refusing();
        for in_debug_only in [true, false] {
            let policy = HttpPolicy::new(policy()).before_attempt(move |request, _| async move {
                Err(match in_debug_only {
                    true => CannotSign(request.url().clone()).into(),
                    false => format!("cannot sign <{}>", request.url()).into(),
                })
            });
            let error = http().get(secret_url(&server)).send_with(policy).await.unwrap_err();
            for cause in std::iter::successors(Some(&error as &dyn Error), |&it| it.source()) {
                let shown = format!("{cause} {cause:?}");
                assert!(shown.contains("cannot sign") && !shown.contains("SECRET"), "{shown}");
            }
        }
    });
}

#[test]
fn reqwests_own_errors_on_a_response_show_none_of_the_requests_credentials() {
    on_a_held_clock(async {
        // The last is the response of an error.
        for step in [cut(200, "a"), cut(404, "a"), cut(503, "a")] {
            let server = Server::start([step]);
            let query = "key=SECRET&page=2&access_token=SECRET";
            let url = format!("http://SECRET:SECRET@{}/a?{query}", server.address);
            let request = Request::new(Method::GET, url.parse().unwrap());
            let call = RequestBuilder::from_parts(http(), request).send_with(policy()).await;
            let response = call.unwrap_or_else(|error| error.into_response().unwrap());

            let hidden = "a?key=hidden-by-persevere&page=2&access_token=hidden-by-persevere";
            assert_eq!(response.url().as_str(), server.url() + hidden);
            let mut shown = format!("{response:?} {:?}", response.error_for_status_ref());
            let error = response.text().await.unwrap_err();
            write!(shown, "{error} {error:?}").unwrap();
            assert!(!shown.contains("SECRET"), "{shown}");
        }
    });
}

#[test]
fn a_response_keeps_the_credentials_that_a_redirect_has_given() {
    on_a_held_clock(async {
        let moved = reply_with(302, "location: /b?key=SECRET&token=given\r\n", "");
        let server = Server::start([moved, reply(200, "ok")]);
        let response = http().get(server.url() + "a?key=SECRET").send_with(policy()).await.unwrap();
        assert_eq!(response.url().as_str(), server.url() + "b?key=hidden-by-persevere&token=given");
        assert_eq!(response.content_length(), Some(2));
    });
}

#[test]
fn a_responses_url_is_requested_again_only_with_its_hidden_values() {
    on_a_held_clock(async {
        for name in ["key", "token", "api_key"] {
            let server = Server::start([reply(200, "")]);
            let read = http().get(format!("{}cache?{name}=a", server.url())).send_with(policy());
            let url = read.await.unwrap().url().clone();

            // Without the parameter, this would delete the whole cache.
            let delete = || http().delete(url.clone());
            let error = delete().send_with(policy()).await.unwrap_err();
            assert!(error.to_string().contains(&format!("the value of `{name}`")), "{error}");
            assert_eq!((server.count(), error.attempts(), error.outcome_unknown()), (1, 1, false));

            let restoring = HttpPolicy::new(policy());
            let restoring = restoring.before_attempt(move |mut request, _| async move {
                request.url_mut().query_pairs_mut().clear().append_pair(name, "a");
                Ok(request)
            });
            delete().send_with(restoring).await.unwrap();
            assert!(server.requests()[1].head.starts_with(&format!("DELETE /cache?{name}=a ")));
        }
    });
}
