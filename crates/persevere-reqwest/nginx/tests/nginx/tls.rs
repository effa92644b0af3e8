//! The failures to connect that only a client with TLS can meet.

use std::{io, sync::Arc};

use persevere::{StopReason, breaker::State};
use persevere_reqwest::SendWith;
use reqwest::Proxy;
use rustls::{
    RootCertStore, ServerConfig, ServerConnection,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::{guarded, server::*};

async fn ends_at_once(request: reqwest::RequestBuilder, cause: &str) {
    let (policy, hosts) = guarded(1);
    let error = request.send_with(policy).await.unwrap_err();
    assert!(error.to_string().contains(cause), "{error}");
    assert_eq!((error.attempts(), error.stop_reason()), (1, Some(StopReason::NotRetryable)));
    assert_eq!(hosts.list()[0].1.state(), State::Closed, "{error}");
}

#[tokio::test]
async fn tls_that_cannot_succeed_ends_the_call_at_once_and_is_not_counted() {
    let (tls, plain) = (Nginx::start(Protocol::Tls, ""), Nginx::start(Protocol::Http1, ""));
    let stranger = client_that_trusts_nobody().build().unwrap();
    ends_at_once(stranger.get(tls.url("")), "UnknownIssuer").await;
    let other_name = tls.url("").replace("127.0.0.1", "localhost");
    ends_at_once(tls.client().get(other_name), "not valid for name").await;
    ends_at_once(stranger.get(plain.url("").replace("http", "https")), "corrupt message").await;
}

/// A server that reads a request's head, if `reply` is not empty, and then closes the connection.
async fn closing_server(reply: &'static str) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut lines = BufReader::new(&mut stream).lines();
            while !reply.is_empty() && !lines.next_line().await.unwrap().unwrap().is_empty() {}
            stream.write_all(reply.as_bytes()).await.unwrap();
        }
    });
    address
}

#[tokio::test]
async fn a_proxys_407_ends_the_call_at_once_and_is_not_counted() {
    let proxy = closing_server("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n").await;
    let client = client_that_trusts_nobody().proxy(Proxy::all(format!("http://{proxy}")).unwrap());
    let request = client.build().unwrap().get(format!("https://{proxy}/"));
    ends_at_once(request, "proxy authorization required").await;
}

#[tokio::test]
async fn a_broken_handshake_and_a_proxys_503_are_retried_and_counted() {
    let proxy = closing_server("HTTP/1.1 503 Service Unavailable\r\n\r\n").await;
    let proxied = client_that_trusts_nobody().proxy(Proxy::all(format!("http://{proxy}")).unwrap());
    for client in [client_that_trusts_nobody(), proxied] {
        let url = format!("https://{}/certificate", closing_server("").await);
        let error = client.build().unwrap().get(url).send_with(guarded(3).0).await.unwrap_err();
        assert_eq!((error.attempts(), error.is_rejected()), (3, true), "{error}");
    }
}

/// nginx would answer 400. Other servers send an alert, which TLS 1.3 delivers after the handshake.
#[tokio::test]
async fn a_missing_client_certificate_ends_the_call_at_once_and_is_not_counted() {
    let nginx = Nginx::start(Protocol::Tls, "");
    let client = nginx.client();
    let certificate = |file| CertificateDer::from_pem_slice(nginx.read(file).as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(nginx.read("server.key").as_bytes()).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(certificate("ca.pem")).unwrap();
    let provider = CryptoProvider::get_default().expect("the client has installed one");
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let config = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_single_cert(vec![certificate("server.pem")], key);

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        let mut connection = ServerConnection::new(Arc::new(config.unwrap())).unwrap();
        connection.complete_io(&mut socket).unwrap_err();
        // Closing with bytes unread would reset the connection, and lose the alert.
        io::copy(&mut socket, &mut io::sink())
    });
    ends_at_once(client.get(url), "CertificateRequired").await;
}
