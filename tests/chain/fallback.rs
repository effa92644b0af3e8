use crate::support::*;

#[tokio::test(start_paused = true)]
async fn it_answers_once_the_chain_above_has_given_up() {
    let script = down();
    let chain = defer(|| script.call()).retry_when(always, fixed(ms(10)).retries(2)).fallback(
        is(503),
        |error| {
            let attempts = error.attempts() as u8;
            sleep(ms(5)).map(move |()| Ok(attempts))
        },
    );
    Verifier::future(chain).expect_ok(3).expect_elapsed(ms(25)).verify().await;
}

#[tokio::test(start_paused = true)]
async fn a_value_and_an_error_that_does_not_match_pass_through() {
    let script = Script::new().succeed_after(ZERO, 7).fail_after(ZERO, 404);
    let call = || defer(|| script.call()).fallback(is(503), |_| ready(Ok(0)));
    assert_eq!(call().await, Ok(7));
    assert_eq!(summary(call().await), (Failed, 1, 0, Some(404)));
}

#[tokio::test(start_paused = true)]
async fn a_total_above_does_not_bound_the_answer_and_one_below_does() {
    let (script, answer) = (down(), Script::new().succeed_after(ms(500), 7));
    let waiting = || defer(|| script.call()).retry_when(always, fixed(HOUR)).timeout_total(ms(100));
    assert_eq!(waiting().fallback(always, |_| answer.call()).await, Ok(7));

    let mut cut = pin!(waiting().fallback(always, |_| answer.call()).timeout_total(ms(300)));
    assert_eq!(summary(cut.as_mut().await), (TotalTimeout, 1, 300, Some(503)));
    assert_eq!(answer.drops().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn no_answer_starts_at_a_deadline_below() {
    let script = Script::new().fail_after(ms(100), 503);
    let chain = defer(|| script.call()).fallback(always, |_| ready(Ok(7))).timeout_total(ms(100));
    assert_eq!(summary(chain.await), (TotalTimeout, 1, 100, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn the_answers_failure_is_the_chains_and_a_retry_starts_from_the_top() {
    let script = Script::new().fail_after(ZERO, 503).hang();
    let chain = defer(|| script.call())
        .fallback(always, |_| ready(Err(410)))
        .retry_when(is(410), fixed(ms(10)));
    assert_eq!(summary(chain.timeout_total(ms(100)).await), (TotalTimeout, 2, 100, Some(410)));
}

#[tokio::test(start_paused = true)]
async fn an_error_says_whether_it_is_the_fallbacks_also_from_a_nested_chain() {
    for (status, expected) in [(503, true), (404, false)] {
        let script = Script::new().fail_after(ZERO, status);
        let call = || defer(|| script.call()).fallback(is(503), |_| ready(Err(500)));
        assert_eq!(call().await.unwrap_err().is_from_fallback(), expected);
        assert_eq!(defer(call).flatten_errors().await.unwrap_err().is_from_fallback(), expected);
    }
}
