//! The time in which a call is ready to go on, and nobody polls it, is not the callee's.

use futures::{FutureExt, StreamExt, stream};
use persevere::breaker::{State, Trip};
use persevere::prelude::*;
use persevere::schedule::fixed;
use persevere::{ErrorKind::AttemptTimeout, Policy};

use super::*;
use crate::support::*;

/// A healthy call. Each step begins only when the one before has been polled to its end.
async fn steps(count: u32, each: u64) -> Result<(), u16> {
    for _ in 0..count {
        sleep(ms(each)).await;
    }
    Ok(())
}

/// The results of 40 calls, 8 at a time, for a consumer that spends `pause` on each. Every eighth
/// result is ready early, so the consumer turns to it while the others are running.
async fn buffered<F: Future<Output = Result<(), Error<u16>>>>(
    pause: u64,
    call: impl Fn() -> F,
) -> Vec<Result<(), ErrorKind>> {
    let calls = stream::iter(0..40).map(|number| match number % 8 {
        0 => sleep(ms(1)).map(Ok).left_future(),
        _ => call().right_future(),
    });
    let results = calls.buffered(8).map(|result| result.map_err(|error| error.kind()));
    results.then(|result| sleep(ms(pause)).map(move |()| result)).collect().await
}

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_of_buffered_calls_does_not_open_a_healthy_services_circuit() {
    for (pause, count, each) in
        [(1000, 2, 10), (250, 2, 10), (190, 4, 10), (1000, 2, 90), (1000, 3, 60)]
    {
        let breaker = breaker(Trip::consecutive(1));
        let (call, limit) = (|| defer(move || steps(count, each)), ms(200));
        let above = buffered(pause, || call().timeout_each(limit).circuit_breaker(&breaker)).await;
        assert!(
            above.contains(&Err(AttemptTimeout)),
            "a pause of {pause} ms is too short to matter"
        );
        buffered(pause, || call().circuit_breaker(&breaker).timeout_total(limit)).await;
        let retried = || call().timeout_each(limit).retry_when(|_| true, fixed(ms(150)).retries(3));
        buffered(pause, || retried().circuit_breaker(&breaker)).await;
        let policy = Policy::new(secs(10)).attempt_timeout(limit).circuit_breaker(&breaker);
        buffered(pause, || policy.run(move || steps(count, each))).await;
        assert_eq!(breaker.state(), State::Closed, "{pause} ms, {count} steps of {each} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hung_service_opens_it_whatever_the_consumers_pace() {
    for pause in [0, 1000] {
        let breaker = CircuitBreaker::builder(Trip::consecutive(12)).open_for(secs(999)).build();
        let service = Service::new([HANG]);
        let call = || defer(|| service.call()).timeout_each(ms(200)).circuit_breaker(&breaker);
        buffered(pause, call).await;
        assert_eq!(breaker.state(), State::Open);
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_trickles_opens_it_if_it_is_polled_promptly() {
    let breaker = breaker(Trip::consecutive(1));
    let call = defer(|| steps(999, 1)).timeout_each(ms(200)).circuit_breaker(&breaker);
    assert_eq!((ending(call.await).0, breaker.state()), (AttemptTimeout, State::Open));
}

#[tokio::test(start_paused = true)]
async fn slow_after_counts_until_the_answer_came_and_not_until_it_was_read() {
    for (takes, state) in [(199, State::Closed), (200, State::Open)] {
        let breaker = CircuitBreaker::builder(Trip::consecutive(1)).slow_after(ms(200)).build();
        let mut call = Box::pin(defer(|| steps(1, takes)).circuit_breaker(&breaker));
        assert!(futures::poll!(&mut call).is_pending());
        sleep(secs(9)).await;
        assert_eq!((call.await, breaker.state()), (Ok(()), state));
    }
}

#[tokio::test(start_paused = true)]
async fn nor_does_a_consumer_that_blocks_the_runtime_open_it() {
    let breaker = breaker(Trip::consecutive(1));
    let mut call = Box::pin(defer(|| steps(2, 10)).timeout_each(ms(200)).circuit_breaker(&breaker));
    assert!(futures::poll!(&mut call).is_pending());
    tokio::time::advance(secs(1)).await;
    assert_eq!((ending(call.await).0, breaker.state()), (AttemptTimeout, State::Closed));
}

#[tokio::test(start_paused = true)]
async fn two_breakers_in_one_chain_both_know() {
    let (host, region) = (breaker(Trip::consecutive(1)), breaker(Trip::consecutive(1)));
    let call = || defer(|| steps(2, 10)).timeout_each(ms(200)).circuit_breaker(&host);
    buffered(1000, || call().circuit_breaker(&region)).await;
    assert_eq!((host.state(), region.state()), (State::Closed, State::Closed));
}

#[test]
fn no_wake_up_from_another_thread_is_lost() {
    let breaker = breaker(Trip::consecutive(1));
    let (requests, incoming) = std::sync::mpsc::channel::<futures::channel::oneshot::Sender<u32>>();
    let server = std::thread::spawn(move || {
        incoming.iter().zip(0..).for_each(|(reply, number)| reply.send(number).unwrap())
    });
    for number in 0..2000 {
        let call = defer(|| {
            let (reply, answer) = futures::channel::oneshot::channel();
            requests.send(reply).unwrap();
            answer
        });
        assert_eq!(futures::executor::block_on(call.circuit_breaker(&breaker)), Ok(number));
    }
    drop(requests);
    server.join().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_wait_a_hook_or_a_fallback_that_is_over_and_unpolled_is_not_slow() {
    for (takes, state) in [(199, State::Closed), (200, State::Open)] {
        let breakers = [(); 3]
            .map(|()| CircuitBreaker::builder(Trip::consecutive(1)).slow_after(ms(200)).build());
        let flaky = || {
            defer_with(|it| std::future::ready(if it.number() == 1 { Err(503) } else { Ok(()) }))
        };
        let waits = flaky().retry_when(|_| true, fixed(ms(takes)));
        let hooked = flaky().retry_when(|_| true, fixed(ms(0))).before_retry(|_| steps(1, takes));
        let falls_back = flaky().fallback(|_| true, |_| steps(1, takes));
        let mut calls = Box::pin(futures::future::join3(
            waits.circuit_breaker(&breakers[0]),
            hooked.circuit_breaker(&breakers[1]),
            falls_back.circuit_breaker(&breakers[2]),
        ));
        assert!(futures::poll!(&mut calls).is_pending());
        sleep(secs(9)).await;
        assert_eq!(calls.await, (Ok(()), Ok(()), Ok(())));
        assert_eq!(breakers.each_ref().map(|breaker| breaker.state()), [state; 3]);
    }
}
