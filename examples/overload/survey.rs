//! The adaptive bulkhead on workloads that are drawn at random, beside no limit and the best fixed one.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use persevere::Bulkhead;

use crate::workload::{WhenBusy, Work, Workload};

/// Lower seeds served to design the adaptive limit, so they judge nothing.
const SEEDS: Range<u64> = 2000..2100;

/// The fixed limits that are tried, as multiples of the server's workers.
const FIXED: [f64; 5] = [0.9, 1.0, 1.15, 1.5, 2.5];

/// A server that is sent 1.5 to 5 times what it can answer.
fn overloaded(seed: u64) -> Workload {
    let mut rng = Rng::with_seed(seed);
    let mut between = |low: f64, high: f64| low * (high / low).powf(rng.f64());
    let (workers, mean, load) = (between(4.0, 200.0), between(20.0, 500.0), between(1.5, 5.0));
    let (patience, sheds_after, flaky) =
        (between(1.3, 20.0), between(0.02, 1.0), between(0.01, 0.3));
    let mean = Duration::from_millis(mean as u64);
    // Each with the number of means in which nineteen of twenty requests are done.
    let kinds = [
        (Work::Even, 1.0),
        (Work::Uniform(0.5), 1.45),
        (Work::Exponential, 3.0),
        (Work::HeavyTailed, 3.1),
        (Work::TwoKinds, 9.7),
    ];
    let (work, slow) = kinds[rng.usize(..kinds.len())];
    let [sheds, is_flaky, is_shared] = [(); 3].map(|()| rng.u8(..4) == 0);
    Workload {
        workers: Some(workers as u32),
        when_busy: if sheds {
            WhenBusy::Sheds(mean.mul_f64(sheds_after))
        } else {
            WhenBusy::Queues
        },
        work,
        mean,
        flaky: if is_flaky { flaky } else { 0.0 },
        demand: workers.floor() * load,
        total: mean.mul_f64(patience * slow),
        clients: if is_shared { rng.usize(2..=(workers as usize / 2).min(50)) as u32 } else { 1 },
        length: mean * 600,
    }
}

/// The same server at 30% to 80% of its capacity, and half of the time with no end to its workers.
fn healthy(seed: u64) -> Workload {
    let (load, mut rng) = (overloaded(seed), Rng::with_seed(!seed));
    let demand = f64::from(load.workers.unwrap_or(1)) * (0.3 + 0.5 * rng.f64());
    Workload { demand, workers: load.workers.filter(|_| rng.bool()), ..load }
}

fn adaptive() -> Bulkhead {
    Bulkhead::builder(20).adaptive(2..=500).build()
}

fn answered(load: Workload, bulkhead: impl Fn() -> Bulkhead) -> f64 {
    load.run(1, bulkhead).answered.into()
}

fn with_no_limit(load: Workload) -> f64 {
    answered(load, || Bulkhead::new(u32::MAX))
}

fn with_best_fixed_limit(load: Workload) -> f64 {
    let share = f64::from(load.workers.unwrap_or(1)) / f64::from(load.clients);
    let limits = FIXED.map(|times| ((share * times).round() as u32).max(1));
    limits.map(|limit| answered(load, || Bulkhead::new(limit))).into_iter().fold(0.0, f64::max)
}

fn print_row(name: &str, mut shares: Vec<(f64, Workload)>) {
    shares.sort_by(|one, other| one.0.total_cmp(&other.0));
    let [median, tenth, worst] =
        [2, 10, usize::MAX].map(|nth| shares[shares.len() / nth].0 * 100.0);
    println!("{name}: median {median:.1}%, nine in ten {tenth:.1}%, worst {worst:.1}%");
    println!("    the worst is {:?}", shares[0].1);
}

pub fn print() {
    println!("Calls that succeed in time, in {} workloads of each kind\n", SEEDS.count());
    let (mut limited, mut unlimited) = (Vec::new(), Vec::new());
    for load in SEEDS.map(overloaded) {
        let best = with_best_fixed_limit(load);
        limited.push((answered(load, adaptive) / best, load));
        unlimited.push((with_no_limit(load) / best, load));
    }
    print_row("Overloaded, adaptive against the best fixed limit", limited);
    print_row("Overloaded, no limit against the best fixed limit", unlimited);
    let against_none = |load| (answered(load, adaptive) / with_no_limit(load), load);
    print_row("Healthy, adaptive against no limit", SEEDS.map(healthy).map(against_none).collect());
}

/// The first of the survey's workloads that are small enough for a debug build.
#[cfg(test)]
fn sample(draw: fn(u64) -> Workload) -> impl Iterator<Item = Workload> {
    SEEDS.map(draw).filter(|load| load.demand < 20.0).take(5)
}

#[test]
fn an_overloaded_server_answers_80_percent_of_what_it_does_with_a_permit_for_each_worker() {
    for load in sample(overloaded) {
        let limit = load.workers.unwrap().div_ceil(load.clients);
        let share = answered(load, adaptive) / answered(load, || Bulkhead::new(limit));
        assert!(share >= 0.8, "{share} for {load:?}");
    }
}

#[test]
fn a_healthy_server_answers_99_percent_of_what_it_does_with_no_limit() {
    for load in sample(healthy) {
        let share = answered(load, adaptive) / with_no_limit(load);
        assert!(share >= 0.99, "{share} for {load:?}");
    }
}
