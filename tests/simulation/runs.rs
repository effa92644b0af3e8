//! A run repeats from its seed, always ends, and refuses what makes no sense.

use crate::support::*;

fn flaky_run(seed: u64, policy: fn() -> Policy) -> Report {
    let server = Server::new(Latency::exponential(ms(20))).workers(5).errors(.., 0.3);
    let delay = Latency::uniform(ms(0)..=ms(9));
    Simulation::new(Load::open(100), secs(5)).clients(3, policy).seed(seed).run(async |policy| {
        sleep(delay.sample()).await;
        policy.run(|| server.call()).await
    })
}

#[test]
fn a_run_repeats_from_its_seed_with_its_jitter_and_on_any_thread() {
    let first = flaky_run(7, Policy::default);
    let elsewhere = std::thread::spawn(|| flaky_run(7, Policy::default)).join().unwrap();
    assert!(first.amplification() > 1.3);
    assert_eq!(first.calls(), flaky_run(7, Policy::default).calls());
    assert_eq!((first.calls(), first.to_svg()), (elsewhere.calls(), elsewhere.to_svg()));
    assert_ne!(starts(&first), starts(&flaky_run(8, Policy::default)));
}

#[test]
fn other_settings_meet_the_same_arrivals() {
    let without = flaky_run(7, || Policy::default().no_retry());
    assert_eq!(starts(&without), starts(&flaky_run(7, Policy::default)));
}

#[test]
fn each_call_and_each_seed_draws_its_own_jitter() {
    let dead = Server::new(ms(1)).outage(..);
    let waits = fixed(secs(100)).full_jitter().retries(1);
    let [one, other] = [1, 2].map(|seed| {
        let simulation = Simulation::new(Load::batch(20), secs(1)).seed(seed);
        ends(&simulation.run(async |_| defer(|| dead.call()).retry_when(|_| true, waits).await))
    });
    assert_eq!(std::collections::BTreeSet::from_iter(one.iter().chain(&other)).len(), 40);
}

#[test]
fn a_call_may_be_spawned_and_its_requests_still_count_as_load() {
    let server = Server::new(ms(10)).errors(.., 1.0);
    let report = Simulation::new(Load::even(10), secs(60)).run(async |_| {
        let server = server.clone();
        let call = defer(move || server.call()).retry_when(|_| true, immediate().retries(1));
        tokio::spawn(call).await.unwrap()
    });
    assert_eq!(report.amplification(), 2.0);
    let attempts = format!("attempts/call  {}  up to 2\n", "█".repeat(60));
    assert!(report.to_string().contains(&attempts), "{report}");
}

#[test]
fn calls_that_never_end_count_as_failed() {
    let report = plain(Load::even(1), secs(4), &Server::new(ms(1)).stall(secs(2)..));
    assert_eq!((report.success_rate(), ends(&report)), (0.5, vec![1, 1001, 304_000, 304_000]));
    assert!(report.to_string().contains(", 2 never ended"), "{report}");
    let endless = plain(Load::closed(1, Duration::MAX), secs(1), &Server::new(Duration::MAX));
    assert_eq!((endless.calls(), endless.latency(0.5)), (&[][..], None));
}

#[test]
fn a_loop_that_lets_no_time_pass_ends_the_run() {
    let dead = Server::new(ms(1)).outage(..);
    let message = panic_message(|| {
        Simulation::new(Load::batch(1), secs(1)).run(async |_| {
            while dead.call().await.is_err() {}
            Ok::<_, ()>(())
        })
    });
    assert!(message.contains("clock cannot advance"), "{message}");
}

#[test]
fn a_panic_in_work_fails_the_run_also_if_its_caller_has_gone() {
    let server =
        Server::new(ms(10)).work(|| async { "x".parse::<u8>().map_err(|_| panic!("boom")) });
    let run = |limit| {
        let simulation = Simulation::new(Load::even(1), secs(2));
        panic_message(|| simulation.run(async |_| server.call().timeout_total(limit).await))
    };
    assert_eq!(run(ms(20)), "boom");
    assert_eq!(run(ms(5)), "the work of a simulated server panicked, with seed 1");
    assert_eq!(plain(Load::batch(1), secs(1), &Server::new(ms(1))).success_rate(), 1.0);
}

#[tokio::test]
async fn inside_a_runtime_it_says_what_to_do() {
    let message = panic_message(|| plain(Load::batch(1), secs(1), &Server::new(ms(1))));
    assert!(message.contains("plain `#[test]`"), "{message}");
}

#[test]
fn a_setting_that_makes_no_sense_is_named() {
    let server = || Server::new(ms(1));
    let simulation = || Simulation::new(Load::batch(1), secs(1));
    for (message, expected) in [
        (panic_message(|| Load::open(f64::NAN)), "a load must be"),
        (panic_message(|| Load::closed(0, ms(1))), "a load must be"),
        (panic_message(|| Load::batch(1).spike(.., 2.0)), "a batch has no rate"),
        (panic_message(|| Load::even(1).spike(.., 0.5)), "a spike must be"),
        (panic_message(|| server().workers(0)), "`workers` must be"),
        (panic_message(|| server().lose_workers(.., 1)), "first give the server"),
        (panic_message(|| server().stall(secs(2)..secs(1))), "ends before it begins"),
        (panic_message(|| server().errors(.., 20.0)), "a share of errors"),
        (panic_message(|| server().slowdown(.., f64::NAN)), "a slowdown must be"),
        (panic_message(|| server().rate_limit(.., 1, ms(0))), "longer than zero"),
        (panic_message(|| Latency::log_normal(ms(2), ms(1))), "`median` must be"),
        (panic_message(|| Latency::uniform(ms(2)..=ms(1))), "is empty"),
        (panic_message(|| Simulation::new(Load::batch(1), Duration::MAX)), "to 100 days"),
        (panic_message(|| simulation().clients(0, || ())), "at least one client"),
        (panic_message(|| simulation().healthy(95.0, secs(1))), "a share must be"),
        (panic_message(elapsed), "only inside `Simulation::run`"),
    ] {
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_run_that_panics_leaves_no_simulation_on_its_thread() {
    let broken = async |_: &()| -> Result<(), ()> { panic!("boom") };
    assert_eq!(panic_message(|| Simulation::new(Load::batch(1), secs(1)).run(broken)), "boom");
    assert!(panic_message(elapsed).contains("only inside `Simulation::run`"));
}

#[test]
fn a_large_batch_is_not_taken_for_a_loop() {
    let report = Simulation::new(Load::batch(12_000), secs(1)).run(async |_| {
        sleep(ms(1)).await;
        Ok::<_, ()>(())
    });
    assert_eq!(report.success_rate(), 1.0);
}
