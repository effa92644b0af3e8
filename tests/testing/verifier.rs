//! What a verifier accepts.

use std::rc::Rc;

use persevere::{ErrorKind, prelude::*, schedule::fixed, testing::Verifier};
use tokio::{sync::oneshot, time::sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_verifier_of_a_borrowing_chain_can_be_spawned() {
    let task = tokio::spawn(async {
        let script = Script::new().fail_after(ms(100), 503).hang();
        let chain = defer(|| script.call())
            .timeout_each(ms(700))
            .retry_when(|_| true, fixed(ms(50)))
            .timeout_total(ms(1200));
        Verifier::future(chain)
            .expect_silence(ms(1199))
            .then(|| assert_eq!(script.drops(), [ms(850)]))
            .expect_err(ErrorKind::TotalTimeout)
            .expect_elapsed(ms(1200))
            .expect_end()
            .verify()
            .await;
        script.starts()
    });
    assert_eq!(task.await.unwrap(), [ms(0), ms(150), ms(900)]);
}

#[tokio::test(start_paused = true)]
async fn a_subject_need_not_be_send_unpin_or_static() {
    let local = Rc::new(1);
    let stream = async_stream::stream! {
        yield Err("an error need not be the last item");
        sleep(ms(5)).await;
        yield Ok(Rc::clone(&local));
    };
    let verifier = Verifier::stream(stream).expect_err_with(|error| error.contains("last"));
    verifier.expect_ok(Rc::new(1)).expect_end().expect_elapsed(ms(5)).verify().await;
}

#[tokio::test(start_paused = true)]
async fn an_event_at_the_very_end_of_a_silence_is_left_for_the_next_step() {
    let script = Script::new().succeed_after(ms(100), 7);
    let silent = || Verifier::future(script.call()).expect_silence(ms(60)).expect_silence(ms(40));
    silent().verify().await;
    silent().expect_ok(7).expect_elapsed(ms(100)).verify().await;
}

#[tokio::test(start_paused = true)]
async fn events_during_an_advance_keep_their_own_times() {
    let script = Script::new().item_after(ms(10), 1).item_after(ms(0), 2).end_after(ms(20));
    let verifier = Verifier::stream(script.stream()).advance(secs(1)).expect_elapsed(secs(1));
    let verifier = verifier.expect_ok(1).expect_ok_with(|&item| item == 2).expect_elapsed(ms(10));
    verifier.expect_end().expect_elapsed_in(ms(30)..=ms(30)).verify().await;
}

#[tokio::test(start_paused = true)]
async fn the_end_of_a_stream_needs_no_step() {
    let script = Script::new().item_after(ms(10), 1).end_after(ms(20));
    Verifier::stream(script.stream()).expect_ok(1).advance(secs(1)).verify().await;
}

#[tokio::test(start_paused = true)]
async fn a_stall_does_not_poll() {
    let script = Script::new().succeed_after(ms(10), 7);
    let verifier = Verifier::future(script.call()).stall(ms(50));
    verifier.expect_ok(7).expect_elapsed(ms(60)).verify().await;
}

#[tokio::test(start_paused = true)]
async fn a_closure_runs_between_its_steps() {
    let (send, receive) = oneshot::channel();
    let verifier = Verifier::future(receive).expect_silence(ms(30)).then(|| send.send(7).unwrap());
    verifier.expect_ok(7).expect_elapsed(ms(30)).verify().await;
}

#[tokio::test(start_paused = true)]
async fn cancelling_drops_the_subject_at_its_step() {
    let script = Script::new().hang();
    let verifier = Verifier::future(script.call()).expect_silence(ms(30)).cancel();
    verifier.advance(secs(1)).verify().await;
    assert_eq!(script.drops(), [ms(30)]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn real_time_has_the_same_steps() {
    let (send, receive) = oneshot::channel();
    let verifier = Verifier::future(receive).real_time().real_limit(secs(120));
    let verifier = verifier.expect_silence(ms(5)).advance(ms(1)).stall(ms(1));
    verifier.then(|| send.send(7).unwrap()).expect_ok(7).expect_elapsed(ms(7)).verify().await;
}

#[tokio::test(start_paused = true)]
async fn a_stream_of_plain_values_is_verified_like_one_of_results() {
    use futures::StreamExt;
    let script = Script::new().item_after(ms(10), 1).item_after(ms(20), 2).end_after(ms(5));
    let values = || Verifier::values(script.stream().map(Result::unwrap));

    let steps = values().expect_ok(1).expect_silence(ms(20)).expect_ok_with(|&it| it == 2);
    steps.expect_end().expect_elapsed(ms(35)).verify().await;
    assert_says(&panic_of(values().expect_ok(2).verify()).await, &["expect_ok(2)", "Ok(1)"]);
}
