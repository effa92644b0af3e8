use crate::support::*;

#[tokio::test(start_paused = true)]
async fn an_attempt_is_told_its_number_and_the_nearest_deadline() {
    let (began, mut told) = (Instant::now(), Vec::new());
    let chain = defer_with(|attempt| {
        told.push((attempt.number(), attempt.remaining(), attempt.deadline()));
        pending::<()>()
    });
    let chain = chain
        .timeout_each(ms(300))
        .retry_when(always, fixed(ms(50)).retries(1))
        .retry_when(always, immediate());
    assert!(chain.timeout_total(ms(800)).await.is_err());
    let at =
        |number, remaining, deadline| (number, Some(ms(remaining)), Some(began + ms(deadline)));
    assert_eq!(told, [at(1, 300, 300), at(2, 300, 650), at(3, 150, 800)]);
}

#[tokio::test(start_paused = true)]
async fn the_deadline_is_right_whatever_the_timer_is_armed_for() {
    let (script, began, mut told) =
        (Script::new().fail_after(ms(10), 503), Instant::now(), Vec::new());
    let chain = defer_with(|attempt| {
        told.push((attempt.remaining().unwrap(), attempt.deadline().unwrap() - began));
        script.call()
    });
    assert_eq!(
        summary(chain.timeout_each(ms(300)).retry_when(always, immediate().retries(1)).await),
        (Failed, 2, 20, Some(503))
    );
    assert_eq!(told, [(ms(300), ms(300)), (ms(300), ms(310))]);
}

#[tokio::test(start_paused = true)]
async fn with_no_limit_there_is_no_deadline() {
    let told = defer_with(|attempt| ready((attempt.remaining(), attempt.deadline())));
    assert_eq!(told.timeout_each(Duration::MAX).timeout_total(None).await, Ok((None, None)));
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_told_its_total_but_not_its_limit_for_an_item() {
    let told = defer_stream(|| {
        with_attempt(|attempt| stream::iter([(attempt.number(), attempt.remaining())]))
    });
    assert_eq!(
        told.timeout_each(ms(10)).timeout_total(HOUR).collect::<Vec<_>>().await,
        [Ok((1, Some(HOUR)))]
    );
}

#[tokio::test(start_paused = true)]
async fn a_deadline_reaches_a_hidden_chain_only_if_it_is_passed_in() {
    for (passed_in, expected) in [(false, TotalTimeout), (true, Failed)] {
        let script = down();
        let outer = defer_with(|attempt| {
            let inner = defer(|| script.call()).retry_when(always, fixed(ms(60))).give_up_early();
            inner.timeout_total_at(attempt.deadline().filter(|_| passed_in))
        });
        assert_eq!(outer.timeout_total(ms(100)).await.unwrap_err().kind(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn connecting_and_the_stream_are_one_attempt() {
    let connections = Script::new().fail_after(ms(10), 503).hang().succeed_after(ms(60), 0);
    let feed =
        Script::new().item_after(ms(50), 1).end_after(ZERO).item_after(ms(30), 2).end_after(ms(90));
    let chain =
        defer_connect(|| connections.call().map(|connection| connection.map(|_| feed.stream())));
    Verifier::stream(chain.timeout_each(ms(100)).retry_when(always, immediate()))
        .expect_ok(2)
        .expect_elapsed(ms(300))
        .expect_end()
        .verify()
        .await;
    assert_eq!(starts(&connections), [0, 10, 110, 210]);
}

#[test]
fn an_infallible_stream_keeps_its_size_hint() {
    assert_eq!(stream::iter([1, 2, 3]).infallible().size_hint(), (3, Some(3)));
}

#[tokio::test(start_paused = true)]
async fn lent_state_and_the_attempt_come_together_in_a_spawned_task() {
    let task = tokio::spawn(async {
        let mut log = Vec::new();
        let call = defer_mut(&mut log, |mut log| {
            with_attempt(|attempt| async move {
                log.push(format!("{} {:?}", attempt.number(), attempt.remaining().unwrap()));
                std::future::pending::<Result<(), u16>>().await
            })
        });
        let _ = call
            .timeout_each(ms(30))
            .retry_when(|_| true, fixed(ms(5)))
            .before_retry_mut(|mut log, error| {
                let kind = error.kind();
                async move {
                    log.push(format!("undo {kind}"));
                    Ok(())
                }
            })
            .timeout_total(ms(50))
            .await;
        log
    });
    assert_eq!(task.await.unwrap(), ["1 30ms", "undo attempt timeout", "2 15ms"]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_waits_for_state_that_a_task_still_holds_but_not_past_the_total() {
    for (held, kind, elapsed) in
        [(ms(40), ErrorKind::Failed, ms(40)), (HOUR, ErrorKind::TotalTimeout, ms(100))]
    {
        let call = defer_mut(0u16, |mut count| {
            tokio::spawn(async move {
                tokio::time::sleep(held).await;
                *count += 7;
            });
            async { Err::<(), u16>(503) }
        });
        let error = call
            .retry_when(|_| true, fixed(ms(1)))
            .before_retry_mut(|count, _| async move { Err(*count) })
            .timeout_total(ms(100))
            .await
            .unwrap_err();
        assert_eq!((error.kind(), error.elapsed(), error.attempts()), (kind, elapsed, 1));
        assert_eq!(error.failure(), (kind == ErrorKind::Failed).then_some(&7));
    }
}

#[tokio::test(start_paused = true)]
async fn a_closure_or_an_async_fn_is_retried_without_defer() {
    async fn refused() -> Result<(), u16> {
        Err(503)
    }
    let task = tokio::spawn(async {
        let key = String::from("price");
        (|| async { Err::<(), _>(key.len()) })
            .retry_when(|error| error.failure() == Some(&5), fixed(ms(10)).retries(2))
            .await
    });
    let error = task.await.unwrap().unwrap_err();
    assert_eq!((error.attempts(), error.elapsed()), (3, ms(20)));
    let error = refused.retry_when(|_| true, fixed(ms(10)).retries(1)).await.unwrap_err();
    assert_eq!((error.attempts(), error.failure()), (2, Some(&503)));
}
