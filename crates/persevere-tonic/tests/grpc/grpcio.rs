//! Against Python's grpcio, which wraps gRPC's C core. `peer.py` explains its scripts.

use std::process::Stdio;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use persevere::{
    ErrorKind, Policy, deadline,
    schedule::{exponential, immediate},
};
use persevere_tonic::*;
use prices::{PricesClient, PricesServer, Query, Quote, Shop};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};
use tonic::{Code, Request, transport::Server};

use crate::raw::{read_body, send_page, send_quote};
use crate::streams::watch;
use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

fn python(arguments: &[&str]) -> Command {
    let mut command = Command::new("python3");
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/grpc/peer.py")).args(arguments);
    command.stdout(Stdio::piped()).kill_on_drop(true);
    command
}

async fn output_of(arguments: &[&str]) -> String {
    let output = python(arguments).spawn().unwrap().wait_with_output().await.unwrap();
    assert!(output.status.success(), "peer.py failed; its error is above");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

struct Peer {
    process: Child,
    port: String,
    client: Client,
}

impl Peer {
    async fn serve() -> Self {
        let mut process = python(&["serve"]).stdin(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let port = lines.next_line().await.unwrap().expect("peer.py failed; its error is above");
        Self { client: prices::client_for(port.parse().unwrap()), process, port }
    }

    /// What the server saw of each attempt for `item`.
    async fn report(&self, item: &str) -> String {
        let report = self.client.clone().get(Query::of(&format!("report {item}"))).await;
        report.unwrap_err().message().to_owned()
    }

    /// The code and the report of our call.
    async fn ours(&self, mode: Mode, script: &str) -> (Code, String) {
        let item = format!("ours-{mode:?} {script}");
        (our_code(mode, &self.client, &item).await, self.report(&item).await)
    }

    /// The same of grpcio's calls.
    async fn theirs(&self, mode: Mode, scripts: &[&str]) -> Vec<(Code, String)> {
        let items: Vec<_> = scripts.iter().map(|it| format!("theirs-{mode:?} {it}")).collect();
        let mut results = Vec::new();
        for (code, item) in their_codes(mode, &self.port, &items).await.into_iter().zip(&items) {
            results.push((code, self.report(item).await));
        }
        assert_eq!(results.len(), scripts.len());
        results
    }
}

/// Whether a client has the settings of `RETRY_POLICY`.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Mode {
    Retry,
    Plain,
}

async fn our_code(mode: Mode, client: &Client, item: &str) -> Code {
    let backoff = exponential(ms(10)).factor(2.0).max_delay(ms(50)).jitter_around(0.2);
    let policy = Policy::new(2 * HOUR).schedule(backoff).retries(3);
    let mut request = Request::new(Query::of(item));
    request.metadata_mut().insert("tenant", "a".parse().unwrap());
    let call = call_with(&policy, client, PricesClient::get, request);
    let call = match mode {
        Mode::Retry => call.retry_on([Code::Unavailable, Code::Aborted]),
        Mode::Plain => call,
    };
    call.await.map_or_else(|status| status.code(), |_| Code::Ok)
}

async fn their_codes(mode: Mode, port: &str, items: &[String]) -> Vec<Code> {
    let command = if mode == Mode::Retry { "retry" } else { "plain" };
    let arguments = [command, port].into_iter().chain(items.iter().map(String::as_str));
    let codes = output_of(&arguments.collect::<Vec<_>>()).await;
    codes.lines().map(|code| Code::from_bytes(code.as_bytes())).collect()
}

#[tokio::test]
#[ignore = "needs grpcio: run it under .ci/grpcio"]
async fn our_client_and_grpcios_make_the_same_attempts_with_the_same_headers() {
    // A pushback of zero is left out, because grpcio 1.86 stalls on it.
    let cases = [
        ("0", 1),
        ("14 0", 2),
        ("14 10 14 0", 4),
        ("14", 4),
        ("5", 1),
        ("14 3", 2),
        ("4 0", 1),
        ("8 0", 1),
        ("13 0", 1),
        ("1 0", 1),
        ("14:20 0", 2),
        ("14:1 14:5 10 0", 4),
        ("14:5", 4),
        ("14:-1 0", 1),
        ("14 14:soon 0", 2),
        ("14: 0", 1),
        ("14:1.5 0", 1),
        ("8:5 0", 1),
    ];
    let peer = Peer::serve().await;
    for mode in [Mode::Retry, Mode::Plain] {
        let theirs = peer.theirs(mode, &cases.map(|(script, _)| script)).await;
        for ((script, attempts), theirs) in cases.into_iter().zip(theirs) {
            let attempts = if mode == Mode::Retry { attempts } else { 1 };
            let sent = ["-,a,2h", "1,a,2h", "2,a,2h", "3,a,2h"][..attempts].join(" ");
            assert_eq!(peer.ours(mode, script).await, theirs, "{mode:?} {script}");
            assert_eq!(theirs.1, sent, "{mode:?} {script}");
        }
    }
}

#[derive(Debug, Clone, Copy)]
enum Fault {
    Close,
    Reset(h2::Reason),
    Page(u16),
}

/// Reads its first call and answers with `fault`. Gives its port, and a log of the calls.
async fn faulty_server(fault: Fault) -> (u16, Log<()>) {
    let (listener, calls) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Log::new());
    let (port, log) = (listener.local_addr().unwrap().port(), calls.clone());
    let serve = move |socket, log: Log<()>| async move {
        let Ok(mut connection) = h2::server::handshake(socket).await else { return };
        while let Some(Ok((request, mut respond))) = connection.accept().await {
            tokio::select! {
                _ = read_body(request.into_body()) => {}
                _ = std::future::poll_fn(|cx| connection.poll_closed(cx)) => return,
            }
            match (log.push(()), fault) {
                (0, Fault::Close) => return,
                (0, Fault::Reset(reason)) => respond.send_reset(reason),
                (0, Fault::Page(status)) => send_page(&mut respond, status, b"<html></html>"),
                _ => send_quote(&mut respond, 1, Code::Ok),
            }
        }
    };
    tokio::spawn(async move {
        loop {
            tokio::spawn(serve(listener.accept().await.unwrap().0, log.clone()));
        }
    });
    (port, calls)
}

