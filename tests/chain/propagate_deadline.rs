use std::panic::AssertUnwindSafe;

use persevere::{Policy, deadline};
use tokio::task::{LocalSet, spawn_local};

use crate::support::*;

/// The time until the current deadline, in milliseconds.
fn left() -> Option<u128> {
    deadline::current().map(|due| (due - Instant::now()).as_millis())
}

/// A client that knows nothing of its caller, and retries every 30 ms for ever.
async fn client(script: &Script) -> Result<u8, Error<u16>> {
    defer(|| script.call()).retry_when(always, fixed(ms(30))).await
}

/// The same, but it begins no wait that a deadline would cut.
async fn thrifty_client(script: &Script) -> Result<u8, Error<u16>> {
    Policy::new(HOUR).schedule(fixed(ms(30))).run(|| script.call()).await
}

#[tokio::test(start_paused = true)]
async fn each_attempt_sees_its_nearest_deadline_in_its_closure_and_at_any_depth() {
    let seen = RefCell::new(Vec::new());
    let attempt = || {
        seen.borrow_mut().push(left());
        let innermost = defer_with(|attempt| {
            seen.borrow_mut().extend([left(), attempt.remaining().map(|it| it.as_millis())]);
            pending::<()>()
        });
        defer_mut(Some(innermost), |mut chain| chain.take().unwrap()).timeout_total(HOUR)
    };
    let chain = defer(attempt).timeout_each(ms(100)).retry_when(Error::is_timeout, fixed(ms(10)));
    let error = chain.timeout_total(ms(150)).propagate_deadline().await.unwrap_err();
    assert_eq!((error.kind(), error.attempts()), (TotalTimeout, 2));
    assert_eq!(seen.take(), [100, 100, 100, 40, 40, 40].map(Some));
}

#[tokio::test(start_paused = true)]
async fn without_the_operator_nothing_changes() {
    let script = down();
    let chain = defer(|| {
        assert_eq!(left(), None);
        thrifty_client(&script)
    });
    let error = chain.timeout_total(ms(100)).await.unwrap_err();
    assert_eq!((error.elapsed(), error.last_failure()), (ms(100), None));
}

#[tokio::test(start_paused = true)]
async fn the_nearer_of_two_propagated_deadlines_holds() {
    for (inner, nearest) in [(50, 50), (500, 100)] {
        let middle = async { left() }.timeout_total(ms(inner)).propagate_deadline();
        let outer = defer_mut(Some(middle), |mut middle| middle.take().unwrap());
        assert_eq!(outer.timeout_total(ms(100)).propagate_deadline().await, Ok(Some(nearest)));
    }
}

