//! How retries turn a short stall into a lasting outage, and what ends it.
//!
//! A thousand callers use one server, which stalls for ten seconds. The same minute is simulated
//! with plain retries, with backoff and jitter, and with the default policy. All three add a timeout
//! of 250 ms for each attempt. Every run gives the same figures.
//!
//! Run it with `cargo run --example retry_storm`. It also writes `docs/retry-storm.svg`.

use std::{ops::Range, time::Duration};

use persevere::schedule::{Backoff, exponential, fixed};
use persevere::testing::simulation::{Latency, Load, Report, Server, Simulation};
use persevere::{Policy, prelude::*};

const CALLERS: u32 = 1000;
/// Requests a second.
const CAPACITY: u32 = 1800;
const STALL: Range<Duration> = Duration::from_secs(10)..Duration::from_secs(20);
const ATTEMPT_LIMIT: Duration = Duration::from_millis(250);
const SOON: Backoff = fixed(Duration::from_millis(50)).retries(5);
const SPREAD_OUT: Backoff = exponential(Duration::from_millis(100)).full_jitter().retries(5);

/// It answers in order of arrival, and cannot tell that a caller has given up.
fn server() -> Server {
    Server::new(Duration::from_secs(1) / CAPACITY).workers(1).queue(4000).stall(STALL)
}

/// The callers are the tasks of one gateway, and each pauses for up to two seconds between calls.
fn simulation() -> Simulation<'static> {
    let pause = Latency::uniform(Duration::ZERO..=Duration::from_secs(2));
    Simulation::new(Load::closed(CALLERS, pause), Duration::from_secs(60))
        .healthy(0.99, Duration::from_secs(1))
}

fn with_retries(waits: Backoff) -> Report {
    let server = server();
    simulation().run(async |_| {
        defer(|| server.call()).timeout_each(ATTEMPT_LIMIT).retry_when(|_| true, waits).await
    })
}

fn with_the_default_policy() -> Report {
    let server = server();
    simulation()
        .clients(1, || Policy::default().attempt_timeout(ATTEMPT_LIMIT))
        .run(async |policy| policy.run(|| server.call()).await)
}

fn main() -> std::io::Result<()> {
    let runs = [
        ("Plain retries", &with_retries(SOON)),
        ("Backoff with jitter", &with_retries(SPREAD_OUT)),
        ("Default policy + timeout", &with_the_default_policy()),
    ];
    println!("{CALLERS} callers use a server that can answer {CAPACITY} requests a second.");
    for (name, report) in runs {
        println!("\n{name}\n{report}");
    }
    let picture = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/retry-storm.svg");
    std::fs::write(picture, Report::side_by_side(runs))?;
    println!("\nWrote {picture}");
    Ok(())
}

#[test]
fn each_defence_lightens_the_stall_and_only_plain_retries_never_recover() {
    use persevere::RetryBudget;
    use persevere::breaker::{CircuitBreaker, Trip};

    let server = server();
    let attempt = || defer(|| server.call()).timeout_each(ATTEMPT_LIMIT);
    let with_a_budget = simulation()
        .clients(1, RetryBudget::default)
        .run(async |budget| attempt().retry_when(|_| true, SPREAD_OUT).budget(budget).await);
    let guards = || {
        let breaker = CircuitBreaker::builder(Trip::rate(50, 100, Duration::from_secs(2)));
        (breaker.open_for(Duration::from_secs(1)).probes(5).build(), RetryBudget::default())
    };
    let with_a_breaker_too = simulation().clients(1, guards).run(async |(breaker, budget)| {
        let guarded = attempt().circuit_breaker(breaker);
        guarded.retry_when(|error| !error.is_rejected(), SPREAD_OUT).budget(budget).await
    });
    let (plain, jitter) = (with_retries(SOON), with_retries(SPREAD_OUT));
    let reports = [plain, jitter, with_a_budget, with_the_default_policy(), with_a_breaker_too];

    let requests = |stall: Report| stall.amplification() * stall.calls().len() as f64;
    let loads = reports.each_ref().map(|report| requests(report.during(STALL)));
    assert!(loads.is_sorted_by(|earlier, later| earlier > later), "{loads:?}");

    let [plain, rest @ ..] = reports.each_ref().map(Report::recovery);
    let [jitter, budget, policy, breaker] = rest.map(Option::unwrap);
    assert_eq!(plain, None);
    assert!(jitter > budget.max(policy) && budget > breaker, "{rest:?}");
}
