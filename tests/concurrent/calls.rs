//! What a call gets, and what becomes of its failure or its panic.

use std::{panic::AssertUnwindSafe, rc::Rc};

use futures::TryStreamExt;
use persevere::{
    Policy,
    breaker::{CircuitBreaker, Trip},
    deadline,
    testing::Timeline,
};

use crate::*;

#[tokio::test(start_paused = true)]
async fn a_failure_is_an_output_and_the_stream_goes_on() {
    let call = |item: u64| wait(item).timeout_total(ms(25)).map(move |it| (item, it.is_ok()));
    in_both_forms!(stream::iter([90, 10, 20]), 2, call, |outputs| {
        let expected = [(10, Ok((10, true))), (25, Ok((90, false))), (30, Ok((20, true)))];
        assert_eq!(timed(outputs).await, expected);
    });
}

#[test]
#[should_panic(expected = "the `limit` of `map_concurrent` must be at least 1")]
fn a_limit_of_zero_is_refused() {
    let _ = stream::iter([1]).map_concurrent(0, wait);
}

#[tokio::test(start_paused = true)]
async fn the_largest_limit_runs_all_at_once() {
    in_both_forms!(stream::repeat(10).take(3000), usize::MAX, wait, |outputs| {
        let outputs = outputs.in_order().read_ahead(usize::MAX);
        assert_eq!(timed(outputs).await, vec![(10, Ok(10)); 3000]);
    });
}

#[tokio::test(start_paused = true)]
async fn the_largest_limit_on_an_endless_source_still_yields() {
    in_both_forms!(stream::iter(0..), usize::MAX, ready, |outputs| {
        assert_eq!(outputs.take(3).try_collect::<Vec<u64>>().await, Ok(vec![0, 1, 2]));
    });
}

