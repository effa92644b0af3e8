//! When calls start, and which client makes them.

use persevere::breaker::{CircuitBreaker, Trip};

use crate::support::*;

#[test]
fn an_even_load_keeps_its_rate_however_slow_the_server_is() {
    let (load, server) =
        (Load::even(5).spike(ms(300)..ms(500), 4.0), Server::new(secs(9)).workers(1));
    assert_eq!(starts(&plain(load, secs(1), &server)), [0, 200, 325, 375, 425, 475, 600, 800]);
    assert_eq!(plain(Load::even(70), secs(50), &Server::new(ms(1))).calls().len(), 3500);
}

#[test]
fn an_open_load_is_a_poisson_process() {
    let load = Load::open(20).spike(secs(1000).., 3.0);
    let report = plain(load, secs(1100), &Server::new(ms(1)));
    let count = |second| report.during(secs(second)..secs(second + 1)).calls().len() as f64;
    assert_near((0..1000).map(count).sum::<f64>() / 1000.0, 20.0, 0.03);
    assert_near((0..1000).map(|it| (count(it) - 20.0).powi(2)).sum::<f64>() / 1000.0, 20.0, 0.15);
    assert_near((1000..1100).map(count).sum::<f64>() / 100.0, 60.0, 0.05);
}

#[test]
fn a_closed_load_waits_for_its_answers_and_a_spike_brings_more_callers() {
    let load = Load::closed(1, ms(0)).spike(ms(150)..ms(300), 3.0);
    let report = plain(load, ms(500), &Server::new(ms(100)));
    assert_eq!(starts(&report), [0, 100, 150, 150, 200, 250, 250, 300, 400]);
}

#[test]
fn callers_with_a_fixed_pause_do_not_begin_together() {
    let report = plain(Load::closed(1000, ms(900)), secs(3), &Server::new(ms(100)));
    assert_eq!(report.calls().len(), 3000);
    assert!((70..150).contains(&report.during(..ms(100)).calls().len()));
}

#[test]
fn a_caller_who_is_refused_at_once_and_never_pauses_lets_time_pass() {
    let report = plain(Load::closed(2, ms(0)), ms(3), &Server::new(ms(1)).outage(..));
    assert_eq!(starts(&report), [0, 0, 1, 1, 2, 2]);
}

#[test]
fn each_client_has_its_own_breaker_and_budget_in_each_run() {
    let dead = Server::new(ms(1)).outage(..);
    let with_breaker = || {
        let breaker = CircuitBreaker::builder(Trip::consecutive(3)).open_for(secs(60)).build();
        Policy::default().no_retry().circuit_breaker(&breaker)
    };
    for load in [Load::open(100), Load::closed(14, ms(100))] {
        let simulation = Simulation::new(load, secs(2)).clients(7, with_breaker);
        for _ in 0..2 {
            let report = simulation.run(async |policy| policy.run(|| dead.call()).await);
            let sent_by = |client| report.calls().iter().filter(move |it| it.client == client);
            assert!((0..7).all(|client| sent_by(client).map(|it| it.attempts).sum::<u32>() == 3));
        }
    }

    // Each budget holds 100 retries, of which timeouts earn none back.
    let retried = |clients| {
        let silent = Server::new(ms(1)).stall(..);
        let report = Simulation::new(Load::batch(900), secs(1))
            .clients(clients, || Policy::default().attempt_timeout(secs(1)).retries(1))
            .run(async |policy| policy.run(|| silent.call()).await);
        report.requests(&silent).len() - 900
    };
    assert_eq!([1, 3].map(retried), [100, 300]);
}
