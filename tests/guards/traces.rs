//! Replays what Failsafe did; `tests/data/failsafe-breaker.md` describes the cases.

use persevere::breaker::{CircuitBreaker, Trip};
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};

use crate::support::ms;

#[derive(Deserialize)]
struct Case {
    id: String,
    config: Config,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
struct Config {
    #[serde(flatten)]
    kind: Kind,
    open_ms: u64,
    probes: u32,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Kind {
    Consecutive { failures: u32 },
    CountWindow { failures: u32, executions: u32 },
    TimeWindow { failures: u32, period_ms: u64 },
    Rate { rate_percent: u32, executions: u32, period_ms: u64 },
}

#[derive(Deserialize)]
struct Step {
    at_ms: u64,
    call: Call,
    admitted: bool,
    state: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Call {
    Ok,
    Fail,
}

#[tokio::test(start_paused = true)]
async fn every_recorded_case_replays_exactly() {
    let lines = include_str!("../data/failsafe-breaker.jsonl").lines();
    let cases: Vec<Case> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(cases.len(), 86);

    for Case { id, config, steps } in cases {
        let trip = match config.kind {
            Kind::Consecutive { failures } => Trip::consecutive(failures),
            Kind::CountWindow { failures, executions } => Trip::in_last(failures, executions),
            Kind::TimeWindow { failures, period_ms } => Trip::in_period(failures, ms(period_ms)),
            Kind::Rate { rate_percent, executions, period_ms } => {
                Trip::rate(rate_percent, executions, ms(period_ms))
            }
        };
        let breaker = CircuitBreaker::builder(trip)
            .open_for(ms(config.open_ms))
            .probes(config.probes)
            .build();
        let start = Instant::now();
        for step in steps {
            sleep_until(start + ms(step.at_ms)).await;
            let admission = breaker.try_acquire().map(|permit| match step.call {
                Call::Ok => permit.success(),
                Call::Fail => permit.failure("recorded failure"),
            });
            let seen = (admission.is_ok(), breaker.state().to_string().replace('-', "_"));
            assert_eq!(seen, (step.admitted, step.state), "{id} at {} ms", step.at_ms);
        }
    }
}
