//! What counts as recovered, the assertions, and the search.

use crate::support::*;

/// A model of the test's own, with a fault from 10 to 20 s. Calls fail at the times that `fails`.
fn failing(per_second: u32, fails: fn(u128) -> bool) -> Report {
    Simulation::new(Load::even(per_second), secs(60))
        .mark("deploy", secs(10)..secs(20))
        .run(async |_| if fails(elapsed().as_millis()) { Err(()) } else { Ok(()) })
}

#[test]
fn recovery_counts_from_the_end_of_the_fault_to_the_last_bad_call() {
    for per_second in [1, 10, 200] {
        let recovery = |fails| failing(per_second, fails).recovery();
        assert_eq!(recovery(|at| (10_000..20_000).contains(&at)), Some(secs(0)));
        assert_eq!(recovery(|at| (10_000..=27_000).contains(&at)), Some(secs(7)));
        assert_eq!(recovery(|at| at >= 10_000), None);
    }
}

#[test]
fn a_relapse_counts_and_stray_failures_do_not() {
    let recovery = |fails| failing(200, fails).recovery();
    assert_eq!(recovery(|at| (40_000..=41_000).contains(&at)), Some(secs(21)));
    assert_eq!(recovery(|at| at % 250 == 0), Some(secs(0)));
    assert_eq!(recovery(|at| at % 50 == 0), None);
    assert_eq!(recovery(|at| at > 10_000 && at / 1000 % 3 == 0), None);
}

#[test]
fn calls_that_succeed_only_after_a_long_queue_have_not_recovered() {
    let server = Server::new(ms(10)).workers(1).stall(secs(5)..secs(10));
    let simulation = || Simulation::new(Load::even(100), secs(30));
    let full = simulation().run(async |_| server.call().await);
    assert_eq!((full.success_rate(), full.recovery()), (1.0, None));
    let patient = simulation().healthy(0.99, secs(6)).run(async |_| server.call().await);
    assert_eq!(patient.recovery(), Some(secs(0)));
    // At half the load, a call that begins t seconds after the stall takes 2.51 - t / 2 seconds.
    assert_eq!(plain(Load::even(50), secs(30), &server).recovery(), Some(ms(3020)));
}

#[test]
fn callers_who_are_stuck_have_not_recovered_although_no_new_call_fails() {
    let server = Server::new(ms(100)).outage(secs(10)..secs(20));
    let report = Simulation::new(Load::closed(20, ms(0)), secs(60))
        .run(async |_| defer(|| server.call()).retry_when(|_| true, fixed(secs(17))).await);
    assert_eq!((report.success_rate(), report.recovery()), (1.0, Some(ms(7100))));
}

#[test]
fn a_few_bad_calls_that_follow_the_fault_directly_count() {
    let recovery = failing(200, |at| (10_000..=20_010).contains(&at)).recovery();
    assert_eq!(recovery, Some(ms(10)));
}

#[test]
fn calls_that_succeed_because_the_load_has_stopped_are_no_recovery() {
    let report = Simulation::new(Load::even(100), secs(30))
        .healthy(0.95, secs(60))
        .mark("deploy", ..secs(1))
        .run(async |_| {
            sleep(ms(30_001) - elapsed()).await;
            Ok::<_, ()>(())
        });
    assert_eq!((report.success_rate(), report.recovery()), (1.0, None));
}

#[test]
fn a_slow_service_is_judged_by_its_own_latency() {
    let server = Server::new(secs(4)).outage(secs(10)..secs(20));
    assert_eq!(plain(Load::even(20), secs(60), &server).recovery(), Some(secs(0)));
}

#[test]
fn a_lasting_fault_counts_from_its_start() {
    let (primary, standby) = (Server::new(ms(1)).outage(secs(10)..), Server::new(ms(1)));
    let report = Simulation::new(Load::even(100), secs(30))
        .run(async |_| if elapsed() <= secs(13) { &primary } else { &standby }.call().await);
    assert_eq!(report.recovery(), Some(secs(3)));
}

#[test]
fn a_failed_assertion_shows_the_chart_and_the_seed() {
    let server = Server::new(ms(1)).outage(secs(1)..secs(2)).errors(.., 0.5);
    let report = Simulation::new(Load::even(100), secs(5))
        .seed(42)
        .run(async |_| defer(|| server.call()).retry_when(|_| true, immediate().retries(2)).await);
    let (chart, outage) = (report.to_string(), report.during(ms(1100)..secs(2)));
    assert!(chart.starts_with("seed 42: "));
    let message = panic_message(|| report.assert_recovers_within(secs(9)));
    assert_eq!(message, format!("the calls did not recover within 9s\n\n{chart}"));
    outage.assert_amplification_at_most(3.0);
    let message = panic_message(|| outage.assert_amplification_at_most(2.9));
    assert_eq!(message, format!("servers got 3.000 requests a call, over 2.9\n\n{outage}"));
}