#[tokio::test(start_paused = true)]
async fn no_attempt_starts_past_an_inherited_deadline() {
    let script = down();
    let late = async {
        block(ms(100));
        client(&script).await
    };
    let error = late.timeout_total(ms(100)).propagate_deadline().await.unwrap_err();
    assert_eq!((error.kind(), starts(&script)), (TotalTimeout, vec![]));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_whose_inner_chain_was_cut_has_timed_out() {
    let script = down();
    let chain = defer(|| client(&script)).timeout_each(ms(50));
    let chain = chain.retry_when(Error::is_timeout, fixed(ms(10)).retries(1));
    let error = chain.propagate_deadline().await.unwrap_err();
    assert_eq!(starts(&script), [0, 30, 60, 90]);
    assert_eq!(
        error.to_string(),
        "attempt deadline of 50ms passed after 2 attempts; \
         last failure: total deadline of 50ms passed after 2 attempts; last failure: 503"
    );
}

#[tokio::test(start_paused = true)]
async fn so_has_one_whose_inner_chain_gave_up_early_even_if_it_fails_later() {
    let script = down();
    let attempt = || async {
        let result = thrifty_client(&script).await;
        sleep(ms(5)).await;
        result.map_err(|error| error.into_failure().unwrap())
    };
    let chain = defer(attempt).timeout_each(ms(50));
    let chain = chain.retry_when(Error::is_timeout, fixed(ms(10)).retries(1));
    assert_eq!(summary(chain.propagate_deadline().await), (AttemptTimeout, 2, 80, Some(503)));
    assert_eq!(starts(&script), [0, 30, 45, 75]);
}

#[tokio::test(start_paused = true)]
async fn a_total_that_an_attempt_stands_for_passes_every_retry_and_fallback_above_it() {
    let script = down();
    let chain = || {
        let attempt = defer(|| thrifty_client(&script)).map_failure(|error| error.attempts());
        let retried = attempt.retry_when(|_| -> bool { panic!("asked") }, immediate());
        retried.fallback(|_| panic!("asked"), |_| ready(Ok(0))).timeout_total(ms(50))
    };
    assert_eq!(summary(chain().propagate_deadline().await), (TotalTimeout, 1, 30, Some(2)));
    let outer = chain().as_attempt().retry_when(Error::is_timeout, immediate().retries(1));
    assert_eq!(summary(outer.propagate_deadline().await), (AttemptTimeout, 2, 60, Some(2)));
}

#[tokio::test(start_paused = true)]
async fn so_does_a_nearer_total_of_a_chain_in_between() {
    let script = down();
    let attempt = defer(|| thrifty_client(&script));
    let middle = attempt.retry_when(|_| -> bool { panic!("asked") }, immediate());
    let answer = async {
        let error = middle.timeout_total(ms(40)).await.unwrap_err();
        (error.kind(), error.attempts(), error.elapsed())
    };
    assert_eq!(
        answer.timeout_total(ms(50)).propagate_deadline().await,
        Ok((TotalTimeout, 1, ms(30)))
    );
}

#[tokio::test(start_paused = true)]
async fn a_cut_shows_through_a_chain_in_between() {
    let script = down();
    let middle = || defer(|| thrifty_client(&script)).timeout_each(HOUR);
    let error = defer(middle).timeout_each(ms(50)).propagate_deadline().await.unwrap_err();
    assert_eq!((error.kind(), error.elapsed()), (AttemptTimeout, ms(30)));
    assert_eq!(error.last_failure().unwrap().kind(), TotalTimeout);
}

#[tokio::test(start_paused = true)]
async fn any_other_result_stands() {
    async fn kind(attempt: impl Future<Output = Result<u8, Error<u16>>>) -> Result<u8, ErrorKind> {
        attempt.timeout_total(ms(50)).propagate_deadline().await.map_err(|error| error.kind())
    }
    let (script, hung) = (down(), Script::new().hang());
    assert_eq!(kind(async { client(&script).await.or(Ok(7)) }).await, Ok(7));
    assert_eq!(kind(hung.call().timeout_total(ms(49))).await, Err(Failed));
    assert_eq!(
        kind(Script::new().fail_after(ms(50), 503).call().timeout_each(HOUR)).await,
        Err(Failed)
    );

    // It would have given up under its own total too.
    let told = |_: &Error<u16>| Verdict::RetryAfter(HOUR);
    assert_eq!(kind(Policy::default().apply(defer(|| script.call()), told)).await, Err(Failed));
}

#[tokio::test(start_paused = true)]
async fn a_flattened_timeout_keeps_the_wait_that_did_not_fit() {
    let script = down();
    let inner =
        || defer(|| script.call()).retry_when(|_| Verdict::RetryAfter(ms(500)), immediate());
    let chain = defer(inner).timeout_each(ms(50)).flatten_errors();
    let chain = chain.retry_when(Error::is_timeout, immediate().retries(1)).propagate_deadline();
    assert_eq!(summary(chain.await), (AttemptTimeout, 2, 500, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn a_fallback_sees_the_deadline_below_it() {
    let chain =
        defer(|| ready(Err(()))).timeout_each(ms(10)).fallback(always, |_| async { Ok(left()) });
    assert_eq!(chain.timeout_total(ms(50)).propagate_deadline().await, Ok(Some(50)));
}

#[tokio::test(start_paused = true)]
async fn it_leaks_to_no_neighbour_filter_or_task() {
    let attempt = || async {
        let local = LocalSet::new().run_until(async { spawn_local(async { left() }).await }).await;
        let spawned = tokio::spawn(async { left() }).await;
        assert_eq!((local.unwrap(), spawned.unwrap(), left()), (None, None, Some(50)));
        sleep(ms(10)).await;
        Err::<(), _>(503)
    };
    let chain = defer(attempt).retry_when(|_| left().is_some(), immediate());
    let neighbour = async {
        sleep(ms(5)).await;
        left()
    };
    let (result, seen) = tokio::join!(chain.timeout_total(ms(50)).propagate_deadline(), neighbour);
    assert_eq!((summary(result), seen, left()), ((Failed, 1, 10, Some(503)), None, None));
}

#[tokio::test(start_paused = true)]
async fn nor_is_it_left_behind_by_a_panic() {
    let outer = async {
        let inner = defer(|| -> std::future::Ready<()> { panic!("in the closure") });
        let inner = inner.timeout_total(ms(10)).propagate_deadline();
        assert!(AssertUnwindSafe(inner).catch_unwind().await.is_err());
        left()
    };
    assert_eq!(outer.timeout_total(ms(50)).propagate_deadline().await, Ok(Some(50)));
    assert_eq!(left(), None);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_outlives_the_attempt_is_free_of_it() {
    let mut feed = pin!(defer(|| sleep(ms(40))).repeat(immediate().retries(3)));
    assert!(feed.next().timeout_total(ms(50)).propagate_deadline().await.is_ok());
    assert_eq!(drain(feed).await, (vec![40, 80, 120], Ok(())));
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_always_ready_ends_at_an_inherited_deadline() {
    let busy = stream::repeat(1).inspect(|_| block(ms(20))).timeout_each(HOUR);
    let (times, end) =
        async { (drain(busy).await,) }.timeout_total(ms(50)).propagate_deadline().await.unwrap().0;
    assert_eq!((times, summary(end)), (vec![20, 40, 60], (TotalTimeout, 1, 60, None)));
}

#[tokio::test(start_paused = true)]
async fn a_carried_deadline_ends_the_chains_of_a_spawned_task() {
    let script = down();
    let attempt = || {
        let script = script.clone();
        let task = tokio::spawn(deadline::carry(async move { client(&script).await }));
        async { task.await.unwrap() }
    };
    let error = defer(attempt).timeout_each(ms(50)).propagate_deadline().await.unwrap_err();
    sleep(HOUR).await;
    assert_eq!((error.kind(), starts(&script)), (AttemptTimeout, vec![0, 30]));
}

#[tokio::test(start_paused = true)]
async fn shielded_clean_up_runs_after_the_deadline_and_changes_no_result() {
    let (script, undo) = (down(), Script::new().succeed_after(ZERO, 1));
    let attempt = async {
        let result = client(&script).await;
        assert_eq!(client(&undo).await.unwrap_err().attempts(), 0);
        assert_eq!(deadline::shield(client(&undo)).await, Ok(1));
        result
    };
    let error = attempt.timeout_each(ms(50)).propagate_deadline().await.unwrap_err();
    assert_eq!((error.kind(), error.elapsed(), undo.starts().len()), (AttemptTimeout, ms(50), 1));
}

#[tokio::test(start_paused = true)]
async fn it_can_be_spawned_with_borrowed_arguments() {
    async fn call(key: &str) -> Result<Option<u128>, u16> {
        Ok(left().filter(|_| !key.is_empty()))
    }
    let task = tokio::spawn(async {
        let key = String::from("key");
        let policy = Policy::new(ms(50)).propagate_deadline();
        let chain =
            defer(|| deadline::carry(call(&key))).timeout_total(ms(70)).propagate_deadline();
        (chain.await, policy.run(|| call(&key)).await)
    });
    assert_eq!(task.await.unwrap(), (Ok(Some(70)), Ok(Some(50))));
}

#[tokio::test(start_paused = true)]
async fn a_chain_in_between_times_out_by_its_own_limit_if_that_is_nearer() {
    let script = down();
    let inner = || defer(|| script.call()).retry_when(|_| Verdict::RetryAfter(HOUR), immediate());
    let middle =
        defer(inner).timeout_each(ms(20)).retry_when(Error::is_timeout, fixed(ms(5)).retries(1));
    let middle = middle.fallback(|error| error.kind() == AttemptTimeout, |_| ready(Ok(7)));
    let outer = PersevereExt::timeout_total(middle, ms(500)).propagate_deadline();
    assert_eq!((outer.await, starts(&script)), (Ok(7), vec![0, 5]));
}

#[tokio::test(start_paused = true)]
async fn as_attempt_renames_no_total_that_is_below_it() {
    let attempt = defer(|| pending::<()>().timeout_total(HOUR)).as_attempt();
    let error = attempt.timeout_total(ms(50)).propagate_deadline().await.unwrap_err();
    assert_eq!(error.kind(), TotalTimeout);
}

#[tokio::test(start_paused = true)]
async fn of_two_deadlines_that_are_due_together_the_total_is_the_one_that_an_attempt_stands_for() {
    let script = down();
    let chain = defer(|| thrifty_client(&script)).timeout_each(ms(50)).timeout_total(ms(50));
    let error = chain.propagate_deadline().await.unwrap_err();
    assert_eq!((error.kind(), error.elapsed()), (TotalTimeout, ms(30)));
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_would_end_just_at_the_inner_chains_own_total_is_not_blamed_on_the_outer() {
    let script = down();
    for (own_total, kind) in [(30, Failed), (31, TotalTimeout)] {
        let policy = Policy::new(ms(own_total)).schedule(fixed(ms(30)));
        let outer = defer(|| policy.run(|| script.call())).timeout_total(ms(20));
        assert_eq!(outer.propagate_deadline().await.unwrap_err().kind(), kind);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_after_a_carry_is_a_timeout_only_once_the_deadline_has_passed() {
    for (fails_at, kind) in [(49, Failed), (50, AttemptTimeout)] {
        let script = Script::new().fail_after(ms(fails_at), 503);
        let attempt = defer(|| deadline::carry(script.call())).timeout_each(ms(50));
        let result = attempt.propagate_deadline().await;
        assert_eq!(summary(result), (kind, 1, fails_at.into(), Some(503)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_carried_and_shielded_like_a_future_and_keeps_its_size_hint() {
    let readings = || stream::iter(0..2).map(|_| left());
    let wrap =
        async { (deadline::carry(readings()), deadline::shield(readings()).collect().await) };
    let (carried, shielded): (_, Vec<_>) =
        wrap.timeout_total(ms(50)).propagate_deadline().await.unwrap();
    assert_eq!(carried.size_hint(), (2, Some(2)));
    assert_eq!((carried.collect().await, shielded), (vec![Some(50); 2], vec![None; 2]));
}

#[tokio::test(start_paused = true)]
async fn a_shared_call_lasts_for_its_most_patient_caller() {
    for (first, second) in [(100, 10_000), (10_000, 100), (100, u64::MAX), (u64::MAX, 100)] {
        let script = Script::new().fail_after(ms(90), 503).succeed_after(ms(310), 7);
        let policy = Policy::default().schedule(fixed(ms(100)));
        let call = policy.run(|| script.call()).shared();
        let caller = |total| {
            let total = if total == u64::MAX { Duration::MAX } else { ms(total) };
            PersevereExt::timeout_total(call.clone(), total).propagate_deadline()
        };
        let (a, b) = tokio::join!(caller(first), caller(second));
        let (hurried, patient) = if first < second { (a, b) } else { (b, a) };
        assert_eq!((hurried.unwrap_err().elapsed(), patient), (ms(100), Ok(7)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_shared_call_ends_at_the_latest_of_its_callers_deadlines() {
    let script = Script::new().succeed_after(HOUR, 7);
    let call = script.call().timeout_total(HOUR).shared();
    let caller = |total| PersevereExt::timeout_total(call.clone(), ms(total)).propagate_deadline();
    let _ = tokio::join!(caller(300), caller(100));
    assert_eq!(drops(&script), [300]);
}
