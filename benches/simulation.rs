//! How long a simulation takes, and whether that grows in proportion to its requests.

use std::time::{Duration, Instant};

use persevere::Policy;
use persevere::testing::simulation::{Latency, Load, Server, Simulation};

/// The time that this thread has run, which a busy machine does not inflate. Only Linux tells.
fn cpu_time() -> Option<Duration> {
    let text = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    Some(Duration::from_nanos(text.split(' ').next()?.parse().ok()?))
}

/// A storm stalls the server, and has no budget to end the retries.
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
    let (began, cpu_before) = (Instant::now(), cpu_time());
    let report = simulation.run(async |policy| policy.run(|| server.call()).await);
    let took = began.elapsed();
    let cpu = cpu_time().zip(cpu_before).map_or(took, |(after, before)| after - before);
    assert_eq!(report.success_rate() < 0.5, is_storm, "{report}");

    let requests = report.requests(&server).len();
    let (took, cpu) = (took.as_secs_f64(), cpu.as_secs_f64());
    let each = cpu * 1e6 / requests as f64;
    println!(
        "{name:8} {per_second:>8} {minutes:>8} {requests:>9} {took:>8.2} {cpu:>8.2} {each:>13.2}"
    );
}

fn main() {
    println!("server    calls/s  minutes  requests  seconds   of CPU  µs a request");
    for (per_second, minutes) in [(1000, 1), (1000, 10), (1000, 100), (10_000, 10)] {
        measure("healthy", per_second, minutes, false);
    }
    for minutes in [1, 10] {
        measure("storm", 1000, minutes, true);
    }
}
