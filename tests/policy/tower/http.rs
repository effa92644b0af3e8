//! The layer around a real hyper client, and inside an axum app.

use std::{convert::Infallible, future::pending, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes, to_bytes},
    error_handling::HandleErrorLayer,
    http::{Method, Request, Response, StatusCode},
    routing::get,
};
use http_body_util::Full;
use hyper_util::{
    client::legacy::{self, Client},
    rt::TokioExecutor,
};
use persevere::{
    Error, ErrorKind, Policy, Verdict, schedule::immediate, testing::hold_clock, tower::PolicyLayer,
};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::watch,
    task::JoinHandle,
};
use tower::{Service, ServiceBuilder, ServiceExt};

use crate::support::*;

/// A loopback server that gives its answers in turn. `None` is an answer that never comes.
struct Server {
    url: String,
    bodies: watch::Sender<Vec<Bytes>>,
    task: JoinHandle<()>,
}

impl Server {
    async fn start(answers: &'static [Option<u16>]) -> Self {
        let bodies = watch::Sender::new(Vec::new());
        let received = bodies.clone();
        let app = Router::new().fallback(move |body: Bytes| {
            let answer = answers[received.borrow().len().min(answers.len() - 1)];
            received.send_modify(|bodies| bodies.push(body));
            async move {
                let Some(status) = answer else { return pending().await };
                (StatusCode::from_u16(status).unwrap(), format!("answer {status}"))
            }
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let task = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        Self { url, bodies, task }
    }

    fn bodies(&self) -> Vec<Bytes> {
        self.bodies.borrow().clone()
    }

    /// Once the server has `count` requests, moves the clock past any attempt's limit.
    async fn let_time_pass_after(&self, count: usize) {
        self.bodies.subscribe().wait_for(|bodies| bodies.len() >= count).await.unwrap();
        tokio::time::advance(ATTEMPT_TIMEOUT).await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Only the test moves the clock, and one that waits in vain fails at the hold's limit.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn on_a_held_clock(test: impl Future<Output = ()>) {
    hold_clock(test).real_limit(secs(120)).await;
}

const ATTEMPT_TIMEOUT: Duration = secs(100);

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("HTTP {}", .0.status())]
    Status(Box<Response<Body>>),
    #[error(transparent)]
    Transport(#[from] legacy::Error),
}

fn client<B>(
    copy: fn(&Request<B>) -> Option<Request<B>>,
) -> impl Service<Request<B>, Response = Response<Body>, Error = Error<Failure>>
where
    B: axum::body::HttpBody<Data = Bytes, Error: Into<tower::BoxError>> + Send + Unpin + 'static,
{
    let policy =
        Policy::new(secs(1000)).attempt_timeout(ATTEMPT_TIMEOUT).schedule(immediate()).retries(2);
    ServiceBuilder::new()
        .layer(PolicyLayer::new(policy, copy).retry_when(|_: &Error<Failure>| Verdict::Retry))
        .map_result(|result: Result<Response<_>, legacy::Error>| match result?.map(Body::new) {
            response if response.status().is_server_error() => {
                Err(Failure::Status(response.into()))
            }
            response => Ok(response),
        })
        .concurrency_limit(1)
        .service(Client::builder(TokioExecutor::new()).build_http())
}

fn if_idempotent(request: &Request<Full<Bytes>>) -> Option<Request<Full<Bytes>>> {
    request.method().is_idempotent().then(|| request.clone())
}

fn request(method: Method, url: &str) -> Request<Full<Bytes>> {
    Request::builder().method(method).uri(url).body("payload".into()).unwrap()
}

async fn text(response: Response<Body>) -> Bytes {
    to_bytes(response.into_body(), 1024).await.unwrap()
}

/// The response, whether it was a success or the last failure.
fn response(result: Result<Response<Body>, Error<Failure>>) -> Response<Body> {
    match result.map_err(Error::into_failure) {
        Ok(response) => response,
        Err(Ok(Failure::Status(response))) => *response,
        Err(other) => panic!("no response: {other:?}"),
    }
}

#[test]
fn hyper_resends_the_whole_request_and_the_last_response_is_there_to_read() {
    on_a_held_clock(async {
        for (answers, last) in
            [(&[Some(503), Some(500), Some(200)][..], "answer 200"), (&[Some(503)], "answer 503")]
        {
            let server = Server::start(answers).await;
            let result = client(if_idempotent).oneshot(request(Method::PUT, &server.url)).await;
            assert_eq!(text(response(result)).await, last);
            assert_eq!(server.bodies(), ["payload"; 3]);
        }
    });
}

#[test]
fn hyper_retries_a_refused_connection() {
    on_a_held_clock(async {
        // Bound and not listening, so the port is this test's own and refuses.
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let url = format!("http://{}/", socket.local_addr().unwrap());

        let error = client(if_idempotent).oneshot(request(Method::GET, &url)).await.unwrap_err();
        assert_eq!(error.attempts(), 3);
        assert!(
            error.failed_with(|failure| matches!(failure, Failure::Transport(e) if e.is_connect()))
        );
    });
}

#[test]
fn a_one_shot_body_is_sent_once_and_whole_and_its_answer_comes_back() {
    on_a_held_clock(async {
        for (answers, answer) in [(&[Some(200)], "answer 200"), (&[Some(503)], "answer 503")] {
            let server = Server::start(answers).await;
            let chunks =
                futures::stream::iter((0..=255).map(|byte| Ok::<_, Infallible>(vec![byte; 4096])));
            let upload = Request::put(&server.url).body(Body::from_stream(chunks)).unwrap();

            assert_eq!(text(response(client(|_| None).oneshot(upload).await)).await, answer);
            let whole: Vec<u8> = (0..=255).flat_map(|byte| [byte; 4096]).collect();
            assert!(server.bodies() == [whole]);
        }
    });
}

#[test]
fn a_post_that_is_stored_and_not_answered_is_sent_again_only_if_the_caller_opts_in() {
    on_a_held_clock(async {
        let server = Server::start(&[None, Some(200)]).await;
        let post = client(if_idempotent).oneshot(request(Method::POST, &server.url));
        let (result, ()) = tokio::join!(post, server.let_time_pass_after(1));
        assert_eq!(
            (result.unwrap_err().kind(), server.bodies().len()),
            (ErrorKind::AttemptTimeout, 1)
        );

        let server = Server::start(&[None, Some(200)]).await;
        let post = client(|any| Some(any.clone())).oneshot(request(Method::POST, &server.url));
        let (result, ()) = tokio::join!(post, server.let_time_pass_after(1));
        assert_eq!((result.unwrap().status(), server.bodies().len()), (StatusCode::OK, 2));
    });
}

#[test]
fn in_an_axum_app_a_hung_handler_is_retried_and_then_its_circuit_opens() {
    within_a_month(async {
        let script = Calls::new().hang().succeed_after(ZERO, "ok").hang();
        let policy =
            Policy::new(secs(5)).attempt_timeout(secs(3)).circuit_breaker(&breaker(2, secs(60)));
        let copy = |request: &Request<Body>| {
            let mut copy = Request::new(Body::empty());
            *copy.uri_mut() = request.uri().clone();
            (request.method() == Method::GET).then_some(copy)
        };
        let guard = ServiceBuilder::new()
            .layer(HandleErrorLayer::new(|error: Error<Infallible>| async move {
                if error.is_timeout() {
                    StatusCode::GATEWAY_TIMEOUT
                } else {
                    StatusCode::SERVICE_UNAVAILABLE
                }
            }))
            .layer(PolicyLayer::new(policy, copy));
        let handled = script.clone();
        let app =
            Router::new().route("/", get(async move || handled.call().await.unwrap())).layer(guard);

        for (status, attempts_so_far) in [(200, 2), (504, 4), (503, 4)] {
            let response = app.clone().oneshot(Request::new(Body::empty())).await.unwrap();
            assert_eq!(
                (response.status().as_u16(), script.starts().len()),
                (status, attempts_so_far)
            );
        }
    });
}

#[tokio::test(start_paused = true)]
async fn one_line_in_an_axum_app_bounds_every_call_of_a_handler() {
    let script = down();
    let upstream = script.clone();
    let handler = async move || {
        let policy = Policy::default().schedule(persevere::schedule::fixed(secs(2)));
        policy.run(|| upstream.call()).await.map_err(|error| error.to_string())
    };
    let guard = ServiceBuilder::new()
        .layer(HandleErrorLayer::new(|_: Error<Infallible>| async { StatusCode::GATEWAY_TIMEOUT }))
        .layer(PolicyLayer::new(Policy::new(secs(5)).propagate_deadline(), |_: &Request<Body>| {
            None
        }));
    let app = Router::new().route("/", get(handler)).layer(guard);

    let response = app.oneshot(Request::new(Body::empty())).await.unwrap();
    assert_eq!(to_bytes(response.into_body(), 100).await.unwrap(), "failed after 3 attempts: 503");
    assert_eq!(script.starts(), [0, 2, 4].map(secs));
}