/// Each client's code, and the number of calls that its server read.
async fn ours_and_theirs(mode: Mode, fault: Fault) -> [(Code, usize); 2] {
    let (port, our_calls) = faulty_server(fault).await;
    let ours = our_code(mode, &prices::client_for(port), "tea").await;
    let (port, their_calls) = faulty_server(fault).await;
    let theirs = their_codes(mode, &port.to_string(), &["tea".into()]).await[0];
    [(ours, our_calls.all().len()), (theirs, their_calls.all().len())]
}

#[tokio::test]
#[ignore = "needs grpcio: run it under .ci/grpcio"]
async fn our_client_and_grpcios_meet_the_faults_of_a_transport_alike() {
    for (fault, plain, retry) in [
        (Fault::Close, (Code::Unavailable, 1), (Code::Ok, 2)),
        (Fault::Reset(h2::Reason::INTERNAL_ERROR), (Code::Internal, 1), (Code::Internal, 1)),
        (Fault::Page(503), (Code::Unavailable, 1), (Code::Ok, 2)),
        (Fault::Page(404), (Code::Unimplemented, 1), (Code::Unimplemented, 1)),
    ] {
        for (mode, expected) in [(Mode::Plain, plain), (Mode::Retry, retry)] {
            assert_eq!(ours_and_theirs(mode, fault).await, [expected; 2], "{mode:?} {fault:?}");
        }
    }
}

/// A6 allows this retry, and `ARCHITECTURE.md` states the difference.
#[tokio::test]
#[ignore = "needs grpcio: run it under .ci/grpcio"]
async fn unlike_grpcio_we_need_no_retry_policy_to_resend_a_refused_stream() {
    let refusal = Fault::Reset(h2::Reason::REFUSED_STREAM);
    assert_eq!(
        ours_and_theirs(Mode::Plain, refusal).await,
        [(Code::Ok, 2), (Code::Unavailable, 1)]
    );
    assert_eq!(ours_and_theirs(Mode::Retry, refusal).await, [(Code::Ok, 2); 2]);
}

