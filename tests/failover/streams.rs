use std::cell::RefCell;

use futures::{Stream, StreamExt, stream};

use crate::support::*;

/// Connects as the server answers, gives `items` entries that each take `gap`, and then fails.
async fn feed(
    servers: &Servers,
    attempt: Attempt,
    entries: std::ops::Range<u32>,
    gap: Duration,
) -> Result<impl Stream<Item = Result<(u32, char), u16>> + use<>, u16> {
    let name = servers.send(attempt).await?;
    let entries = stream::iter(entries).then(move |entry| async move {
        sleep(gap).await;
        Ok((entry, name))
    });
    Ok(entries.chain(stream::iter([Err(502)])))
}

/// The first `count` entries of a feed whose connections give two each.
async fn read(servers: &Servers, gap: Duration, consumer: Duration, count: usize) -> String {
    let connect = |from| with_attempt(move |attempt| feed(servers, attempt, from..from + 2, gap));
    let log = resume_stream(0, connect, |cursor, (entry, _)| *cursor = entry + 1);
    let policy = servers.policy(secs(10)).schedule(fixed(secs(1)));
    let text = RefCell::new(String::new());
    let consume = async |item: Result<(u32, char), Error<u16>>| {
        let (entry, name) = item.unwrap();
        text.borrow_mut().push_str(&format!("{entry}{name}"));
        sleep(consumer).await;
    };
    policy.apply(log, retriable).take(count).for_each(consume).await;
    text.into_inner()
}