#[tokio::test(start_paused = true)]
async fn a_panic_reaches_the_consumer_after_earlier_outputs_and_ends_the_other_calls() {
    let alive = Alive::default();
    let call = |item| alive.wait(item).inspect(|&item| assert!(item != 20, "bad item"));
    in_both_forms!(stream::iter([900, 20, 10, 5]), 3, call, |outputs| {
        let mut outputs = pin!(outputs);
        assert_eq!(outputs.next().await, Some(Ok(10)));
        assert_eq!(outputs.next().await, Some(Ok(5)));
        let panic = AssertUnwindSafe(outputs.next()).catch_unwind().await.unwrap_err();
        assert_eq!((panic.downcast_ref(), alive.count()), (Some(&"bad item"), 0));
        assert_eq!(timed(outputs).await, [(0, Err(Cancelled))]);
    });
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_does_not_swallow_a_panic() {
    let call = |item| wait(item).inspect(|&item| assert!(item != 20, "bad item"));
    in_both_forms!(stream::iter([10, 900, 20]), 3, call, |outputs| {
        let seen = paced(outputs.in_order().cancel_on(sleep(ms(50))), 100);
        assert!(AssertUnwindSafe(seen).catch_unwind().await.is_err());
    });
}

#[tokio::test(start_paused = true)]
async fn a_call_has_the_deadline_only_if_it_is_propagated() {
    let time_left = || deadline::current().map(|at| at - Instant::now());
    let call = move |item| wait(item).map(move |_| time_left());
    in_both_forms!(stream::iter([10]), 1, call, |outputs| {
        assert_eq!(timed(outputs.timeout_total(ms(100))).await, [(10, Ok(None))]);
    });
    in_both_forms!(stream::iter([10]), 1, call, |outputs| {
        let outputs = outputs.timeout_total(ms(100)).propagate_deadline();
        assert_eq!(timed(outputs).await, [(10, Ok(Some(ms(90))))]);
    });
    let handler = async {
        in_both_forms!(
            stream::iter([10]),
            1,
            |item| call(item).map(|it| it.is_some()),
            |outputs| {
                assert_eq!(timed(outputs).await, [(10, Ok(true))]);
            }
        );
    };
    handler.timeout_total(ms(100)).propagate_deadline().await.unwrap();
}

#[cfg(feature = "tracing")]
#[tokio::test(start_paused = true)]
async fn a_call_runs_in_the_span_in_which_it_was_made() {
    use tracing::{Instrument, Span, info_span};
    let _default = tracing::subscriber::set_default(tracing_subscriber::fmt().finish());
    let call = |item| wait(item).map(|_| Span::current().metadata().map(|span| span.name()));
    in_both_forms!(stream::iter([10, 10]), 1, call, |outputs| {
        let mut outputs = pin!(outputs);
        assert_eq!(outputs.next().instrument(info_span!("one")).await, Some(Ok(Some("one"))));
        assert_eq!(outputs.next().instrument(info_span!("two")).await, Some(Ok(Some("two"))));
    });
}

#[tokio::test(start_paused = true)]
async fn calls_that_wait_out_an_open_circuit_pause_the_batch() {
    for under_policy in [false, true] {
        let breaker = CircuitBreaker::builder(Trip::consecutive(3)).open_for(ms(30_000)).build();
        let policy = Policy::new(ms(5000)).circuit_breaker(&breaker);
        let (began, read) = (Instant::now(), Cell::new(0));
        let send = move || async move {
            sleep(ms(100)).await;
            if (ms(1000)..ms(100_000)).contains(&began.elapsed()) { Err(503) } else { Ok(()) }
        };
        let source = stream::iter(0..1000).inspect(|_| read.set(read.get() + 1));
        let outputs = source.map_concurrent(8, |_| {
            let (breaker, policy) = (breaker.clone(), policy.clone());
            async move {
                if under_policy {
                    let call = defer(|| policy.run(send)).flatten_errors();
                    call.retry_when(Error::is_rejected, fixed(ms(1000))).await
                } else {
                    let call = defer(send).circuit_breaker(&breaker);
                    let call = call.retry_when(Error::is_rejected, fixed(ms(1000)));
                    call.or_when(always, fixed(ms(1000)).retries(5)).await
                }
            }
        });
        let succeeded = outputs.filter(|output| ready(matches!(output, Ok(Ok(()))))).count();
        let read_in_outage = sleep(ms(99_000)).map(|()| read.get());
        assert_eq!(tokio::join!(succeeded, read_in_outage), (1000, 80), "{under_policy}");
    }
}

/// Only a call that was sent and got no answer fails: the 64 that were running, and two probes.
#[tokio::test(start_paused = true)]
async fn so_they_do_in_a_crowd_under_the_default_policy() {
    for (failure_takes, expected) in [(ms(100), vec![]), (HOUR, vec![TotalTimeout; 66])] {
        let breaker = CircuitBreaker::builder(Trip::consecutive(5)).build();
        let (policy, began) = (Policy::default().circuit_breaker(&breaker), Instant::now());
        let send = move || async move {
            let is_down = (ms(500)..ms(300_000)).contains(&began.elapsed());
            sleep(if is_down { failure_takes } else { ms(100) }).await;
            if is_down { Err(503) } else { Ok(()) }
        };
        let outputs = stream::iter(0..10_000).map_concurrent(64, |_| {
            let policy = policy.clone();
            async move {
                let call = defer(|| policy.run(send)).flatten_errors();
                call.retry_when(|error| error.kind() == CircuitOpen, fixed(ms(1000))).await
            }
        });
        let results: Vec<_> = outputs.try_collect().await.unwrap();
        let failed: Vec<_> =
            results.iter().filter_map(|it| Some(it.as_ref().err()?.kind())).collect();
        assert_eq!((results.len(), failed), (10_000, expected));
    }
}

#[tokio::test(start_paused = true)]
async fn scoped_calls_need_not_be_send() {
    let seen = Rc::new(RefCell::new(Vec::new()));
    let call = |item| wait(item).map(|item| seen.borrow_mut().push(item));
    let count = stream::iter([30, 10]).map_concurrent_scoped(2, call, StreamExt::count).await;
    assert_eq!((count, seen.take()), (2, vec![10, 30]));
}

#[tokio::test(start_paused = true)]
async fn both_forms_can_be_spawned_with_borrowed_arguments() {
    async fn length(text: &str) -> Result<usize, u16> {
        Ok(text.len())
    }
    async fn sums(words: &[String]) -> Result<(usize, usize), Error<u16>> {
        let source = || defer_stream(|| stream::iter(0..words.len()).map(Ok));
        let spawned = source()
            .retry_when(|_| true, immediate())
            .map_concurrent(2, |index| ready(words[index].len()))
            .in_order_by_key(|&index| words[index].as_str())
            .stop_on(pending::<()>());
        let scoped = source().map_concurrent_scoped(
            2,
            |index| defer(move || length(&words[index])).timeout_each(HOUR),
            |outputs| async move {
                let (mut outputs, mut sum) = (pin!(outputs.in_order().batch(2, HOUR)), 0);
                while let Some(lengths) = outputs.try_next().await? {
                    sum += lengths.into_iter().sum::<Result<usize, _>>()?;
                }
                Ok(sum)
            },
        );
        Ok((spawned.try_fold(0, |sum, length| ready(Ok(sum + length))).await?, scoped.await?))
    }
    let task = tokio::spawn(async { sums(&["a".into(), "bc".into(), "a".into()]).await });
    assert_eq!(task.await.unwrap(), Ok((4, 4)));
}

#[tokio::test(start_paused = true)]
async fn a_timeline_shows_each_output_also_after_the_source_has_failed() {
    let timeline = Timeline::new();
    let outputs = defer_stream(|| stream::iter([Ok(10), Ok(20), Err(503)]))
        .map_concurrent(3, |item| {
            wait(item).timeout_total(HOUR).observe(format!("item {item}"), timeline.clone())
        })
        .observe("feed", timeline.clone());
    assert_eq!(outputs.count().await, 3);
    let text = timeline.to_string();
    for part in ["2 items, failed: 503", "item 10", "item 20", "succeeded at 20ms"] {
        assert!(text.contains(part), "{part} is not in\n{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_sources_connection_can_be_reached_through_the_calls() {
    let script = Script::new().item_after(ms(1), 7).hang();
    let mut outputs = pin!(defer_connect(|| ready(Ok(script.stream()))).map_concurrent(2, ready));
    assert_eq!(outputs.next().await, Some(Ok(7)));
    assert!(outputs.as_mut().connection().is_some());
}
