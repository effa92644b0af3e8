use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_total_cuts_an_attempt_and_keeps_the_failure_before() {
    let script = Script::new().fail_after(ms(100), 503).hang();
    let chain = defer(|| script.call())
        .timeout_each(ms(700))
        .retry_when(always, fixed(ms(50)))
        .timeout_total(ms(1200));
    let result = chain.await;
    assert_eq!(result.as_ref().unwrap_err().stop_reason(), Some(NoTimeLeft));
    assert_eq!(summary(result), (TotalTimeout, 3, 1200, Some(503)));
    assert_eq!((starts(&script), drops(&script)), (vec![0, 150, 900], vec![850, 1200]));
}

#[tokio::test(start_paused = true)]
async fn the_total_cuts_a_wait() {
    let script = down();
    Verifier::future(
        defer(|| script.call()).retry_when(always, fixed(HOUR)).timeout_total(ms(1500)),
    )
    .expect_silence(ms(1500))
    .expect_err(TotalTimeout)
    .expect_elapsed(ms(1500))
    .verify()
    .await;
}

#[tokio::test(start_paused = true)]
async fn within_lets_an_attempt_finish_and_a_total_does_not() {
    let script = Script::new().fail_after(ms(15_000), 503);
    let within = defer(|| script.call()).retry_when(always, immediate().within(ms(5000)));
    assert_eq!(summary(within.await), (Failed, 1, 15_000, Some(503)));
    let total = defer(|| script.call()).retry_when(always, immediate()).timeout_total(ms(5000));
    assert_eq!(summary(total.await), (TotalTimeout, 1, 5000, None));
}

#[test]
fn building_needs_no_runtime_and_budgets_start_at_the_first_poll() {
    let chain = defer(pending::<()>)
        .timeout_each(ms(70))
        .retry_when(always, immediate())
        .timeout_total(ms(100));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    runtime.block_on(async {
        sleep(HOUR).await;
        assert_eq!(summary(chain.await), (TotalTimeout, 2, 100, None));
    });
}

#[test]
fn a_call_that_never_waits_arms_no_timer() {
    // A timer would panic here, where there is no runtime.
    let mut answers = [Err(503), Err(503), Ok(7)].into_iter();
    let chain = defer(|| ready(answers.next().unwrap()))
        .timeout_each(HOUR)
        .retry_when(always, immediate())
        .timeout_total(HOUR);
    assert_eq!(chain.now_or_never(), Some(Ok(7)));
    assert_eq!(
        pending::<()>().timeout_each(None).timeout_total(Duration::MAX).now_or_never(),
        None
    );
}

#[tokio::test(start_paused = true)]
async fn a_zero_or_past_deadline_runs_nothing() {
    let (script, past) = (down(), Instant::now());
    sleep(ms(10)).await;
    let retried = || {
        defer(|| -> futures::future::Ready<Result<u8, u16>> { panic!("started") })
            .retry_when(always, immediate())
    };
    let nothing_ran = (TotalTimeout, 0, 0, None);
    assert_eq!(summary(retried().timeout_total(ZERO).await), nothing_ran);
    assert_eq!(summary(retried().timeout_total_at(past).await), nothing_ran);
    assert_eq!(summary(script.call().timeout_total_at(Instant::now()).await), nothing_ran);
    assert_eq!(summary(drain(script.stream().timeout_total(ZERO)).await.1), nothing_ran);
    assert_eq!(summary(drain(script.stream().timeout_total_at(past)).await.1), nothing_ran);
    assert_eq!(script.starts(), []);
}

#[tokio::test(start_paused = true)]
async fn an_instant_does_not_move_with_the_first_poll() {
    let chain = pending::<()>().timeout_total_at(Instant::now() + ms(1000));
    sleep(ms(300)).await;
    assert_eq!(
        chain.await.unwrap_err().to_string(),
        "total deadline of 700ms passed after 1 attempt"
    );
}

