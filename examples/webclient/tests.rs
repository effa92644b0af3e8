//! The client's contracts: outcomes and request counts over sockets, and times on the paused clock.

use tokio::net::TcpSocket;

use crate::{
    call, play,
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
