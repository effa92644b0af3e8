//! The simulation gives the results that others have published, or that their simulators give.

use crate::support::*;

/// The simulator of AWS's "Exponential Backoff and Jitter", `aws-samples/aws-arch-backoff-simulator`.
/// 100 clients each read a row and then write it, until their write wins. Its mean counts of writes
/// are the expected figures.
#[test]
fn contending_writers_make_as_many_writes_as_in_the_simulator_of_aws() {
    const RUNS: u64 = 8;
    fn mean_writes(waits: impl Schedule + Copy) -> f64 {
        let writes = Cell::new(0);
        // A hop takes |N(10, 2)| ms. Twelve uniform draws add up to a normal one, near enough.
        let twelfth = Latency::uniform(ms(0)..=ms(2));
        let hop = || {
            let sum: Duration = (0..12).map(|_| twelfth.sample()).sum();
            sleep(ms((sum.as_secs_f64() * 1000.0 - 2.0).abs().round() as u64))
        };
        let update = async |version: &Cell<u32>| {
            hop().await;
            let read = version.get();
            hop().await;
            hop().await;
            writes.update(|count| count + 1);
            let wins = version.get() == read;
            version.update(|version| version + u32::from(wins));
            hop().await;
            if wins { Ok(()) } else { Err("conflict") }
        };
        for seed in 1..=RUNS {
            let report = Simulation::new(Load::batch(100), secs(1))
                .seed(seed)
                .clients(1, Cell::default)
                .run(async |row| defer(|| update(row)).retry_when(|_| true, waits).await);
            assert_eq!(report.success_rate(), 1.0);
        }
        f64::from(writes.get()) / RUNS as f64
    }
    let doubling = exponential(ms(10)).max_delay(secs(2));
    for (found, expected) in [
        (mean_writes(immediate()), 2421.0),
        (mean_writes(doubling), 1863.0),
        (mean_writes(doubling.jitter(0.5)), 812.0),
        (mean_writes(doubling.full_jitter()), 796.0),
        (mean_writes(decorrelated(ms(5), secs(2))), 1000.0),
    ] {
        println!("{found} writes, against {expected}");
        assert_near(found, expected, 0.05);
    }
}

/// `simple_collapse_sim` of Marc Brooker's `simulator_example`, in which 30 of 40 runs of the spike
/// without backoff had collapsed by second 70.
#[test]
fn a_spike_collapses_as_many_runs_as_in_the_simulator_of_brooker() {
    const RUNS: u64 = 40;
    let (server, hop) = (Server::new(secs(1)).contention(ms(10)), Latency::exponential(ms(100)));
    let request = async || {
        sleep(hop.sample()).await;
        let answer = server.call().await;
        sleep(hop.sample()).await;
        answer
    };
    let collapses = |&seed: &u64| {
        let load = Load::open(40).spike(secs(20)..secs(25), 2.0);
        let report = Simulation::new(load, secs(70)).seed(seed).run(async |_| {
            let attempt = defer(&request).timeout_each(secs(3));
            attempt.retry_when(|_| true, immediate().retries(2)).await
        });
        assert!(report.during(..secs(15)).success_rate() > 0.99, "{report}");
        let collapsed = report.during(secs(55)..secs(60)).success_rate() < 0.5;
        assert!(!collapsed || report.recovery().is_none(), "{report}");
        collapsed
    };
    let share = (1..=RUNS).filter(collapses).count() as f64 / RUNS as f64;
    println!("{share} of the runs collapsed, against 0.75");
    // Two standard errors of the difference between the two samples.
    let error = 2.0 * (0.75 * 0.25 * (1.0 / 40.0 + 1.0 / RUNS as f64)).sqrt();
    assert!((share - 0.75).abs() <= error, "{share}");
}

/// The example of Bronson et al., "Metastable Failures in Distributed Systems": a capacity of 300 a
/// second, a load of 280, one retry after a timeout of 1 s, and an outage of 10 s.
#[test]
fn one_retry_sustains_twice_the_load_as_bronson_says() {
    let server = Server::new(secs(1) / 300).workers(1).stall(secs(10)..secs(20));
    let report = Simulation::new(Load::even(280), secs(120)).run(async |_| {
        let attempt = defer(|| server.call()).timeout_each(secs(1));
        attempt.retry_when(|_| true, immediate().retries(1)).await
    });
    let load = |second| report.during(secs(second)..secs(second + 1)).requests(&server).len();
    assert!((0..10).all(|second| load(second) == 280), "{report}");
    assert!((11..120).all(|second| load(second) == 560), "{report}");
    assert_eq!((report.during(secs(10)..).success_rate(), report.recovery()), (0.0, None));
}
