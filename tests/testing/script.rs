use futures::{FutureExt, StreamExt};
use persevere::{prelude::*, testing::Fate};
use tokio::time::{Instant, sleep};

use crate::support::*;

#[test]
fn a_zero_delay_needs_no_runtime_and_the_last_attempt_repeats() {
    let script = Script::new().fail_after(ms(0), 503).succeed_after(ms(0), 7);
    let answers = [(); 3].map(|()| script.call().now_or_never());
    assert_eq!(answers, [Some(Err(503)), Some(Ok(7)), Some(Ok(7))]);
}

#[tokio::test(start_paused = true)]
async fn clones_share_their_place_and_their_record() {
    let script = Script::new().fail_after(ms(10), 503).hang().succeed_after(ms(5), 7).hang();
    let clone = script.clone();
    sleep(secs(1)).await;

    assert_eq!(tokio::spawn(script.call()).await.unwrap(), Err(503));
    assert!(clone.call().timeout_total(ms(20)).await.is_err());
    assert_eq!(script.call().await, Ok(7));
    let mut running = clone.call();
    assert!(futures::poll!(&mut running).is_pending());

    let record: Vec<_> = script.attempts().iter().map(|it| (it.start, it.end, it.fate)).collect();
    let expected = [
        (ms(0), Some(ms(10)), Fate::Failed),
        (ms(10), Some(ms(30)), Fate::Dropped),
        (ms(30), Some(ms(35)), Fate::Succeeded),
        (ms(35), None, Fate::Running),
    ];
    assert_eq!(record, expected);
    assert_eq!(clone.drops(), [ms(30)]);
}

#[test]
fn a_call_that_is_never_polled_never_starts() {
    let script = Script::new().hang();
    drop(script.call());
    assert_eq!(script.attempts(), []);
}

#[tokio::test(start_paused = true)]
async fn each_stream_plays_its_items_gaps_and_ending() {
    let script = Script::new().item_after(ms(10), 1).item_after(ms(0), 2).fail_after(ms(5), 503);
    let script = script.succeed_after(ms(1), 3).item_after(ms(7), 4).end_after(ms(2));
    let began = Instant::now();
    let play = || script.stream().map(|item| (began.elapsed(), item)).collect::<Vec<_>>();

    assert_eq!(play().await, [(ms(10), Ok(1)), (ms(10), Ok(2)), (ms(15), Err(503))]);
    assert_eq!(play().await, [(ms(16), Ok(3))]);
    assert_eq!(play().await, [(ms(23), Ok(4))]);
    assert_eq!(play().await, [(ms(32), Ok(4))]);
    assert_eq!(script.starts(), [ms(0), ms(15), ms(16), ms(25)]);
    assert_eq!(script.drops(), []);
}

#[test]
fn a_stream_with_no_ending_stays_open() {
    let mut stream = Script::new().item_after(ms(0), 1).stream();
    assert_eq!(stream.next().now_or_never(), Some(Some(Ok(1))));
    assert_eq!(stream.next().now_or_never(), None);
}

#[tokio::test]
async fn misuse_of_a_script_is_named() {
    assert_says(&panic_of(async { Script::new().call().await }).await, &["script is empty"]);
    let stream = Script::new().item_after(ms(0), 1);
    assert_says(&panic_of(async { stream.call().await }).await, &["use `stream()`"]);
}

#[tokio::test(start_paused = true)]
async fn values_and_errors_need_not_be_clone() {
    use std::io::{Error, ErrorKind::ConnectionReset};
    #[derive(Debug, PartialEq)]
    struct Response(u16);

    let script = persevere::testing::Script::<_, Error>::new()
        .fail_after_with(ms(10), || ConnectionReset.into())
        .succeed_after_with(ms(5), || Response(200));
    assert_eq!(script.call().await.unwrap_err().kind(), ConnectionReset);
    for _ in 0..2 {
        assert_eq!(script.call().await.unwrap(), Response(200));
    }
    assert_eq!(script.starts(), [ms(0), ms(10), ms(15)]);
}
