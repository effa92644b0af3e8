use std::{
    future::pending,
    io::{Read, Write},
    net::{SocketAddr, TcpListener},
    thread,
};

use persevere::{
    ErrorKind,
    prelude::*,
    schedule::fixed,
    testing::{Verifier, hold_clock},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{Instant, sleep},
};

use crate::support::*;

/// Answers one connection with each byte, each a little late in real time.
fn serve(answers: &'static [u8]) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for (answer, mut socket) in answers.iter().zip(listener.incoming().flatten()) {
            socket.read_exact(&mut [0]).unwrap();
            thread::sleep(ms(20));
            socket.write_all(&[*answer]).unwrap();
        }
    });
    address
}

/// A zero is a refusal.
async fn ask(server: SocketAddr) -> Result<u8, &'static str> {
    let mut socket = TcpStream::connect(server).await.unwrap();
    socket.write_u8(1).await.unwrap();
    Some(socket.read_u8().await.unwrap()).filter(|&answer| answer != 0).ok_or("refused")
}

#[tokio::test(start_paused = true)]
async fn real_requests_take_no_virtual_time_and_their_waits_no_real_time() {
    let server = serve(&[0, 0, 0, 7]);
    let chain = defer(|| hold_clock(ask(server)))
        .timeout_each(ms(1))
        .retry_when(|error| !error.is_timeout(), fixed(secs(30)))
        .timeout_total(secs(91));
    // The waits alone would take longer than this limit.
    let verifier = Verifier::future(chain).real_limit(secs(60));
    verifier.expect_ok(7).expect_elapsed(secs(90)).verify().await;
}

#[tokio::test(start_paused = true)]
async fn without_a_hold_a_deadline_fires_before_the_server_can_answer() {
    let not_yet_accepting = TcpListener::bind("127.0.0.1:0").unwrap();
    let chain = ask(not_yet_accepting.local_addr().unwrap()).timeout_each(secs(3600));
    Verifier::future(chain).expect_err(ErrorKind::AttemptTimeout).verify().await;
}

#[tokio::test(start_paused = true)]
async fn the_clock_is_let_go_on_finishing_and_on_being_dropped() {
    let mut finished = Box::pin(hold_clock(tokio::task::yield_now()));
    finished.as_mut().await;
    let mut dropped = Box::pin(hold_clock(pending::<()>()));
    assert!(futures::poll!(dropped.as_mut()).is_pending());
    drop(dropped);

    let call = Script::new().succeed_after(secs(1), 7).call();
    Verifier::future(call).expect_ok(7).expect_elapsed(secs(1)).verify().await;
    drop(finished);
}

#[tokio::test(start_paused = true)]
async fn a_timer_under_a_hold_is_named_and_does_not_hang() {
    let began = Instant::now();
    let report = panic_of(hold_clock(sleep(secs(1))).real_limit(ms(50))).await;
    assert_says(&report, &["held the clock for 50ms", "No timer fires"]);
    assert_eq!(began.elapsed(), ms(0));
}
