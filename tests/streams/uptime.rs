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
