use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    future::pending,
    hash::{BuildHasher, RandomState},
    thread,
    time::Duration,
};

use persevere::{
    ErrorKind,
    prelude::*,
    schedule::{Backoff, fixed, from_fn},
    testing::{Counterexample, ExploreError, Explorer, Report, Timeline, Verifier, around},
};
use tokio::time::sleep;

use crate::support::*;

type Output = Result<u8, persevere::Error<u16>>;
type Build = Box<dyn FnMut(Script, Timeline) -> futures::future::BoxFuture<'static, Output> + Send>;

/// Retries all but 404, each attempt within 100 ms. Of the four behaviours, two are retried.
fn explorer(
    schedule: Backoff<impl Schedule + Clone + Send + 'static>,
) -> Explorer<'static, Build, u8, u16, Output> {
    let build: Build = Box::new(move |script, timeline| {
        let chain = defer(move || script.call())
            .timeout_each(ms(100))
            .retry_when(|error| !error.failed_with(|&status| status == 404), schedule.clone());
        Box::pin(chain.observe("call", timeline))
    });
    let explorer = Explorer::new(build).fail_after([ms(10)], 503).hang();
    explorer.fail_after([ms(0)], 404).succeed_after([ms(20)], 7)
}

fn three_attempts() -> Explorer<'static, Build, u8, u16, Output> {
    explorer(fixed(ms(50)).retries(2))
}

pub fn script_of(found: &Counterexample) -> String {
    found.to_string().split_once("let script = ").unwrap().1.strip_suffix(';').unwrap().to_owned()
}

fn is_sample(report: &Report) -> bool {
    report.to_string().contains("only a sample")
}

#[track_caller]
pub fn counterexample(result: Result<Report, ExploreError>) -> Counterexample {
    match result {
        Err(ExploreError::Violated(counterexample)) => counterexample,
        other => panic!("no violation: {other:?}"),
    }
}

#[test]
fn around_gives_the_neighbouring_ticks_and_saturates() {
    assert_eq!(around(ms(5)), [ms(4), ms(5), ms(6)]);
    assert_eq!((around(ms(0))[0], around(Duration::MAX)[2]), (ms(0), Duration::MAX));
}

#[tokio::test(start_paused = true)]
async fn bounds_that_hold_give_the_figures_also_in_a_task() {
    let bounded = three_attempts().never_longer_than(ms(400)).at_most_attempts(3);
    let report = tokio::spawn(bounded.never_retries(404).depth(9).explore()).await.unwrap();

    // Two runs end at the first attempt, 2 × 2 at the second and 2 × 2 × 4 at the third.
    let report = report.unwrap();
    assert_eq!((report.runs(), report.worst_case(), report.most_attempts()), (22, ms(400), 3));
    assert_eq!(report.to_string(), "22 runs; worst case 400ms; most attempts 3; exhaustive");
}

#[tokio::test(start_paused = true)]
async fn every_sequence_is_run_and_none_is_extended_past_its_use() {
    let seen = RefCell::new(BTreeSet::new());
    let report = Explorer::new(|script: Script, _| {
        let seen = &seen;
        async move {
            let first = script.call().await;
            let second = if first == Err(1) { None } else { Some(script.call().await) };
            seen.borrow_mut().insert((first, second));
        }
    });
    let report = report.fail_after([ms(0), ms(0)], 1).fail_after([ms(1)], 2).explore().await;

    assert_eq!(report.unwrap().runs(), 3);
    let expected = [(Err(1), None), (Err(2), Some(Err(1))), (Err(2), Some(Err(2)))];
    assert_eq!(seen.take(), BTreeSet::from(expected));
}

#[tokio::test(start_paused = true)]
async fn each_property_can_fail() {
    let says = async |explorer: Explorer<'static, Build, _, _, _>, words: &str| {
        assert_says(&counterexample(explorer.explore().await).to_string(), &[words]);
    };
    let long = three_attempts().never_longer_than(ms(399));
    says(long, "\"never longer than 399ms\": it took 400ms").await;
    let many = three_attempts().at_most_attempts(2);
    says(many, "\"at most 2 attempts\": it started 3 attempts").await;
    let retried = three_attempts().never_retries(503);
    says(retried, "\"never retries 503\": attempt 2 started after attempt 1 gave it").await;
    let own = three_attempts().always("no timeout", |run| {
        run.output().as_ref().err().is_none_or(|error| error.kind() != ErrorKind::AttemptTimeout)
    });
    says(own, "\"no timeout\"").await;
}

