use persevere::breaker::{CircuitBreaker, Class, State, Trip};

use crate::support::*;

fn breaker(failures: u32) -> CircuitBreaker {
    CircuitBreaker::builder(Trip::consecutive(failures)).build()
}

async fn half_open() -> CircuitBreaker {
    let breaker = breaker(1);
    breaker.try_acquire().unwrap().failure("down");
    sleep(ms(60_000)).await;
    breaker
}

fn unless_rejected(error: &Error<u16>) -> bool {
    !error.is_rejected()
}

#[tokio::test(start_paused = true)]
async fn a_server_that_accepts_and_resets_refuses_hangs_or_closes_opens_it() {
    let accepts = || Script::new().connect_after(ZERO);
    for script in [
        accepts().fail_after(ZERO, 503),
        down(),
        accepts().hang(),
        Script::new().hang(),
        accepts().end_after(ZERO),
    ] {
        let feed = defer_connect(|| script.connect()).timeout_each(HOUR).fail_on_end(|| 410);
        let feed = feed
            .circuit_breaker(&breaker(5))
            .retry_when(unless_rejected, fixed(ms(10)).retries(50));
        let (kind, attempts, ..) = summary(drain(feed).await.1);
        assert_eq!((kind, attempts), (CircuitOpen, 5), "{script:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn one_that_sends_an_item_first_opens_it_only_with_healthy_after() {
    let script = Script::new().item_after(ZERO, 1).fail_after(ms(999), 503);
    let guarded = || defer_stream(|| script.stream()).circuit_breaker(&breaker(3));
    let waits = immediate().retries(9);
    assert_eq!(summary(drain(guarded().retry_when(unless_rejected, waits)).await.1).0, Failed);
    for (uptime, ending) in [(999, (Failed, 10)), (1000, (CircuitOpen, 3))] {
        let feed = guarded().healthy_after(ms(uptime)).retry_when(unless_rejected, waits);
        let (kind, attempts, ..) = summary(drain(feed).await.1);
        assert_eq!((kind, attempts), ending);
    }
}

/// How long `feed` holds the half-open circuit before it closes it.
async fn probe_takes(feed: impl Stream, breaker: &CircuitBreaker) -> u128 {
    let (began, mut reading) = (Instant::now(), pin!(feed.count()));
    while poll!(&mut reading).is_pending() && breaker.state() == State::HalfOpen {
        assert!(breaker.try_acquire().is_err() && began.elapsed() < HOUR);
        sleep(ms(100)).await;
    }
    assert_eq!(breaker.state(), State::Closed);
    began.elapsed().as_millis()
}

#[tokio::test(start_paused = true)]
async fn a_probe_closes_the_circuit_long_before_a_healthy_stream_ends() {
    let connected = || Script::new().connect_after(ms(100));
    let (talks, quiet) = (connected().item_after(ms(200), 1).hang(), connected().hang());
    let feed = |script: &Script, breaker: &CircuitBreaker| {
        let script = script.clone();
        defer_connect(move || script.connect()).timeout_connect(ms(500)).circuit_breaker(breaker)
    };
    let breaker = half_open().await;
    assert_eq!(probe_takes(feed(&talks, &breaker), &breaker).await, 300);
    let breaker = half_open().await;
    assert_eq!(probe_takes(feed(&quiet, &breaker), &breaker).await, 10_100);
    let breaker = half_open().await;
    assert_eq!(probe_takes(feed(&talks, &breaker).healthy_after(ms(2000)), &breaker).await, 2100);
}

#[tokio::test(start_paused = true)]
async fn a_connection_counts_once_and_is_not_cut_when_the_circuit_opens() {
    let (breaker, script) =
        (breaker(1), Script::new().item_after(ZERO, 1).item_after(HOUR, 2).fail_after(ZERO, 503));
    let mut feed = pin!(defer_stream(|| script.stream()).circuit_breaker(&breaker));
    assert_eq!(feed.next().await, Some(Ok(1)));
    breaker.try_acquire().unwrap().failure("another caller's");
    assert_eq!(summary(drain(feed).await.1).0, Failed);
    assert_eq!(breaker.state(), State::HalfOpen);
}

#[tokio::test(start_paused = true)]
async fn a_total_or_a_drop_that_ends_a_good_connection_counts_as_nothing_and_frees_the_probe() {
    let (breaker, script) = (half_open().await, Script::new().item_after(ZERO, 1).hang());
    let feed = || defer_stream(|| script.stream()).circuit_breaker(&breaker).healthy_after(HOUR);
    assert_eq!(summary(drain(feed().timeout_total(ms(5000))).await.1).0, TotalTimeout);
    assert_eq!(pin!(feed()).next().await, Some(Ok(1)));
    assert_eq!((breaker.state(), breaker.try_acquire().is_ok()), (State::HalfOpen, true));
}

#[tokio::test(start_paused = true)]
async fn under_an_item_limit_a_total_on_either_side_counts_only_if_no_item_has_come() {
    let connected = || Script::new().connect_after(ZERO);
    let (talks, silent) = (connected().item_after(ZERO, 1).hang(), connected().hang());
    for (script, state) in [(talks, State::Closed), (silent, State::Open)] {
        let feed = || defer_connect(|| script.connect()).timeout_each(HOUR);
        let (above, below) = (breaker(1), breaker(1));
        feed().timeout_total(ms(5000)).circuit_breaker(&below).healthy_after(HOUR).count().await;
        feed().circuit_breaker(&above).healthy_after(HOUR).timeout_total(ms(5000)).count().await;
        assert_eq!((above.state(), below.state()), (state, state), "{script:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn healthy_after_holds_when_a_classifier_follows_it() {
    let (breaker, script) = (breaker(1), Script::new().item_after(ZERO, 1).fail_after(ZERO, 503));
    let feed = defer_stream(|| script.stream()).circuit_breaker(&breaker).healthy_after(HOUR);
    feed.classify(|_| Class::Failure).count().await;
    assert_eq!(breaker.state(), State::Open);
}