#[test]
fn the_limit_of_the_assertion_is_exact() {
    let report = failing(10, |at| (10_000..=27_000).contains(&at));
    report.assert_recovers_within(secs(7));
    assert!(panic_message(|| report.assert_recovers_within(ms(6999))).contains("recovered in 7s"));
}

#[test]
fn an_assertion_that_has_nothing_to_judge_fails() {
    let server = Server::new(ms(1)).outage(secs(5)..secs(6));
    let too_short = plain(Load::even(10), secs(2), &server);
    let recovers = |report: &Report| panic_message(|| report.assert_recovers_within(secs(9)));
    assert!(recovers(&too_short).contains("nothing to recover from"));
    assert!(recovers(&plain(Load::batch(9), secs(9), &server)).contains("too few later calls"));
    let amplifies = |report: Report| panic_message(|| report.assert_amplification_at_most(9.0));
    assert!(amplifies(failing(1, |_| false)).contains("no call reached a `Server`"));
    assert!(amplifies(too_short.during(secs(3)..)).contains("no call began"));
}

#[test]
fn a_run_that_ends_just_after_its_fault_cannot_tell() {
    let server = Server::new(ms(1)).outage(secs(5)..secs(10));
    let report = plain(Load::even(1000), ms(10_100), &server);
    assert!(panic_message(|| report.assert_recovers_within(secs(9))).contains("too few later"));
    assert_eq!(plain(Load::even(1000), secs(13), &server).recovery(), Some(secs(0)));
}

#[test]
fn stray_errors_do_not_stand_in_for_a_fault_that_the_run_never_reached() {
    let server = Server::new(ms(1)).errors(.., 0.001).outage(secs(60)..secs(70));
    let report = plain(Load::even(100), secs(10), &server);
    assert!(
        panic_message(|| report.assert_recovers_within(secs(9))).contains("nothing to recover")
    );
}

#[test]
fn a_relapse_among_the_last_calls_counts() {
    let report = Simulation::new(Load::even(50), secs(60))
        .healthy(0.95, secs(20))
        .mark("deploy", secs(10)..secs(20))
        .run(async |_| if elapsed() > secs(41) { Err(()) } else { Ok(()) });
    assert_eq!(report.recovery(), None);
}

#[test]
fn a_call_that_hangs_for_ever_is_no_recovery() {
    let server = Server::new(ms(10)).outage(secs(10)..secs(20));
    let report = Simulation::new(Load::even(20), secs(60)).run(async |_| {
        if server.call().await.is_err() {
            std::future::pending::<()>().await;
        }
        Ok::<_, ()>(())
    });
    let message = panic_message(|| report.assert_recovers_within(secs(60)));
    assert!(message.contains("200 never ended; not recovered"), "{message}");
}

#[test]
fn a_caller_who_gets_through_does_not_hide_those_who_are_stuck() {
    // Each caller's first call from the time `at` on takes `wait`, for `stuck` of the 20 callers.
    let recovery = |stuck: u32, at: Duration, wait: Duration| {
        let left = Cell::new(stuck);
        let simulation = Simulation::new(Load::closed(20, ms(0)), secs(60));
        let report = simulation.mark("deploy", secs(10)..secs(20)).run(async |_| {
            let sticks = elapsed() >= at && left.get() > 0;
            left.set(left.get() - u32::from(sticks));
            sleep(if sticks { wait } else { ms(100) }).await;
            Ok::<_, ()>(())
        });
        report.recovery()
    };
    assert_eq!(recovery(19, secs(10), secs(25)), Some(secs(15)));
    assert_eq!(recovery(19, secs(10), secs(99)), None);
    assert_eq!(recovery(5, secs(40), secs(99)), None);
    assert_eq!(recovery(1, secs(10), secs(99)), Some(secs(0)));
}

#[test]
fn a_queue_that_never_drains_does_not_pass_for_the_usual_latency() {
    let full = |stall| Server::new(ms(10)).workers(1).stall(stall);
    assert_eq!(plain(Load::even(100), secs(60), &full(secs(0)..secs(5))).recovery(), None);

    let server = full(secs(10)..secs(15));
    let one_slow_call = Simulation::new(Load::even(100), secs(60)).run(async |_| {
        let (is_first, answer) = (elapsed().is_zero(), server.call().await);
        sleep(if is_first { secs(4) } else { secs(0) }).await;
        answer
    });
    assert_eq!(one_slow_call.recovery(), None);
}

