//! How long a simulation takes, and whether that grows in proportion to its requests.

use std::time::{Duration, Instant};

use persevere::Policy;
use persevere::testing::simulation::{Latency, Load, Server, Simulation};

const ROUNDS: u32 = 3;

/// Prints the best round. A storm stalls the server, and has no budget to end the retries.
fn measure(name: &str, per_second: u32, minutes: u64, is_storm: bool) {
    let (ms, secs) = (Duration::from_millis, Duration::from_secs);
    let mut server = Server::new(Latency::exponential(ms(20))).workers(per_second / 35);
    if is_storm {
        server = server.stall(secs(10)..secs(20));
    }
    let policy = || {
        let policy = Policy::default().attempt_timeout(secs(1)).retries(2);
        if is_storm { policy.no_budget() } else { policy }
    };
    let simulation =
        Simulation::new(Load::open(per_second), secs(minutes * 60)).clients(10, policy);
    let (mut requests, mut best) = (0, Duration::MAX);
    for _ in 0..ROUNDS {
        let began = Instant::now();
        let report = simulation.run(async |policy| policy.run(|| server.call()).await);
        best = best.min(began.elapsed());
        assert_eq!(report.success_rate() < 0.5, is_storm, "{report}");
        requests = report.requests(&server).len();
    }
    let (seconds, each) = (best.as_secs_f64(), best.as_secs_f64() * 1e6 / requests as f64);
    println!("{name:8} {per_second:>8} {minutes:>8} {requests:>9} {seconds:>8.2} {each:>13.2}");
}

fn main() {
    println!("best of {ROUNDS}");
    println!("server    calls/s  minutes  requests  seconds  µs a request");
    for (per_second, minutes) in [(1000, 1), (1000, 10), (1000, 100), (10_000, 10)] {
        measure("healthy", per_second, minutes, false);
    }
    for minutes in [1, 10] {
        measure("storm", 1000, minutes, true);
    }
}
