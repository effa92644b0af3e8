//! What a server does with requests, in exact times and against queueing theory.

use std::sync::{Arc, Mutex};

use crate::support::*;

/// The answer to each call, in order of their ends.
fn answers(load: Load, length: Duration, server: &Server) -> Vec<Result<(), ServerError>> {
    let answers = RefCell::new(Vec::new());
    Simulation::new(load, length).run(async |_| {
        let answer = server.call().await;
        answers.borrow_mut().push(answer);
        answer
    });
    answers.take()
}

#[test]
fn requests_wait_for_a_worker_in_order() {
    let server = Server::new(ms(100)).workers(2);
    assert_eq!(ends(&plain(Load::batch(5), secs(1), &server)), [100, 100, 200, 200, 300]);
}

#[test]
fn work_that_is_not_in_whole_milliseconds_costs_no_capacity() {
    for per_second in [357, 1800, 25_000] {
        let server = Server::new(secs(1) / per_second).workers(1);
        let passing_on = server.clone().work(|| async { Ok::<_, ()>(()) });
        for server in [server, passing_on] {
            let report = plain(Load::batch(per_second / 5), secs(1), &server);
            assert_eq!(
                report.latency(1.0),
                Some(ms(u64::from(per_second / 5 * 1000).div_ceil(per_second.into())))
            );
        }
    }
}

#[test]
fn a_full_queue_refuses_at_once() {
    for (queue, expected) in [(0, [100, 0, 0, 0]), (2, [100, 200, 300, 0])] {
        let server = Server::new(ms(100)).workers(1).queue(queue);
        assert_eq!(ends(&plain(Load::batch(4), secs(1), &server)), expected);
        assert_eq!(answers(Load::batch(4), secs(1), &server)[0], Err(ServerError::Overloaded));
    }
}

#[test]
fn abandoned_requests_hold_up_others_unless_they_are_cancelled() {
    let last_end = |server: Server| {
        let report = Simulation::new(Load::even(100), ms(40)).run(async |_| {
            let limit = if elapsed() < ms(30) { ms(25) } else { secs(1) };
            server.call().timeout_total(limit).await
        });
        ends(&report)[3]
    };
    let server = Server::new(ms(100)).workers(1);
    assert_eq!(last_end(server.clone()), 400);
    assert_eq!(last_end(server.cancel_abandoned()), 145);
}

#[test]
fn an_answer_beats_a_timeout_in_the_same_instant() {
    let server = Server::new(ms(100));
    let report = Simulation::new(Load::batch(500), secs(1))
        .run(async |_| server.call().timeout_total(ms(100)).await);
    assert_eq!(report.success_rate(), 1.0);
}

#[test]
fn contention_counts_the_requests_that_are_being_worked_on() {
    let server = Server::new(ms(100)).contention(ms(10));
    assert_eq!(ends(&plain(Load::batch(3), secs(1), &server)), [110, 120, 130]);
    assert_eq!(ends(&plain(Load::batch(3), secs(1), &server.workers(1))), [110, 220, 330]);
}

#[test]
fn a_stall_and_a_slowdown_also_hit_work_that_has_started() {
    let ends_with = |server| ends(&plain(Load::even(10), ms(400), &server));
    let server = || Server::new(ms(80));
    assert_eq!(ends_with(server().stall(ms(150)..ms(250))), [80, 280, 330, 380]);
    assert_eq!(ends_with(server().slowdown(ms(150)..ms(250), 2.0)), [80, 210, 305, 380]);
    assert_eq!(ends_with(Server::new(ms(0)).stall(ms(100)..ms(250))), [0, 250, 250, 300]);
}

#[test]
fn lost_workers_come_back_to_a_queue_that_nobody_joins() {
    let server = |lost| Server::new(ms(100)).workers(2).lose_workers(..ms(150), lost);
    assert_eq!(ends(&plain(Load::batch(4), secs(1), &server(1))), [100, 200, 250, 300]);
    assert_eq!(ends(&plain(Load::batch(4), secs(1), &server(2))), [250, 250, 350, 350]);
}

#[test]
fn an_outage_refuses_at_once_and_errors_take_their_time() {
    let server = Server::new(ms(5)).outage(ms(100)..ms(200)).errors(ms(200)..ms(300), 1.0);
    assert_eq!(ends(&plain(Load::even(10), ms(400), &server)), [5, 100, 205, 305]);
    let expected = [Ok(()), Err(ServerError::Down), Err(ServerError::Failed), Ok(())];
    assert_eq!(answers(Load::even(10), ms(400), &server), expected);
    let flaky = Server::new(ms(5)).errors(.., 0.2);
    assert_near(plain(Load::even(1000), secs(10), &flaky).success_rate(), 0.8, 0.015);
}