#[tokio::test(start_paused = true)]
async fn no_limit_is_too_long() {
    let year = 24 * 365 * HOUR;
    for limit in [
        None,
        Some(Duration::MAX),
        Some(Duration::from_secs(u64::MAX)),
        Some(584 * year),
        Some(30 * year),
    ] {
        let script = Script::new().item_after(HOUR, 1).item_after(HOUR, 2).end_after(ZERO);
        let (items, end) = drain(script.stream().timeout_each(limit).timeout_total(limit)).await;
        assert_eq!((items.len(), end), (2, Ok(())));
        assert_eq!(
            sleep(HOUR).timeout_each(limit).timeout_total(limit).timeout_total_at(None).await,
            Ok(())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_endless_wait_ends_at_the_total() {
    let script = down();
    let chain =
        defer(|| script.call()).retry_when(always, fixed(Duration::MAX)).timeout_total(HOUR);
    assert_eq!(summary(chain.await), (TotalTimeout, 1, 3_600_000, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn the_total_bounds_a_streams_whole_life_across_reconnects() {
    let script = Script::new().item_after(ms(300), 1).fail_after(ms(50), 503);
    let chain =
        defer_stream(|| script.stream()).retry_when(always, fixed(ms(50))).timeout_total(ms(1000));
    let (items, end) = drain(chain).await;
    assert_eq!((items, summary(end)), (vec![300, 700], (TotalTimeout, 3, 1000, Some(503))));
}

#[tokio::test(start_paused = true)]
#[should_panic = "polled after it finished"]
async fn a_finished_future_does_not_start_again() {
    let mut chain = pin!(defer(|| ready(7)));
    assert_eq!(chain.as_mut().await, Ok(7));
    let _ = chain.await;
}

#[tokio::test(start_paused = true)]
async fn a_waiting_chain_can_move_to_another_task() {
    let mut chain = Box::pin(pending::<()>().timeout_total(ms(100)));
    assert!(poll!(&mut chain).is_pending());
    assert_eq!(format!("{chain:?}"), "Chain { attempts: 1, finished: false, .. }");
    assert_eq!(summary(tokio::spawn(chain).await.unwrap()), (TotalTimeout, 1, 100, None));
}

#[tokio::test(start_paused = true)]
async fn a_finished_chain_leaves_no_timer_behind() {
    let mut chain = tokio_test::task::spawn(Box::pin(sleep(ms(10)).timeout_total(ms(100))));
    assert!(chain.poll().is_pending());
    sleep(ms(10)).await;
    assert!(chain.poll().is_ready());
    sleep(HOUR).await;
    assert!(!chain.is_woken());
}

#[test]
fn a_deadline_does_not_fire_early_when_its_first_runtime_shuts_down() {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap()
    };
    let mut chain = Box::pin(pending::<()>().timeout_total(HOUR));
    assert!(runtime().block_on(async { poll!(&mut chain) }).is_pending());
    assert!(runtime().block_on(chain).unwrap_err().elapsed() >= HOUR);
}

#[tokio::test(start_paused = true)]
async fn a_total_from_an_instant_is_named_in_whole_milliseconds() {
    let deadline = Instant::now() + ms(15);
    advance(Duration::from_micros(24)).await;
    let error = pending::<()>().timeout_total_at(deadline).await.unwrap_err();
    assert_eq!(error.to_string(), "total deadline of 15ms passed after 1 attempt");
}

#[tokio::test(start_paused = true)]
async fn the_timer_is_armed_at_most_a_year_ahead_and_the_deadline_is_still_exact() {
    let (began, days) = (Instant::now(), RefCell::new(Vec::new()));
    let attempt = std::future::poll_fn(|_| {
        days.borrow_mut().push(began.elapsed().as_secs() / 86_400);
        std::task::Poll::<()>::Pending
    });
    let total = ms(1 << 36) + 24 * HOUR;
    assert_eq!(attempt.timeout_total(total).await.unwrap_err().elapsed(), total);
    assert_eq!(days.take(), [0, 365, 730, 796]);
}
