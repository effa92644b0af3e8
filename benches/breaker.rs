//! What a closed breaker adds to a call, beside `failsafe` and `recloser`, and a registry's memory
//! under keys that never come back. Run it with `cargo bench --bench breaker`.

mod support;

use std::hint::black_box;
use std::time::{Duration, Instant};

use failsafe::{CircuitBreaker as _, backoff, failure_policy};
use persevere::breaker::{CircuitBreaker, CircuitBreakers, State, Trip};
use recloser::Recloser;
use support::{Contender, compare, resident_kib};

const MINUTE: Duration = Duration::from_secs(60);
const CALLS: u32 = 20_000;

fn main() {
    for threads in [1, 2] {
        consecutive(threads);
        rate(threads);
    }
    one_off_keys();
}

fn work() -> Result<u8, u16> {
    Ok(black_box(1))
}

fn ours(name: &str, threads: u32, trip: Trip) -> Contender<'_> {
    let breaker = CircuitBreaker::builder(trip).build();
    Contender::on_threads(name, threads, move || {
        let permit = black_box(&breaker).try_acquire().expect("closed");
        match work() {
            Ok(_) => permit.success(),
            Err(error) => permit.failure(error),
        }
    })
}

fn failsafe_with(
    threads: u32,
    policy: impl failsafe::FailurePolicy + Send + Sync + 'static,
) -> Contender<'static> {
    let breaker = failsafe::Config::new().failure_policy(policy).build();
    Contender::on_threads("failsafe", threads, move || {
        black_box(&breaker).call(work).expect("closed")
    })
}

fn consecutive(threads: u32) {
    compare(
        &format!("Closed consecutive breaker, {threads} thread(s)"),
        CALLS,
        vec![
            ours("persevere", threads, Trip::consecutive(5)),
            Contender::on_threads("no breaker", threads, work),
        ],
        vec![failsafe_with(
            threads,
            failure_policy::consecutive_failures(5, backoff::constant(MINUTE)),
        )],
    );
}

/// `failsafe` takes its rate over a period, like `Trip::rate`. `recloser` takes it over the last
/// so many calls and needs no clock, like `Trip::in_last`.
fn rate(threads: u32) {
    let recloser = Recloser::custom().error_rate(0.5).closed_len(100).build();
    compare(
        &format!("Closed rate breaker, {threads} thread(s)"),
        CALLS,
        vec![
            ours("persevere, over the last 100 calls", threads, Trip::in_last(50, 100)),
            ours("persevere, over the last minute", threads, Trip::rate(50, 100, MINUTE)),
            Contender::on_threads(
                "one clock read and nothing else",
                threads,
                tokio::time::Instant::now,
            ),
        ],
        vec![
            failsafe_with(
                threads,
                failure_policy::success_rate_over_time_window(
                    0.5,
                    100,
                    MINUTE,
                    backoff::constant(MINUTE),
                ),
            ),
            Contender::on_threads("recloser", threads, move || {
                black_box(&recloser).call(work).expect("closed")
            }),
        ],
    );
}

fn one_off_keys() {
    const STEP: u32 = 1_000_000;
    println!("\nA registry of 10,000 under one-off keys");
    let registry = CircuitBreakers::<String>::new(
        CircuitBreaker::builder(Trip::consecutive(1)).open_for(Duration::MAX),
    );
    registry.get("down").try_acquire().expect("closed").failure("refused");
    for step in 0..10 {
        let start = Instant::now();
        for key in step * STEP..(step + 1) * STEP {
            registry
                .get(&format!("host-{key}.example.org"))
                .try_acquire()
                .expect("closed")
                .success();
        }
        let memory = resident_kib().map_or("unknown".to_owned(), |kib| format!("{kib} KiB"));
        println!(
            "  {:>2} million keys: {:>6?} a key, resident memory {memory}",
            step + 1,
            start.elapsed() / STEP
        );
    }
    assert_eq!((registry.list().len(), registry.get("down").state()), (10_000, State::Open));
}