#[test]
fn a_rate_limit_demands_the_rest_of_its_window_or_of_its_ban() {
    let demands = |server: &Server| {
        let answers = answers(Load::even(10), secs(1), server).into_iter();
        Vec::from_iter(
            answers.map(|it| it.err().map_or(0, |it| it.retry_after().unwrap().as_millis())),
        )
    };
    let server = Server::new(ms(0)).rate_limit(ms(100).., 2, ms(400));
    assert_eq!(demands(&server), [0, 0, 0, 200, 100, 0, 0, 200, 100, 0]);
    assert_eq!(demands(&server.clone().ban_for(ms(500))), [0, 0, 0, 500, 400, 300, 200, 100, 0, 0]);
    assert_eq!(
        demands(&server.rate_limit(.., 4, secs(1))),
        [0, 0, 0, 200, 100, 0, 400, 300, 200, 100]
    );
    let closed = Server::new(ms(0)).rate_limit(ms(700)..ms(900), 0, secs(60));
    assert_eq!(demands(&closed), [0, 0, 0, 0, 0, 0, 0, 200, 100, 0]);
}

#[test]
fn work_holds_its_worker_and_gets_the_deadline_that_its_caller_propagates() {
    let (database, seen) = (Server::new(ms(30)), Arc::new(Mutex::new(Vec::new())));
    let (inner, heard) = (database.clone(), seen.clone());
    let api = Server::new(ms(10)).workers(1).work(move || {
        let left = persevere::deadline::current().map(|it| it - tokio::time::Instant::now());
        heard.lock().unwrap().push(left);
        inner.call()
    });
    let report = Simulation::new(Load::batch(2), secs(1))
        .run(async |_| api.call().timeout_total(ms(100)).propagate_deadline().await);
    assert_eq!(ends(&report), [40, 80]);
    assert_eq!(report.requests(&database), [ms(10), ms(50)]);
    assert_eq!(*seen.lock().unwrap(), [Some(ms(90)), Some(ms(50))]);
    assert!(report.calls().iter().all(|call| call.attempts == 1));
}

#[test]
fn amplification_adds_up_endpoints_and_takes_the_busiest_layer() {
    let (primary, standby) = (Server::new(ms(1)).outage(..), Server::new(ms(1)));
    let report =
        Simulation::new(Load::batch(10), secs(1)).run(async |_| match primary.call().await {
            Ok(()) => Ok(()),
            Err(_) => standby.call().await,
        });
    assert_eq!((report.amplification(), report.requests(&standby).len()), (2.0, 10));

    let api = Server::new(ms(1)).work(move || {
        let primary = primary.clone();
        defer(move || primary.call()).retry_when(|_| true, fixed(ms(1)).retries(4))
    });
    assert_eq!(plain(Load::batch(10), secs(1), &api).amplification(), 5.0);
}

#[test]
fn the_mean_wait_for_one_worker_is_that_of_queueing_theory() {
    // Pollaczek and Khinchine: at half the capacity, 1.5 of fixed work and 2 of exponential work.
    for (latency, expected) in [(secs(1).into(), 1.5), (Latency::exponential(secs(1)), 2.0)] {
        let report = plain(Load::open(0.5), secs(40_000), &Server::new(latency).workers(1));
        let took: Duration = report.calls().iter().map(|call| call.elapsed).sum();
        assert_near(took.as_secs_f64() / report.calls().len() as f64, expected, 0.05);
    }
}

#[test]
fn each_spread_has_its_median_and_its_tail() {
    for (latency, median, p99) in [
        (Latency::uniform(secs(1)..=secs(3)), 2.0, 2.98),
        (Latency::exponential(secs(1)), 0.693, 4.605),
        (Latency::log_normal(secs(1), secs(5)), 1.0, 5.0),
        (Latency::from_fn(|random| secs(if random < 0.9 { 1 } else { 7 })), 1.0, 7.0),
    ] {
        let report = plain(Load::batch(10_000), secs(1), &Server::new(latency));
        assert_near(report.latency(0.5).unwrap().as_secs_f64(), median, 0.04);
        assert_near(report.latency(0.99).unwrap().as_secs_f64(), p99, 0.08);
    }
}

#[test]
fn a_changed_clone_is_another_server() {
    let up = Server::new(ms(10));
    let down = up.clone().outage(..);
    Simulation::new(Load::batch(1), secs(1)).run(async |_| {
        assert_eq!((up.call().await, down.call().await), (Ok(()), Err(ServerError::Down)));
        Ok::<_, ()>(())
    });
}

#[test]
fn a_rate_limits_windows_count_from_its_start_and_not_from_a_request() {
    let server = Server::new(ms(0)).rate_limit(ms(50).., 1, ms(400));
    let limited = Err(ServerError::RateLimited(ms(250)));
    assert_eq!(answers(Load::even(10), ms(300), &server), [Ok(()), Ok(()), limited]);
}

#[test]
fn a_sample_of_a_latency_is_drawn_from_it() {
    let delay = Latency::uniform(ms(7)..=ms(7));
    let report = Simulation::new(Load::batch(1), secs(1)).run(async |_| {
        sleep(delay.sample()).await;
        Ok::<_, ()>(())
    });
    assert_eq!(ends(&report), [7]);
}
