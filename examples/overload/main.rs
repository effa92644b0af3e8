//! What a limit on load does for a server that gets three times the calls that it can answer.
//!
//! The server's capacity halves and later returns. The same calls are simulated in virtual time
//! with no limit, with a fixed bulkhead that suits the full capacity, and with an adaptive one that
//! is told nothing. Every run gives the same figures.
//!
//! Run it with `cargo run --example overload`. `cargo run --release --example overload survey`
//! takes some minutes to compare the limits on 200 workloads that are drawn at random.

mod survey;
mod workload;

use std::cell::RefCell;
use std::time::Duration;

use persevere::Bulkhead;
use persevere::prelude::*;
use persevere::testing::simulation::{Latency, Load, Server, Simulation, elapsed};

const PHASE: Duration = Duration::from_secs(30);
/// The server's workers in each phase.
const WORKERS: [u32; 3] = [20, 10, 20];
const MEAN_WORK: Duration = Duration::from_millis(100);
const DEADLINE: Duration = Duration::from_millis(400);

/// The requests a second that this many workers can answer.
fn capacity(workers: u32) -> f64 {
    f64::from(workers) / MEAN_WORK.as_secs_f64()
}

#[derive(Debug, Clone, Copy)]
enum Limit {
    None,
    Fixed,
    Adaptive,
}

impl Limit {
    fn bulkhead(self) -> Bulkhead {
        match self {
            Self::None => Bulkhead::new(u32::MAX),
            Self::Fixed => Bulkhead::new(40),
            Self::Adaptive => Bulkhead::builder(10).adaptive(1..=1000).build(),
        }
    }
}

/// How long the server took over each call that succeeded in time, in one phase.
#[derive(Default)]
struct Successes(Vec<Duration>);

impl Successes {
    fn share_of_capacity(&self, phase: usize) -> f64 {
        self.0.len() as f64 / PHASE.as_secs_f64() / capacity(WORKERS[phase])
    }

    fn percentile_ms(&self, percent: usize) -> u128 {
        self.0.get(self.0.len() * percent / 100).map_or(0, Duration::as_millis)
    }
}

fn simulate(limit: Limit, seed: u64) -> [Successes; 3] {
    let server = Server::new(Latency::uniform(MEAN_WORK / 2..=MEAN_WORK * 3 / 2))
        .workers(WORKERS[0])
        .lose_workers(PHASE..PHASE * 2, WORKERS[0] - WORKERS[1]);
    let request = || async {
        let sent = elapsed();
        server.call().await.map(|()| elapsed() - sent)
    };
    let phases = RefCell::new(<[Successes; 3]>::default());
    let note = |latency| {
        let phase = elapsed().div_duration_f64(PHASE) as usize;
        phases.borrow_mut().get_mut(phase).map(|phase| phase.0.push(latency))
    };
    Simulation::new(Load::open(3.0 * capacity(WORKERS[0])), PHASE * 3)
        .seed(seed)
        .clients(1, || limit.bulkhead())
        .run(async |bulkhead| {
            defer(request).bulkhead(bulkhead).timeout_total(DEADLINE).await.map(note)
        });
    let mut phases = phases.take();
    phases.iter_mut().for_each(|phase| phase.0.sort());
    phases
}

fn main() {
    if std::env::args().any(|argument| argument == "survey") {
        return survey::print();
    }
    println!("Calls that succeed within {DEADLINE:?}, as a share of what the server can answer\n");
    println!(
        "{:10}{:>10}{:>11}{:>11}{:>12}{:>12}",
        "limit", "capacity", "succeeded", "share", "median", "99%"
    );
    for limit in [Limit::None, Limit::Fixed, Limit::Adaptive] {
        for (phase, successes) in simulate(limit, 1).iter().enumerate() {
            println!(
                "{:10}{:>8}/s{:>11}{:>10.0}%{:>9} ms{:>9} ms",
                if phase == 0 { format!("{limit:?}") } else { String::new() },
                capacity(WORKERS[phase]),
                successes.0.len(),
                successes.share_of_capacity(phase) * 100.0,
                successes.percentile_ms(50),
                successes.percentile_ms(99),
            );
        }
    }
}

#[test]
fn the_adaptive_bulkhead_delivers_85_percent_of_the_capacity_in_each_phase() {
    for seed in 1..=5 {
        for (phase, successes) in simulate(Limit::Adaptive, seed).iter().enumerate() {
            let share = successes.share_of_capacity(phase);
            assert!(share >= 0.85, "seed {seed}, phase {phase}: {share}");
            assert!(successes.percentile_ms(50) < 220, "seed {seed}, phase {phase}");
        }
    }
}

#[test]
fn no_limit_fails_throughout_and_a_fixed_one_when_the_capacity_halves() {
    let shares = |limit| {
        let phases = simulate(limit, 1);
        [0, 1, 2].map(|phase| phases[phase].share_of_capacity(phase))
    };
    assert!(shares(Limit::None).iter().all(|&share| share < 0.05));
    let [before, halved, after] = shares(Limit::Fixed);
    assert!(before > 0.95 && halved < 0.5 && after > 0.9, "{before}, {halved}, {after}");
}