#[test]
fn the_search_finds_the_load_that_a_backlog_allows() {
    // At a share u of the capacity, the wait falls to 1 s after (5u - 1) / (1 - u) seconds.
    let server = Server::new(ms(10)).workers(1).stall(secs(5)..secs(10));
    let simulation = Simulation::new(Load::even(1), secs(40));
    let highest =
        |loads, within| simulation.highest_load(loads, within, async |_| server.call().await);
    assert_eq!(highest(1..=200, ms(3100)), Some(50));
    assert_eq!(highest(1..=200, ms(15_200)), Some(80));
    assert_eq!(highest(1..=30, secs(3)), Some(30));
    assert_eq!(highest(60..=200, secs(3)), None);
}

#[test]
fn a_fault_that_lasts_exactly_to_the_end_counts_from_its_start() {
    let report = Simulation::new(Load::even(10), secs(30))
        .mark("move", secs(10)..secs(30))
        .run(async |_| if (secs(10)..=secs(13)).contains(&elapsed()) { Err(()) } else { Ok(()) });
    assert_eq!(report.recovery(), Some(secs(3)));
}

#[test]
fn a_fault_that_begins_as_the_run_ends_is_not_one_of_its_faults() {
    let server = Server::new(ms(1)).outage(secs(2)..secs(3)).outage(secs(30)..secs(40));
    assert_eq!(plain(Load::even(10), secs(30), &server).recovery(), Some(secs(0)));
}

#[test]
fn stuck_callers_count_by_their_share_of_all() {
    // Of 10 callers, 2 may be stuck. The first five calls from 10 s on end at 25, 26, ... 29 s.
    let left = Cell::new(5);
    let simulation = Simulation::new(Load::closed(10, ms(0)), secs(60)).healthy(0.8, secs(1));
    let report = simulation.mark("deploy", secs(10)..secs(20)).run(async |_| {
        let sticks = elapsed() >= secs(10) && left.get() > 0;
        left.set(left.get() - u64::from(sticks));
        sleep(if sticks { secs(15 + left.get()) } else { ms(500) }).await;
        Ok::<_, ()>(())
    });
    assert_eq!(report.recovery(), Some(secs(7)));
}

#[test]
fn a_fault_that_lasts_is_judged_although_the_run_missed_a_later_one() {
    let simulation = Simulation::new(Load::even(10), secs(30)).mark("move", secs(10)..);
    let report = simulation.mark("deploy", secs(60)..secs(70)).run(async |_| Ok::<_, ()>(()));
    assert_eq!(report.recovery(), Some(secs(0)));
}

#[test]
fn errors_for_all_of_a_run_are_a_fault_to_adapt_to() {
    let server = Server::new(ms(1)).errors(.., 0.001);
    assert_eq!(plain(Load::even(10), secs(10), &server).recovery(), Some(secs(0)));
}

#[test]
fn calls_that_the_fault_has_held_up_do_not_set_the_usual_latency() {
    let simulation = Simulation::new(Load::even(10), secs(80)).mark("stall", secs(10)..secs(20));
    let report = simulation.run(async |_| {
        sleep(if (secs(8)..=secs(30)).contains(&elapsed()) { secs(14) } else { secs(2) }).await;
        Ok::<_, ()>(())
    });
    assert_eq!(report.recovery(), Some(ms(10_100)));
}

#[test]
fn a_recovery_in_the_last_tenth_of_the_time_is_none() {
    assert_eq!(failing(100, |at| (10_000..=55_000).contains(&at)).recovery(), Some(secs(35)));
    assert_eq!(failing(100, |at| (10_000..=56_000).contains(&at)).recovery(), None);
}

#[test]
fn one_stray_failure_does_not_count_at_a_low_rate_either() {
    assert_eq!(failing(10, |at| at == 40_000).recovery(), Some(secs(0)));
    assert_eq!(failing(7, |at| (20_100..20_200).contains(&at)).recovery(), Some(secs(0)));
}

#[test]
fn callers_who_get_stuck_in_the_last_moments_do_not_undo_a_recovery() {
    let left = Cell::new(2);
    let simulation = Simulation::new(Load::closed(20, ms(0)), secs(30));
    let report = simulation.mark("deploy", secs(1)..secs(2)).run(async |_| {
        let sticks = elapsed() >= secs(28) && left.get() > 0;
        left.set(left.get() - u32::from(sticks));
        sleep(if sticks { secs(99) } else { ms(200) }).await;
        Ok::<_, ()>(())
    });
    assert_eq!(report.recovery(), Some(secs(0)));
}
