//! A verifier never hangs.

use std::{
    env,
    future::pending,
    io::{self, BufRead, BufReader},
    process::{Command, Stdio},
    sync::mpsc,
    task::Poll,
    thread,
    time::Duration,
};

use persevere::{prelude::*, schedule::fixed, testing::Verifier};

use crate::support::*;

type Answer = Result<u8, u16>;

async fn stopped_by_real_limit(subject: impl Future<Output = Answer>) -> String {
    let verifier = Verifier::future(subject).real_limit(ms(200)).expect_ok(1);
    let report = panic_of(verifier.verify()).await;
    assert_says(&report, &["the real-time limit of 200ms passed"]);
    report
}

#[tokio::test(start_paused = true)]
async fn a_subject_that_is_pending_for_ever_meets_the_default_limit() {
    let report = panic_of(Verifier::future(pending::<Answer>()).expect_ok(1).verify()).await;
    assert_says(&report, &["virtual-time limit of 86400s", "Nothing woke the subject"]);
}

#[tokio::test(start_paused = true)]
async fn a_subject_that_retries_for_ever_meets_the_virtual_limit() {
    let script = Script::new().fail_after(ms(0), 503);
    let chain = defer(|| script.call()).retry_when(|_| true, fixed(secs(1)));
    let report = panic_of(Verifier::future(chain).virtual_limit(secs(9)).expect_ok(1).verify());
    assert_says(&report.await, &["virtual-time limit of 9s", "retry for ever"]);
    assert_eq!(script.starts().len(), 10);
}

#[tokio::test(start_paused = true)]
async fn an_event_at_the_virtual_limit_is_in_time() {
    let after = |delay| {
        let task = tokio::spawn(Script::new().succeed_after(delay, 1).call());
        Verifier::future(task).virtual_limit(ms(50)).expect_ok(Ok(1)).verify()
    };
    after(ms(50)).await;
    assert_says(&panic_of(after(ms(51))).await, &["virtual-time limit of 50ms"]);
}

#[tokio::test(start_paused = true)]
async fn the_default_limit_leaves_room_for_the_times_that_steps_name() {
    let year = secs(365 * 86_400);
    let call = Script::new().succeed_after(year, 1).call();
    Verifier::future(call).expect_ok(1).expect_elapsed(year).verify().await;

    for (range, limit) in [(secs(1)..=secs(5), "86405s"), (secs(1)..=Duration::MAX, "86401s")] {
        let verifier = Verifier::future(pending::<Answer>()).expect_ok(1).expect_elapsed_in(range);
        assert_says(&panic_of(verifier.verify()).await, &[&format!("limit of {limit}")]);
    }
}

#[tokio::test(start_paused = true)]
async fn endless_times_do_not_overflow() {
    let verifier = Verifier::future(pending::<Answer>()).expect_silence(Duration::MAX);
    let verifier = verifier.virtual_limit(Duration::MAX).real_limit(Duration::MAX);
    assert_says(&panic_of(verifier.verify()).await, &["virtual-time limit of 914544000s"]);
}

#[tokio::test(start_paused = true)]
async fn a_subject_that_wakes_itself_for_ever_meets_the_real_limit() {
    let restless = std::future::poll_fn(|cx| {
        cx.waker().wake_by_ref();
        Poll::Pending
    });
    assert_says(&stopped_by_real_limit(restless).await, &["virtual time: 0ns"]);
}

#[tokio::test(start_paused = true)]
async fn a_subject_stuck_behind_a_blocking_task_meets_the_real_limit() {
    let stuck = async {
        let (_release, released) = mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || released.recv_timeout(secs(120)));
        pending().await
    };
    assert_says(&stopped_by_real_limit(stuck).await, &["`spawn_blocking`"]);
}

#[tokio::test(start_paused = true)]
async fn a_subject_that_blocks_past_the_real_limit_fails_when_it_returns() {
    let blocking = async {
        thread::sleep(ms(300));
        Ok(1)
    };
    assert_says(&stopped_by_real_limit(blocking).await, &["blocks the thread"]);
}

/// Runs itself as a child, whose subject blocks until the parent has read the warning.
#[tokio::test(start_paused = true)]
async fn a_subject_that_blocks_the_thread_is_named_while_it_blocks() {
    if env::var_os("BLOCKED_CHILD").is_some() {
        let (send, receive) = mpsc::channel();
        thread::spawn(move || send.send(io::stdin().lines().count()));
        let blocking = async { receive.recv_timeout(secs(60)).map(|_| 1).or(Err(0)) };
        stopped_by_real_limit(blocking).await;
        return;
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.arg("is_named_while_it_blocks").env("BLOCKED_CHILD", "1");
    let command = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);

    let warning = lines.find(|line| !line.is_empty()).unwrap();
    assert!(child.wait().unwrap().success());
    assert_says(&warning, &[file!(), "limit of 200ms", "something blocks its thread"]);
}

#[tokio::test(start_paused = true)]
async fn an_endless_ready_stream_is_read_only_as_far_as_the_steps_go() {
    let endless = || Verifier::stream(futures::stream::repeat(Answer::Ok(1)));
    endless().expect_ok(1).expect_ok(1).verify().await;

    let report = panic_of(endless().real_limit(ms(200)).advance(ms(1)).expect_end().verify()).await;
    assert_says(&report, &["real-time limit"]);
    assert!(report.lines().count() < 40, "{report}");
}

#[tokio::test]
async fn real_time_has_a_limit_too() {
    let verifier = Verifier::future(pending::<Answer>()).real_time().real_limit(ms(20));
    assert_says(&panic_of(verifier.expect_ok(1).verify()).await, &["limit of 20ms passed\n"]);
}

#[tokio::test(start_paused = true)]
async fn a_subject_that_retries_at_once_for_ever_meets_the_real_limit() {
    let chain = defer(|| async { Answer::Err(503) }).retry_when(|_| true, fixed(ms(0)));
    stopped_by_real_limit(async { chain.await.or(Err(0)) }).await;
}
