//! The uptime of a feed whose consumer seldom or never has to wait.

use persevere::breaker::{CircuitBreaker, State, Trip};
use tokio::time::sleep_until;

use crate::support::*;

/// A connection on which an item arrives after each `gap`, read or not, and then a failure.
fn feed(items: u32, gap: Duration) -> impl Stream<Item = Result<u32, u16>> {
    let began = Instant::now();
    let arrives = move |item| sleep_until(began + gap * item).map(move |()| Ok(item));
    stream::iter(1..=items).then(arrives).chain(stream::iter([Err(503)]))
}

/// How many connections are made, up to 10, and the state in which they leave a breaker.
async fn run(items: u32, gap: Duration, pause: Duration) -> (u32, State) {
    let (made, breaker) = (Cell::new(0), CircuitBreaker::builder(Trip::consecutive(6)).build());
    let chain = defer_stream(|| {
        made.set(made.get() + 1);
        feed(items, gap)
    });
    let chain = chain.circuit_breaker(&breaker).healthy_after(ms(60_000));
    let chain = chain.retry_when(always, exponential(ms(100)).retries(5));
    chain
        .take_while(|item| ready(item.is_ok() && made.get() < 10))
        .for_each(|_| sleep(pause))
        .await;
    (made.get(), breaker.state())
}

#[tokio::test(start_paused = true)]
async fn a_busy_feed_that_drops_once_a_day_lives_on_however_far_behind_its_consumer_is() {
    for (gap, pause) in [(0, 60_000), (60_000, 60_000), (60_000, 60_010), (60_000, 59_990)] {
        assert_eq!(run(1440, ms(gap), ms(pause)).await, (10, State::Closed), "{gap}, {pause}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_consumers_time_counts_up_to_each_hundredth_item() {
    let (healthy, unhealthy) = ((10, State::Closed), (6, State::Open));
    for (items, pause, expected) in [
        (99, 600_000, unhealthy),
        (100, 606, unhealthy),
        (100, 607, healthy),
        (199, 606, unhealthy),
        (200, 302, healthy),
        (1000, 1, unhealthy),
    ] {
        assert_eq!(run(items, ZERO, ms(pause)).await, expected, "{items} of {pause} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn beats_above_a_breaker_make_no_uptime_of_a_silence_that_ends_in_a_timeout() {
    let connected = || Script::new().connect_after(ZERO);
    for (script, state) in [
        (connected().hang(), State::Open),
        (connected().fail_after(ms(9999), 503), State::Open),
        (connected().fail_after(ms(80_500), 503), State::Closed),
    ] {
        let breaker = CircuitBreaker::builder(Trip::consecutive(1)).build();
        let feed = defer_connect(|| script.connect()).timeout_each(ms(90_000));
        feed.heartbeat(ms(500), || 0).circuit_breaker(&breaker).count().await;
        assert_eq!(breaker.state(), state, "{script:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_ends_while_the_consumer_has_an_event_counts_towards_slow_after_in_full() {
    for (wait, state) in [(199, State::Closed), (200, State::Open)] {
        let breaker = CircuitBreaker::builder(Trip::consecutive(1))
            .slow_after(ms(200))
            .open_for(Duration::MAX)
            .build();
        let script = down().succeed_after(ZERO, 1);
        let feed = defer_connect(|| script.connect()).retry_when(always, fixed(ms(wait)));
        feed.circuit_breaker(&breaker).connection_events().for_each(|_| sleep(HOUR)).await;
        assert_eq!(breaker.state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn the_time_that_a_repeated_call_spends_in_its_fallback_is_no_uptime() {
    let breaker = CircuitBreaker::builder(Trip::consecutive(1)).build();
    let fails_after = |wait| sleep(wait).map(|()| Err::<u32, u16>(503));
    let call = defer(|| fails_after(ms(10))).fallback(always, |_| fails_after(HOUR));
    call.repeat(fixed(ms(10))).circuit_breaker(&breaker).count().await;
    assert_eq!(breaker.state(), State::Open);
}

fn touchy() -> CircuitBreaker {
    CircuitBreaker::builder(Trip::consecutive(1)).open_for(Duration::MAX).build()
}

#[tokio::test(start_paused = true)]
async fn an_item_directly_after_a_beat_makes_uptime_of_the_silence_before_it() {
    let (breaker, script) = (touchy(), Script::new().item_after(ms(1200), 1).hang());
    let feed = defer_stream(|| script.stream()).timeout_each(ms(5000)).heartbeat(ms(1000), || 0);
    feed.circuit_breaker(&breaker).healthy_after(ms(1000)).for_each(|_| sleep(ms(500))).await;
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_silence_counts_once_it_ends_in_a_failure_that_is_retried_above() {
    for (silence, state) in [(999, State::Open), (1000, State::Closed)] {
        let script = Script::new().connect_after(ZERO).fail_after(ms(silence), 503);
        let (breaker, script) = (touchy(), script.fail_after(ZERO, 503));
        let feed = defer_connect(|| script.connect()).timeout_each(HOUR);
        let feed = feed.retry_when(always, fixed(ms(10)).retries(1));
        feed.circuit_breaker(&breaker).healthy_after(ms(1000)).count().await;
        assert_eq!(breaker.state(), state, "{silence} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn an_item_that_was_held_makes_no_uptime_of_a_silence_that_ends_in_a_timeout() {
    let (breakers, script) = ([touchy(), touchy()], Script::new().item_after(ZERO, 1).hang());
    let feed = || defer_stream(|| script.stream()).timeout_each(ms(5000));
    feed().batch(9, HOUR).circuit_breaker(&breakers[0]).healthy_after(ms(2000)).count().await;
    let calls = feed().map_concurrent(2, |_| sleep(HOUR));
    calls.circuit_breaker(&breakers[1]).healthy_after(ms(2000)).count().await;
    assert_eq!(breakers.map(|breaker| breaker.state()), [State::Open; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_its_alarm_sends_is_an_item() {
    let (breaker, script) = (touchy(), Script::new().item_after(ZERO, 1).fail_after(ms(50), 503));
    defer_stream(|| script.stream()).batch(9, ms(10)).circuit_breaker(&breaker).count().await;
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_failure_of_a_repeated_call_ends_its_uptime_although_the_retry_comes_at_once() {
    let (breaker, calls) = (touchy(), Cell::new(0));
    let call = || {
        let fails = calls.replace(calls.get() + 1) % 2 == 1;
        sleep(ms(100)).map(move |()| if fails { Err(503) } else { Ok(()) })
    };
    let polls = defer(call).retry_when(|_| calls.get() < 20, immediate()).repeat(fixed(ms(100)));
    polls.circuit_breaker(&breaker).healthy_after(ms(1000)).count().await;
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn the_wait_between_rounds_is_uptime_for_calls_and_not_for_connections() {
    let waits = fixed(HOUR).retries(1);
    let breakers = [touchy(), touchy()];
    let script = Script::new().connect_after(ZERO).end_after(ZERO).fail_after(ZERO, 503);
    let outputs = defer_connect(|| script.connect()).map_concurrent(2, ready).repeat(waits);
    outputs.circuit_breaker(&breakers[0]).healthy_after(ms(1000)).count().await;
    let script = Script::new().succeed_after(ZERO, 1).fail_after(ZERO, 503);
    let polls = defer(|| script.call()).repeat(immediate().retries(0));
    let outputs = polls.map_concurrent(1, ready).repeat(waits);
    outputs.circuit_breaker(&breakers[1]).healthy_after(ms(1000)).count().await;
    assert_eq!(breakers.map(|breaker| breaker.state()), [State::Open, State::Closed]);
}