#[tokio::test(start_paused = true)]
async fn the_counterexample_is_the_shortest_and_its_script_plays_it_again() {
    // The search first meets 503, 503, 503, which takes 130 ms.
    let found = counterexample(three_attempts().never_longer_than(ms(129)).explore().await);

    let facts = ["\"never longer than 129ms\": it took 150ms", "after 2 attempts"];
    assert_says(&found.to_string(), &facts);
    assert_says(&found.to_string(), &["timed out; wait 50ms", "failed: 404"]);
    let code = "Script::new()\n    .hang()\n    .fail_after(Duration::from_millis(0), 404)";
    assert_eq!(script_of(&found), code);

    let script = Script::new().hang().fail_after(Duration::from_millis(0), 404);
    let chain = defer(|| script.call()).timeout_each(ms(100));
    let chain = chain.retry_when(|error| error.is_timeout(), fixed(ms(50)));
    Verifier::future(chain).expect_err(ErrorKind::Failed).expect_elapsed(ms(150)).verify().await;
}

#[tokio::test(start_paused = true)]
async fn of_equally_short_counterexamples_the_first_is_kept() {
    let found = counterexample(three_attempts().at_most_attempts(2).explore().await);
    let step = "\n    .fail_after(Duration::from_millis(10), 503)";
    assert_eq!(script_of(&found), format!("Script::new(){}", step.repeat(3)));
}

#[tokio::test(start_paused = true)]
async fn a_script_keeps_a_latency_that_is_no_whole_millisecond() {
    let explorer = Explorer::new(|script: Script, _| script.call());
    let explorer = explorer.succeed_after([Duration::from_micros(1500)], 7);
    let found =
        counterexample(explorer.always("instant", |run| run.elapsed() == ms(0)).explore().await);
    assert_eq!(
        script_of(&found),
        "Script::new()\n    .succeed_after(Duration::new(0, 1500000), 7)"
    );
}

#[tokio::test(start_paused = true)]
async fn a_depth_that_cuts_the_search_is_reported() {
    let report = explorer(fixed(ms(50))).depth(3).always("finished", |run| {
        run.output().is_ok() || run.error_of(run.attempts().len() - 1) == Some(&404)
    });
    let report = report.explore().await.unwrap();
    assert_eq!((report.is_exhaustive(), is_sample(&report)), (false, false));
    assert_says(&report.to_string(), &["not exhaustive: depth 3 cut 8 runs short"]);

    assert!(three_attempts().depth(3).explore().await.unwrap().is_exhaustive());
    let one_more = explorer(fixed(ms(50))).depth(3).at_most_attempts(3).explore().await;
    assert_says(&counterexample(one_more).to_string(), &["attempt 4"]);
}

#[tokio::test(start_paused = true)]
async fn randomness_of_the_codes_own_makes_a_sample() {
    // Only 49 ms or 50 ms, and once.
    let narrow = || from_fn(|_| Some(ms(49 + RandomState::new().hash_one(()) % 2))).retries(1);
    for _ in 0..20 {
        let report = explorer(narrow()).explore().await.unwrap();
        assert!(is_sample(&report) && !report.is_exhaustive());
    }
}

#[tokio::test(start_paused = true)]
async fn such_randomness_is_seen_in_an_observed_wait_that_the_total_always_cuts() {
    let explorer = Explorer::new(|script: Script, timeline| {
        let schedule = from_fn(|_| Some(ms(5000 + RandomState::new().hash_one(()) % 4000)));
        let chain = defer(move || script.call()).retry_when(|_| true, schedule);
        chain.timeout_total(secs(1)).observe("call", timeline)
    });
    assert!(is_sample(&explorer.fail_after([ms(0)], 503).explore().await.unwrap()));
}

#[tokio::test(start_paused = true)]
async fn state_that_moves_a_start_makes_a_sample_although_the_busiest_run_repeats_exactly() {
    let drift = &Cell::new(0);
    let explorer = Explorer::new(|script: Script, _| async move {
        if script.call().await.is_ok() {
            let _ = script.call().await;
        } else {
            sleep(ms(drift.replace(drift.get() + 1))).await;
        }
        let _ = script.call().await;
    });
    let report = explorer.fail_after([ms(0)], 503).succeed_after([ms(0)], 7).explore().await;
    assert!(is_sample(&report.unwrap()));
}

