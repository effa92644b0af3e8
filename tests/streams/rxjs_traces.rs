//! Replays what RxJS did, to the millisecond. `tests/data/rxjs.md` has the format.

use serde::Deserialize;

use crate::support::*;

const TRANSIENT: u16 = 503;
const FATAL: u16 = 404;

#[derive(Deserialize)]
struct Case {
    id: String,
    attempts: Vec<Behaviour>,
    first_ms: u64,
    each_ms: Option<u64>,
    retries: u32,
    delay_ms: u64,
    reset_on_item: bool,
    fallback: Option<Behaviour>,
    repeats: u32,
    repeat_ms: u64,
    total_ms: u64,
    expect: Trace,
}

#[derive(Deserialize)]
struct Behaviour {
    items_after_ms: Vec<u64>,
    after_ms: u64,
    then: String,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Trace {
    starts_ms: Vec<u128>,
    items_ms: Vec<u128>,
    fallback_ms: Option<u128>,
    end_ms: u128,
    outcome: String,
}

fn add(script: Script, behaviour: &Behaviour) -> Script {
    let script = behaviour.items_after_ms.iter().fold(script, |it, &gap| it.item_after(ms(gap), 0));
    match behaviour.then.as_str() {
        "complete" => script.end_after(ms(behaviour.after_ms)),
        "transient" => script.fail_after(ms(behaviour.after_ms), TRANSIENT),
        "fatal" => script.fail_after(ms(behaviour.after_ms), FATAL),
        "hang" => script.hang(),
        other => panic!("unknown ending: {other}"),
    }
}

async fn replay(case: &Case) -> Trace {
    let primary = case.attempts.iter().fold(Script::new(), add);
    let mirror = case.fallback.iter().fold(Script::new(), add);
    let (began, fell_back) = (Instant::now(), Cell::new(None));
    let not_fatal = |error: &Error<u16>| !is(FATAL)(error);
    let retrying = defer_stream(|| primary.stream())
        .timeout_each(case.each_ms.map(ms))
        .timeout_first(ms(case.first_ms))
        .retry_when(not_fatal, fixed(ms(case.delay_ms)).retries(case.retries));
    // A macro, since the two chains differ in type.
    macro_rules! run {
        ($chain:expr) => {{
            let fall_back = |_: &Error<u16>| {
                fell_back.set(Some(began.elapsed().as_millis()));
                mirror.stream()
            };
            let chain = $chain
                .fallback_stream(|error| case.fallback.is_some() && not_fatal(error), fall_back);
            let rounds = chain.repeat(fixed(ms(case.repeat_ms)).retries(case.repeats));
            drain(rounds.timeout_total(ms(case.total_ms))).await
        }};
    }
    let (items_ms, end) =
        if case.reset_on_item { run!(retrying.reset_on_item()) } else { run!(retrying) };
    let outcome = match end.map_err(|error| (error.kind(), error.last_failure().copied())) {
        Ok(()) => "complete",
        Err((AttemptTimeout, _)) => "each_timeout",
        Err((TotalTimeout, _)) => "total_timeout",
        Err((Failed, Some(FATAL))) => "fatal",
        Err((Failed, Some(TRANSIENT))) => "transient",
        Err(other) => panic!("{other:?}"),
    };
    let (starts_ms, end_ms) = (starts(&primary), began.elapsed().as_millis());
    Trace { starts_ms, items_ms, fallback_ms: fell_back.get(), end_ms, outcome: outcome.into() }
}

#[tokio::test(start_paused = true)]
async fn streams_do_what_rxjs_did() {
    let lines = include_str!("../data/rxjs-streams.jsonl").lines();
    let cases: Vec<Case> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(cases.len(), 200);
    for case in &cases {
        assert_eq!(replay(case).await, case.expect, "{}", case.id);
    }
}