#[tokio::test(start_paused = true)]
async fn a_stream_resumes_at_the_next_endpoint_with_a_slow_consumer_too() {
    for consumer in [secs(0), secs(30)] {
        let servers = Servers::new(&[UP, DOWN, UP]);
        assert_eq!(read(&servers, ms(1), consumer, 4).await, "0a1a2c3c");
        assert_eq!(servers.failures(0), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn endpoints_that_greet_and_drop_get_the_schedules_waits() {
    let servers = Servers::new(&[(0, 200), (0, 200)]);
    read(&servers, ms(1), secs(0), 8).await;
    assert_eq!(servers.log(), "a0 b2 a1004 b2006");
}

#[tokio::test(start_paused = true)]
async fn after_a_long_connection_the_other_endpoints_are_untried_again() {
    let servers = Servers::new(&[(0, 200), (0, 200), (0, 200)]);
    read(&servers, secs(5), secs(0), 8).await;
    assert_eq!(servers.log(), "a0 b10000 a20000 b30000");
    assert_eq!(servers.failures(0), 0);
}

#[tokio::test(start_paused = true)]
async fn connecting_is_cut_before_the_total_and_a_quiet_connection_has_no_limit() {
    let servers = Servers::new(&[HUNG, UP, UP]);
    assert_eq!(read(&servers, secs(100), secs(0), 2).await, "0b1b");
    assert_eq!((servers.log(), servers.failures(0)), ("a0 b9000".into(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_missing_first_item_counts_and_fails_over() {
    let servers = &Servers::new(&[UP, UP]);
    let gap = |attempt: Attempt| if attempt.endpoint() == Some(0) { secs(100) } else { ms(1) };
    let tokens = defer_connect(|| with_attempt(|it| feed(servers, it, 0..1, gap(it))))
        .timeout_each(secs(1))
        .timeout_first(secs(3))
        .as_attempt();
    let first = servers.policy(secs(10)).apply(tokens, retriable).take(1).collect::<Vec<_>>().await;
    assert_eq!(first, [Ok((0, 'b'))]);
    assert_eq!((servers.log(), servers.failures(0)), ("a0 b3000".into(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_stream_holds_its_endpoints_permit_to_its_end() {
    let bulkhead = Bulkhead::new(1);
    let servers = &Servers::with(&[UP], |it| it.bulkhead(&bulkhead));
    let items = defer_connect(|| with_attempt(|it| feed(servers, it, 0..2, ms(1))));
    let in_use = items.failover(&servers.endpoints).map(|_| bulkhead.in_use());
    assert_eq!(in_use.collect::<Vec<_>>().await, [1, 1, 0]);
}

/// Who gave the items of an answer that has `count`, from endpoints that break off after two.
async fn answer(servers: &Servers, count: usize) -> String {
    let tokens = defer_connect(|| with_attempt(|it| feed(servers, it, 0..2, ms(1))));
    let tokens = servers.policy(secs(10)).apply(tokens, retriable).take(count);
    tokens.map(|item| item.unwrap().1).collect().await
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_always_breaks_off_opens_its_circuit_and_fails_its_probes() {
    let servers = Servers::new(&[UP, UP]);
    for _ in 0..5 {
        assert_eq!(answer(&servers, 3).await, "aab");
    }
    assert_eq!(answer(&servers, 2).await, "bb");
    sleep(secs(5)).await;
    assert_eq!([answer(&servers, 3).await, answer(&servers, 2).await], ["aab", "bb"]);
    sleep(secs(5)).await;
    assert_eq!(answer(&servers, 2).await, "aa");
    assert_eq!(servers.breaker(0).state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn breaking_off_counts_where_the_call_cannot_go_on_too() {
    let servers = &Servers::new(&[UP, UP]);
    let tokens = defer_connect(|| with_attempt(|it| feed(servers, it, 0..2, ms(1))));
    let tokens = servers.policy(secs(10)).apply(tokens, retriable).until_first_item();
    assert_eq!((tokens.count().await, servers.failures(0)), (3, 1));
}

#[tokio::test(start_paused = true)]
async fn with_no_circuit_closed_a_probes_first_item_lets_the_other_calls_in() {
    let servers = &Servers::new(&[UP]);
    servers.open(0);
    let tokens = defer_connect(|| with_attempt(|it| feed(servers, it, 0..2, ms(1))));
    let states = tokens.failover(&servers.endpoints).map(|_| servers.breaker(0).state());
    assert_eq!(states.take(1).collect::<Vec<_>>().await, [State::Closed]);
}

#[tokio::test(start_paused = true)]
async fn a_long_wait_for_a_refusal_is_no_long_connection() {
    let servers = Servers::new(&[(20_000, 503), (20_000, 503), UP]);
    let items = defer_connect(|| with_attempt(|it| feed(&servers, it, 0..1, ms(1))));
    let items = items.failover(&servers.endpoints).retry_when(retriable, fixed(secs(1)).retries(2));
    assert_eq!(items.take(1).collect::<Vec<_>>().await, [Ok((0, 'c'))]);
    assert_eq!(servers.log(), "a0 b20000 c40000");
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_is_silent_if_it_leaves_streams_unconnected_and_not_if_they_are_quiet() {
    for (answer, expected) in [(UP, 'a'), (HUNG, 'b')] {
        let servers = &Servers::new(&[UP, UP]);
        servers.call().await.unwrap();
        servers.set(0, answer);
        let quiet = || {
            let items = defer_connect(|| with_attempt(|it| feed(servers, it, 0..1, secs(100))));
            items.failover(&servers.endpoints).timeout_total(secs(3)).count()
        };
        let later = async {
            sleep(secs(2)).await;
            servers.call().await
        };
        assert_eq!(tokio::join!(join_all((0..5).map(|_| quiet())), later).1, Ok(expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_connection_with_no_item_leaves_the_others_untried_too() {
    let servers = &Servers::new(&[(0, 200), (0, 200), (0, 200)]);
    let connect = async |attempt| {
        servers.send(attempt).await?;
        Ok(stream::once(sleep(secs(20))).map(|()| Err::<(), u16>(502)))
    };
    let items = defer_connect(|| with_attempt(connect)).failover(&servers.endpoints);
    items.retry_when(retriable, fixed(secs(1))).timeout_total(secs(50)).count().await;
    assert_eq!(servers.log(), "a0 b20000 a40000");
}

#[tokio::test(start_paused = true)]
async fn breaking_off_counts_although_the_greeting_was_ready_at_once() {
    let servers = Servers::new(&[UP, UP]);
    let items = defer_stream(|| stream::iter([Ok(1), Err(502)])).failover(&servers.endpoints);
    assert_eq!((items.count().await, servers.failures(0)), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_has_connected_is_neither_a_slow_answer_nor_a_hang() {
    let servers = &Servers::new(&[UP, UP]);
    let quiet = defer_connect(|| with_attempt(|it| feed(servers, it, 0..1, secs(100))));
    quiet.timeout_each(secs(60)).failover(&servers.endpoints).count().await;
    // After a hang it would be cut at half of the total, and after a slow answer not at all.
    servers.set(0, HUNG);
    assert_eq!(servers.under(&servers.policy(secs(10))).await, Ok('b'));
    assert_eq!(servers.log(), "a0 a60000 b69000");
}