#[tokio::test(start_paused = true)]
async fn the_first_of_the_busiest_runs_is_repeated_32_times() {
    let runs = &RefCell::new(Vec::new());
    let explorer = Explorer::new(|script: Script, _| async move {
        let first = script.call().await.unwrap();
        let second = if first == 2 { script.call().await.unwrap() } else { 0 };
        runs.borrow_mut().push((first, second));
    });
    let explorer = (1..=3).fold(explorer, |explorer, value| explorer.succeed_after([ms(0)], value));
    assert_eq!(explorer.explore().await.unwrap().runs(), 5);
    assert_eq!(
        runs.take(),
        [&[(1, 0), (2, 1), (2, 2), (2, 3), (3, 0)][..], &[(2, 1); 32]].concat()
    );
}

#[tokio::test(start_paused = true)]
async fn hedges_are_explored() {
    let hedged = || {
        let build =
            |script: Script, _| defer(move || script.call()).timeout_each(ms(100)).hedge(ms(30), 2);
        Explorer::new(build).succeed_after(around(ms(30)), 7).fail_after([ms(40)], 503).hang()
    };
    let report = hedged().explore().await.unwrap();
    assert_eq!((report.worst_case(), report.most_attempts()), (ms(160), 3));
    assert!(report.is_exhaustive());

    let found = counterexample(hedged().never_retries(503).explore().await);
    assert_says(&found.to_string(), &["attempt 3 started after attempt 1", "failed: 503"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_never_finishes_is_a_counterexample() {
    let unlimited = Explorer::new(|script: Script, _| script.call()).succeed_after([ms(1)], 7);
    let found = counterexample(unlimited.hang().virtual_limit(secs(5)).explore().await);
    assert_says(&found.to_string(), &["every run finishes", "virtual-time limit of 5s", ".hang()"]);

    let stuck = Explorer::new(|_: Script, _| pending::<()>()).hang().explore().await;
    assert_says(&counterexample(stuck).to_string(), &["virtual-time limit of 86400s"]);

    let restless = Explorer::new(|_: Script, _| async {
        loop {
            tokio::task::yield_now().await;
        }
    });
    let found = counterexample(restless.hang().real_limit(ms(50)).explore().await);
    assert_says(&found.to_string(), &["real-time limit of 50ms"]);
}

#[tokio::test(start_paused = true)]
async fn the_default_virtual_limit_leaves_room_for_the_bound_that_is_checked() {
    let week = secs(7 * 86_400);
    let slow = Explorer::new(|script: Script, _| script.call()).succeed_after([week], 7);
    assert_eq!(slow.never_longer_than(week).explore().await.unwrap().worst_case(), week);
}

#[tokio::test(start_paused = true)]
async fn the_real_limit_is_for_each_run_and_not_for_the_search() {
    // With its repeats, the one run is made 33 times.
    let blocking = Explorer::new(|_: Script, _| async { thread::sleep(ms(65)) });
    assert!(blocking.hang().real_limit(secs(2)).explore().await.unwrap().is_exhaustive());
}

#[tokio::test(start_paused = true)]
async fn a_space_past_the_limit_is_refused_with_its_size_before_any_run() {
    let explorer = || {
        let build = |_: Script, _| -> std::future::Ready<()> { unreachable!("nothing may run") };
        Explorer::new(build).fail_after((0..10).map(ms), 503)
    };
    let refusal = async |explorer: Explorer<'static, _, _, _, _>| {
        explorer.explore().await.unwrap_err().to_string()
    };
    let default = ["10 behaviours to depth 8 make up to 100000000 runs", "limit of 10000000"];
    assert_says(&refusal(explorer().depth(8)).await, &default);
    assert_says(&refusal(explorer().depth(1000)).await, &["10^1000 runs"]);
    assert_says(&refusal(explorer().depth(2).max_runs(99)).await, &["100 runs", "limit of 99"]);
    assert!(three_attempts().max_runs(256).explore().await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn misuse_of_an_explorer_is_named() {
    let idle = Explorer::new(|script: Script, _| script.call());
    assert_says(&panic_of(idle.explore()).await, &["no behaviours", file!()]);
    let vacuous = three_attempts().never_retries(500);
    assert_says(&panic_of(vacuous.explore()).await, &["\"never retries 500\" cannot fail"]);
    assert_says(&panic_of(async { three_attempts().depth(0) }).await, &["`depth`", "not 0"]);
    tokio::time::resume();
    assert_says(&panic_of(three_attempts().explore()).await, &["the clock is not paused"]);
}
