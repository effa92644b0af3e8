//! The client's contracts: outcomes and request counts over sockets, and times on the paused clock.

use std::time::Duration;

use persevere::{
    ErrorKind,
    testing::{Script, Verifier},
};
use reqwest::StatusCode;
use tokio::net::TcpSocket;

use crate::{
    call,
    client::{Failure, Limits, govern},
    play,
    scenarios::scenarios,
    server::{Reply, Server},
};

#[tokio::test]
async fn every_scenario_ends_as_it_should_after_the_right_number_of_requests() {
    for scenario in scenarios() {
        assert_eq!(play(&scenario).await.unwrap(), scenario.expected, "{}", scenario.title);
    }
}

#[tokio::test]
async fn a_given_url_is_called_under_the_same_policy() {
    let server = Server::start(&[Reply::Status(503), Reply::Status(200)]).await.unwrap();
    assert_eq!(call(server.url.as_str()).await.unwrap(), "ok");
    assert_eq!(server.requests(), 2);
}

#[tokio::test]
async fn a_url_that_cannot_be_called_gets_one_line_with_the_cause() {
    // Bound but not listening, so the port is ours and refuses.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();

    for (url, cause) in [
        ("not a\nurl".to_owned(), "is not a URL"),
        (format!("localhost:{}/value", address.port()), "does not begin with http://"),
        (format!("https://{address}/value"), "without TLS"),
        (format!("http://{address}/value?token=secret"), "refused"),
    ] {
        let message = call(&url).await.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
        assert!(!message.contains('\n') && !message.contains("secret"), "{message}");
    }
}

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// An exchange with no socket: the script's failures are statuses.
async fn exchange(script: &Script<&'static str, StatusCode>) -> Result<&'static str, Failure> {
    script.call().await.map_err(Failure::Status)
}

#[tokio::test(start_paused = true)]
async fn instant_503s_end_exactly_at_the_total_with_the_503_kept() {
    let script = Script::new().fail_after(ms(0), StatusCode::SERVICE_UNAVAILABLE);
    let limits = Limits { attempt: ms(1000), wait: ms(1000), total: ms(1500), ..Limits::default() };
    Verifier::future(govern(limits, || exchange(&script)))
        .expect_err_with(|error| {
            let kept = matches!(
                error.last_failure(),
                Some(Failure::Status(StatusCode::SERVICE_UNAVAILABLE))
            );
            error.kind() == ErrorKind::TotalTimeout && error.attempts() == 2 && kept
        })
        .expect_elapsed(ms(1500))
        .verify()
        .await;
    assert_eq!(script.starts(), [ms(0), ms(1000)]);
}

#[tokio::test(start_paused = true)]
async fn the_attempt_timeout_starts_again_for_the_retry() {
    let script = Script::new()
        .fail_after(ms(400), StatusCode::SERVICE_UNAVAILABLE)
        .succeed_after(ms(400), "ok");
    let limits = Limits { attempt: ms(500), wait: ms(200), total: ms(2000), ..Limits::default() };
    Verifier::future(govern(limits, || exchange(&script)))
        .expect_ok("ok")
        .expect_elapsed(ms(1000))
        .verify()
        .await;
    assert_eq!(script.starts(), [ms(0), ms(600)]);
}
