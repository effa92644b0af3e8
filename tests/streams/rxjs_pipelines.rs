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

#[derive(Deserialize)]
struct CallsCase {
    id: String,
    items_at_ms: Vec<u64>,
    end_at_ms: u64,
    limit: usize,
    each_ms: u64,
    retries: u32,
    delay_ms: u64,
    attempts: Vec<Vec<Behaviour>>,
    expect: Value,
}

#[derive(Deserialize)]
struct Behaviour {
    after_ms: u64,
    then: String,
}

impl CallsCase {
    fn call(&self, item: u32) -> impl Future<Output = (u32, bool)> + use<> {
        let add = |script: Script, Behaviour { after_ms, then }: &_| match then.as_str() {
            "ok" => script.succeed_after(ms(*after_ms), 0),
            "fail" => script.fail_after(ms(*after_ms), 503),
            "hang" => script.hang(),
            other => panic!("unknown ending: {other}"),
        };
        let script = self.attempts[item as usize].iter().fold(Script::new(), add);
        defer(move || script.call())
            .timeout_each(ms(self.each_ms))
            .retry_when(always, fixed(ms(self.delay_ms)).retries(self.retries))
            .map(move |result| (item, result.is_ok()))
    }
}

async fn trace_calls(outputs: impl Stream<Item = Result<(u32, bool), Error<u16>>>) -> Value {
    let began = Instant::now();
    let now = || began.elapsed().as_millis();
    let describe = |(item, ok)| serde_json::json!({ "at_ms": now(), "item": item, "ok": ok });
    let outputs: Vec<_> = outputs.map(|output| describe(output.unwrap())).collect().await;
    serde_json::json!({ "outputs": outputs, "end_ms": now() })
}

#[tokio::test(start_paused = true)]
async fn map_concurrent_does_what_rxjs_did_in_both_forms() {
    let cases = cases::<CallsCase>("map_concurrent");
    assert_eq!(cases.len(), 60);
    for case in cases {
        let feed = || defer_stream(|| source(&case.items_at_ms, case.end_at_ms));
        let spawned = trace_calls(feed().map_concurrent(case.limit, |item| case.call(item)));
        assert_eq!(spawned.await, case.expect, "{}", case.id);
        let scoped = feed().map_concurrent_scoped(case.limit, |item| case.call(item), trace_calls);
        assert_eq!(scoped.await, case.expect, "{}", case.id);
    }
}
