//! Replays what RxJS's pipeline operators did, to the millisecond. `tests/data/rxjs-pipelines.md` has the format.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{pacing::source, support::*};

fn cases<C: DeserializeOwned>(operator: &str) -> Vec<C> {
    let lines = include_str!("../data/rxjs-pipelines.jsonl").lines();
    let all = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    let wanted = all.filter(|case| case["operator"] == operator);
    wanted.map(|case| serde_json::from_value(case).unwrap()).collect()
}

#[derive(Deserialize)]
struct Case {
    id: String,
    items_at_ms: Vec<u64>,
    end_at_ms: u64,
    period_ms: u64,
    expect: Trace,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Trace {
    outputs: Vec<Output>,
    end_ms: u128,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Output {
    at_ms: u128,
    item: u32,
}

async fn trace(items: impl Stream<Item = Result<u32, Error<u16>>>) -> Trace {
    let began = Instant::now();
    let outputs = items.map(|it| Output { at_ms: began.elapsed().as_millis(), item: it.unwrap() });
    Trace { outputs: outputs.collect().await, end_ms: began.elapsed().as_millis() }
}

#[tokio::test(start_paused = true)]
async fn debounce_does_what_rxjs_did() {
    let cases = cases::<Case>("debounce");
    assert_eq!(cases.len(), 30);
    for case in cases {
        let feed = defer_stream(|| source(&case.items_at_ms, case.end_at_ms));
        assert_eq!(trace(feed.debounce(ms(case.period_ms))).await, case.expect, "{}", case.id);
    }
}

#[tokio::test(start_paused = true)]
async fn sample_does_what_rxjs_did() {
    let cases = cases::<Case>("sample");
    assert_eq!(cases.len(), 30);
    for case in cases {
        let feed = defer_stream(|| source(&case.items_at_ms, case.end_at_ms));
        assert_eq!(trace(feed.sample(ms(case.period_ms))).await, case.expect, "{}", case.id);
    }
}