/// The documentation of `call_with` states this difference.
#[tokio::test]
#[ignore = "needs grpcio: run it under .ci/grpcio"]
async fn unlike_grpcio_we_retry_a_named_code_that_follows_headers() {
    let peer = Peer::serve().await;
    assert_eq!(
        peer.theirs(Mode::Retry, &["headers 0"]).await,
        [(Code::Unavailable, "-,a,2h".into())]
    );
    assert_eq!(peer.ours(Mode::Retry, "headers 0").await, (Code::Ok, "-,a,2h 1,a,2h".into()));
}

#[tokio::test]
#[ignore = "needs grpcio: run it under .ci/grpcio"]
async fn a_deadline_that_grpcio_enforces_too_is_the_chains_timeout() {
    let peer = Peer::serve().await;
    for limit in 30..50 {
        let policy = Policy::new(HOUR).attempt_timeout(ms(limit));
        let call = call_with(&policy, &peer.client, PricesClient::get, Query::of("ours hang"));
        let status = call.await.unwrap_err();
        assert_eq!(status.code(), Code::DeadlineExceeded, "{status}");
        assert_eq!(chain_error(&status).unwrap().kind(), ErrorKind::AttemptTimeout, "{status}");
    }
}

#[tokio::test]
#[ignore = "needs grpcio: run it under .ci/grpcio"]
async fn streams_resume_from_grpcio_and_are_sent_to_it() {
    let peer = Peer::serve().await;
    let quotes =
        watch(&peer.client).retry_when(retry_on([Code::Unavailable]), immediate().retries(3));
    let cents: Vec<_> = quotes.map_ok(|it| it.cents).take(10).try_collect().await.unwrap();
    assert_eq!(cents, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);

    let queries = stream::iter([1, 2, 3].map(|from| Query { from, ..tea() }));
    let sum = send_stream_with(&Policy::new(HOUR), &peer.client, PricesClient::sum, queries).await;
    assert_eq!(sum.unwrap().get_ref().cents, 6);
}

#[tokio::test]
#[ignore = "needs grpcio: run it under .ci/grpcio"]
async fn a_server_that_is_killed_in_a_call_is_unavailable() {
    let mut peer = Peer::serve().await;
    let policy = Policy::new(HOUR).no_retry();
    let call = call_with(&policy, &peer.client, PricesClient::get, Query::of("ours hang"));
    let call = tokio::spawn(call);
    while peer.report("ours hang").await.is_empty() {
        assert!(!call.is_finished());
    }
    peer.process.kill().await.unwrap();

    let status = call.await.unwrap().unwrap_err();
    assert_eq!((status.code(), outcome_unknown(&status)), (Code::Unavailable, true), "{status}");
}

#[tokio::test]
#[ignore = "needs grpcio: run it under .ci/grpcio"]
async fn our_layer_takes_the_deadline_of_grpcios_client() {
    fn hours_left() -> Quote {
        let left = deadline::current().unwrap() - tokio::time::Instant::now();
        Quote { cents: left.div_duration_f64(HOUR).round() as u64 }
    }
    let shop = Shop::default()
        .on_get(|request| async move {
            match &*request.get_ref().item {
                "hang" => std::future::pending().await,
                _ => Ok(hours_left()),
            }
        })
        .on_watch(|_| async {
            Ok(stream::iter([Ok(Quote { cents: 7 })]).chain(stream::pending()).boxed())
        });
    let serve = |layer: DeadlineLayer| {
        let (incoming, _) = prices::listen();
        let port = incoming.local_addr().unwrap().port().to_string();
        let server = Server::builder().layer(layer);
        tokio::spawn(server.serve_with_incoming(PricesServer::new(shop.clone()), incoming));
        port
    };

    let patient = serve(DeadlineLayer::new().default_timeout(3 * HOUR).max_timeout(5 * HOUR));
    for (timeout, expected) in [("7200", "2 OK"), ("null", "3 OK"), ("36000", "5 OK")] {
        assert_eq!(output_of(&["call", &patient, "Get", "tea", timeout]).await, expected);
    }
    // The client has no deadline of its own, so these endings are the layer's.
    let strict = serve(DeadlineLayer::new().max_timeout(ms(500)));
    assert_eq!(output_of(&["call", &strict, "Get", "hang", "null"]).await, "DEADLINE_EXCEEDED");
    assert_eq!(output_of(&["call", &strict, "Watch", "tea", "null"]).await, "7 DEADLINE_EXCEEDED");
}
