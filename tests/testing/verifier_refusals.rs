//! Every kind of step can fail, and misuse is named.

use std::{cell::Cell, panic, task::Poll};

use persevere::{
    ErrorKind,
    prelude::*,
    testing::{ScriptStream, Verifier},
};
use tokio::time::Instant;

use crate::support::*;

type Steps = Verifier<'static, ScriptStream<u8, u16>, u8, u16>;

/// The subject gives 1 at 10 ms, fails at 30 ms and ends.
async fn refuses(steps: impl FnOnce(Steps) -> Steps, saying: &[&str]) {
    let subject = Script::new().item_after(ms(10), 1).fail_after(ms(20), 503).stream();
    assert_says(&panic_of(steps(Verifier::stream(subject)).verify()).await, saying);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_event_is_refused() {
    refuses(|v| v.expect_ok(2), &["expect_ok(2)", "got Ok(1) at 10ms"]).await;
    refuses(|v| v.expect_ok(1).expect_ok(1), &["step 2", "got Err(503) at 30ms"]).await;
    refuses(|v| v.expect_ok_with(|&item| item > 1), &["expect_ok_with", "got Ok(1)"]).await;
    refuses(|v| v.expect_err_with(|_| true), &["expect_err_with", "got Ok(1)"]).await;
    refuses(|v| v.expect_ok(1).expect_err_with(|&e| e == 500), &["step 2", "Err(503)"]).await;
    refuses(|v| v.expect_end(), &["expect_end()", "got Ok(1)"]).await;
    let past_the_end = |v: Steps| v.expect_ok(1).expect_err_with(|_| true).expect_ok(1);
    refuses(past_the_end, &["step 3", "got the end at 30ms"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_wrong_kind_is_refused() {
    let chain = Script::new().hang().call().timeout_each(ms(10));
    let report = panic_of(Verifier::future(chain).expect_err(ErrorKind::Failed).verify()).await;
    assert_says(&report, &["expect_err(Failed)", "AttemptTimeout"]);
}

#[tokio::test(start_paused = true)]
async fn an_early_event_breaks_a_silence_at_its_own_time() {
    refuses(|v| v.expect_silence(ms(11)), &["got Ok(1) at 10ms, 1ms too early"]).await;
    refuses(|v| v.expect_silence(secs(9)), &["at 10ms", "virtual time: 10ms"]).await;
    refuses(|v| v.expect_silence(ms(10)).expect_silence(ms(1)), &["step 2", "at 10ms"]).await;
    refuses(|v| v.advance(ms(15)).expect_silence(ms(1)), &["got Ok(1) at 10ms"]).await;
    let ended = |v: Steps| v.expect_ok(1).expect_err_with(|_| true).expect_silence(ms(1));
    refuses(ended, &["got the end at 30ms"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_wrong_time_is_refused() {
    for wrong in [ms(9), ms(11)] {
        refuses(|v| v.expect_ok(1).expect_elapsed(wrong), &["met at 10ms"]).await;
        refuses(|v| v.expect_ok(1).expect_elapsed_in(wrong..=wrong), &["met at 10ms"]).await;
    }
    refuses(|v| v.advance(ms(20)).expect_ok(1).expect_elapsed(ms(20)), &["met at 10ms"]).await;
    refuses(|v| v.stall(ms(20)).expect_ok(1).expect_elapsed(ms(10)), &["met at 30ms"]).await;
}

#[tokio::test(start_paused = true)]
async fn an_event_that_no_step_takes_is_refused() {
    let saying = ["no step expects", "got Err(503) at 30ms"];
    refuses(|v| v.expect_ok(1).advance(secs(1)), &saying).await;
    refuses(|v| v.expect_ok(1).advance(secs(1)).cancel(), &saying).await;
}

#[tokio::test(start_paused = true)]
async fn a_closure_can_fail_and_a_cancelled_subject_gives_nothing() {
    refuses(|v| v.expect_ok(1).then(|| panic!("my own check")), &["my own check"]).await;
    refuses(|v| v.cancel().expect_ok(1), &["step 2", "was cancelled"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_lost_wake_up_is_not_hidden_by_the_verifiers_own() {
    let due = Instant::now() + ms(5);
    let forgetful = std::future::poll_fn(|_| match Instant::now() < due {
        true => Poll::Pending,
        false => Poll::Ready(Ok::<u8, u16>(7)),
    });
    let verifier = Verifier::future(forgetful).expect_silence(ms(10)).expect_ok(7);
    assert_says(&panic_of(verifier.verify()).await, &["Nothing woke the subject"]);
}

#[tokio::test(start_paused = true)]
async fn a_report_has_the_step_its_line_the_time_and_the_history() {
    thread_local!(static PANICKED_AT: Cell<Option<(String, u32)>> = const { Cell::new(None) });
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        PANICKED_AT.set(info.location().map(|at| (at.file().to_owned(), at.line())));
        usual(info);
    }));

    let subject = Script::new().item_after(ms(10), 1).fail_after(ms(20), 503).stream();
    let (verifier, line) = (Verifier::stream(subject).expect_ok(1).expect_ok(2), line!());
    let report = panic_of(async { verifier.expect_end().verify().await }).await;

    let expected = format!(
        "step 2 of 3 failed: expect_ok(2)
  written at {}:{line}:68
  got Err(503) at 30ms
  virtual time: 30ms
history:
      10ms  got Ok(1)
      10ms  passed expect_ok(1)
      30ms  got Err(503)",
        file!()
    );
    assert_eq!(report, expected);
    assert_eq!(PANICKED_AT.take(), Some((file!().to_owned(), line + 1)));
}

#[tokio::test(start_paused = true)]
async fn a_long_history_keeps_its_first_and_last_sixteen_lines() {
    let got = |item| format!("\n       0ns  got Ok({item})");
    for (items, gap) in [(32, ""), (35, "\n         …  3 more")] {
        let script = (0..items).fold(Script::new(), |script, item| script.item_after(ms(0), item));
        let verifier = Verifier::stream(script.stream()).virtual_limit(ms(1));
        let report = panic_of(verifier.advance(secs(1)).expect_end().verify()).await;

        let first: String = (0..16).map(got).collect();
        let last: String = (items - 16..items).map(got).collect();
        assert_eq!(report.split_once("history:").unwrap().1, first + gap + &last);
    }
}

#[tokio::test(start_paused = true)]
async fn steps_that_check_nothing_are_misuse() {
    refuses(|v| v, &["no expectations", file!()]).await;
    refuses(|v| v.advance(ms(1)).cancel(), &["no expectations"]).await;
    refuses(|v| v.expect_elapsed(ms(0)), &["does not wait"]).await;
}

#[tokio::test]
async fn the_wrong_clock_is_always_named_and_the_right_one_never() {
    let ready = || Verifier::future(async { Ok::<u8, u16>(1) }).expect_ok(1);
    for _ in 0..50 {
        assert_says(&panic_of(ready().verify()).await, &["the clock is not paused"]);
        ready().real_time().verify().await;
        tokio::time::pause();
        assert_says(&panic_of(ready().real_time().verify()).await, &["the clock is paused"]);
        ready().verify().await;
        tokio::time::resume();
    }
}

#[test]
fn a_missing_runtime_is_named() {
    futures::executor::block_on(refuses(|v| v.expect_ok(1), &["not inside a tokio runtime"]));
}

#[tokio::test]
async fn real_time_refuses_too() {
    let ready = || Verifier::future(async { Ok::<u8, u16>(1) }).real_time();
    let early = panic_of(ready().expect_ok(1).expect_elapsed(secs(600)).verify()).await;
    assert_says(&early, &["expect_elapsed(600s)", "real time:"]);
    assert_says(&panic_of(ready().expect_silence(secs(600)).verify()).await, &["too early"]);
}
