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
async fn a_connection_that_its_consumer_ends_is_a_success_if_it_gave_an_item_and_else_nothing() {
    let connected = || Script::new().connect_after(ZERO);
    let (talks, quiet) = (connected().item_after(ZERO, 1).hang(), connected().hang());
    for (script, state) in [(talks, State::Closed), (quiet, State::HalfOpen)] {
        let source = || defer_connect(|| script.connect());
        let feed = |breaker| source().circuit_breaker(breaker).healthy_after(HOUR);
        let mut breakers = Vec::new();
        for _ in 0..6 {
            breakers.push(half_open().await);
        }
        feed(&breakers[0]).take_until(sleep(ms(50))).count().await;
        feed(&breakers[1]).timeout_total(ms(50)).count().await;
        feed(&breakers[2]).cancel_on(sleep(ms(50))).count().await;
        feed(&breakers[3]).stop_on(sleep(ms(50))).count().await;
        let (timed, cancelled) =
            (source().timeout_total(ms(50)), source().cancel_on(sleep(ms(99))));
        timed.circuit_breaker(&breakers[4]).healthy_after(HOUR).count().await;
        cancelled.circuit_breaker(&breakers[5]).healthy_after(HOUR).count().await;
        for (way, breaker) in breakers.iter().enumerate() {
            assert_eq!((breaker.state(), breaker.try_acquire().is_ok()), (state, true), "{way}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn scattered_failures_among_streams_dropped_at_their_last_message_do_not_open_it() {
    let (breaker, answers) =
        (breaker(3), Script::new().item_after(ms(10), 1).succeed_after(ms(10), 2));
    for call in 1..=30 {
        let script = if call % 10 == 0 { down() } else { answers.clone() };
        let feed = defer_stream(|| script.stream()).circuit_breaker(&breaker);
        feed.healthy_after(ms(5000)).take(2).count().await;
    }
    assert_eq!((breaker.state(), breaker.snapshot().failures()), (State::Closed, 1));
}

#[tokio::test(start_paused = true)]
async fn a_drop_while_a_retry_above_waits_is_no_success() {
    let (breaker, script) =
        (half_open().await, Script::new().item_after(ZERO, 1).fail_after(ZERO, 503));
    let feed = defer_stream(|| script.stream()).retry_when(always, fixed(HOUR));
    feed.circuit_breaker(&breaker).healthy_after(HOUR).take_until(sleep(ms(50))).count().await;
    assert_eq!(breaker.state(), State::HalfOpen);
}

#[tokio::test(start_paused = true)]
async fn slow_after_times_the_connecting_of_a_stream_and_not_its_silence() {
    for (connecting, silence, state) in [
        (999, 5000, State::Closed),
        (999, 11_000, State::Closed),
        (1000, 0, State::Open),
        (1000, 5000, State::Open),
        (1000, 11_000, State::Open),
    ] {
        for limit in [None, Some(HOUR)] {
            let script = Script::new().connect_after(ms(connecting)).succeed_after(ms(silence), 1);
            let breaker =
                CircuitBreaker::builder(Trip::consecutive(1)).slow_after(ms(1000)).build();
            let feed = defer_connect(|| script.connect()).timeout_each(limit);
            feed.circuit_breaker(&breaker).count().await;
            assert_eq!(breaker.state(), state, "{script:?} under {limit:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_silence_that_ends_in_a_timeout_is_no_uptime_wherever_the_limit_is_written() {
    let connected = || Script::new().connect_after(ZERO);
    for script in [connected().hang(), connected().item_after(ms(4999), 1).hang()] {
        let (feed, above, below) = (|| defer_connect(|| script.connect()), breaker(1), breaker(1));
        let limited = feed().timeout_each(ms(50_000));
        limited.circuit_breaker(&below).healthy_after(ms(5000)).count().await;
        assert_eq!(below.state(), State::Open, "{script:?}");
        let guarded = feed().circuit_breaker(&above).healthy_after(ms(5000));
        guarded.timeout_each(ms(50_000)).count().await;
        assert_eq!(above.state(), State::Open, "{script:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_silence_after_the_only_limited_item_counts_as_it_passes() {
    let (breaker, script) = (half_open().await, Script::new().item_after(ms(100), 1).hang());
    let feed = defer_stream(|| script.stream()).timeout_first(HOUR).circuit_breaker(&breaker);
    assert_eq!(probe_takes(feed.healthy_after(ms(2000)), &breaker).await, 2000);
}

#[tokio::test(start_paused = true)]
async fn the_consumers_time_on_an_item_a_beat_or_an_event_is_no_uptime() {
    async fn slowly(feed: impl Stream) {
        feed.take(100).for_each(|_| sleep(ms(6000))).await;
    }
    for drops_after in [0, 30] {
        let script = Script::new().item_after(ZERO, 1).fail_after(ms(drops_after), 503);
        let breakers = [(); 3].map(|()| {
            CircuitBreaker::builder(Trip::consecutive(3)).open_for(Duration::MAX).build()
        });
        let feed = |breaker| {
            let feed = defer_stream(|| script.stream()).circuit_breaker(breaker);
            feed.healthy_after(ms(5000)).retry_when(unless_rejected, fixed(ms(5)))
        };
        slowly(feed(&breakers[0])).await;
        slowly(feed(&breakers[1]).heartbeat(ms(10), || 0)).await;
        slowly(feed(&breakers[2]).heartbeat(ms(10), || 0).connection_events()).await;
        assert_eq!(breakers.map(|breaker| breaker.state()), [State::Open; 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_source_opens_it_however_long_the_consumer_spends_on_beats() {
    // It is woken once, while the consumer has the first beat.
    let (breaker, script) = (breaker(1), Script::new().connect_after(ms(1500)).hang());
    let feed = defer_connect(|| script.connect()).timeout_each(ms(5000)).circuit_breaker(&breaker);
    feed.heartbeat(ms(1000), || 0).for_each(|_| sleep(ms(10_000))).await;
    assert_eq!(breaker.state(), State::Open);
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

#[tokio::test(start_paused = true)]
async fn a_beat_or_an_event_above_it_is_not_an_item() {
    let (breakers, script) = ([breaker(1), breaker(1)], Script::new().fail_after(ms(50), 503));
    let feed = || defer_stream(|| script.stream());
    feed().heartbeat(ms(10), || 0).circuit_breaker(&breakers[0]).count().await;
    feed().connection_events().circuit_breaker(&breakers[1]).count().await;
    assert_eq!(breakers.map(|breaker| breaker.state()), [State::Open; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_of_a_later_item_counts_although_the_consumer_was_late_for_the_first() {
    let (script, breaker) = (Script::new().item_after(ms(10), 1).hang(), breaker(1));
    let feed = defer_stream(|| script.stream()).timeout_each(ms(1000));
    let mut feed = pin!(feed.circuit_breaker(&breaker).healthy_after(HOUR));
    assert!(poll!(feed.next()).is_pending());
    sleep(ms(900)).await;
    assert_eq!(feed.next().await, Some(Ok(1)));
    assert!(feed.next().await.unwrap().unwrap_err().is_timeout());
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn a_drop_while_a_repeat_above_waits_is_no_success() {
    let (breaker, script) = (half_open().await, Script::new().item_after(ZERO, 1).end_after(ZERO));
    let feed = defer_stream(|| script.stream()).repeat(fixed(HOUR));
    feed.circuit_breaker(&breaker).healthy_after(HOUR).take_until(sleep(ms(50))).count().await;
    assert_eq!(breaker.state(), State::HalfOpen);
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_follows_a_healthy_one_is_judged_by_itself() {
    let breaker = breaker(1);
    let script = Script::new().item_after(ZERO, 1).fail_after(ZERO, 503).fail_after(ZERO, 503);
    let feed = defer_stream(|| script.stream()).circuit_breaker(&breaker);
    let feed = feed.retry_when(unless_rejected, immediate().retries(9));
    assert_eq!(summary(drain(feed).await.1), (CircuitOpen, 2, 0, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn a_total_that_the_consumer_has_used_up_on_a_beat_is_no_failure() {
    for (pause, state) in [(400, State::Open), (600, State::Closed)] {
        let breaker = CircuitBreaker::builder(Trip::consecutive(1)).slow_after(ms(100)).build();
        let script = Script::new().connect_after(ms(15)).hang();
        let feed = defer_connect(|| script.connect()).timeout_each(HOUR).timeout_total(ms(1000));
        let mut feed = pin!(feed.circuit_breaker(&breaker).heartbeat(ms(10), || 0));
        feed.next().await;
        sleep(ms(pause)).await;
        feed.count().await;
        assert_eq!(breaker.state(), state, "{pause} ms");
    }
}
