//! Code with several dependencies.

use std::{cell::RefCell, collections::BTreeSet};

use persevere::{
    prelude::*,
    schedule::fixed,
    testing::{self, Explorer},
};

use crate::{explore::counterexample, support::*};

fn cache() -> testing::Script<char, &'static str> {
    testing::Script::new().succeed_after(ms(1), 'a').fail_after(ms(2), "miss").hang()
}

#[tokio::test(start_paused = true)]
async fn every_combination_that_the_code_can_meet_is_run_once() {
    let (cache, seen) = (&cache(), &RefCell::new(BTreeSet::new()));
    let explorer = Explorer::new(|database: Script, _| async move {
        let look = async || cache.call().timeout_total(ms(9)).await.is_ok();
        if !look().await {
            let _ = futures::join!(database.call(), look());
        }
        let fates = [database.attempts(), cache.attempts()].concat();
        seen.borrow_mut().insert(format!("{fates:?}"));
    });
    let explorer = explorer.succeed_after([ms(5)], 7).fail_after([ms(20)], 503);
    let report = explorer.also("cache", cache).explore().await.unwrap();

    // A hit, or one of two other answers and then 2 × 3.
    assert_eq!(report.to_string(), "13 runs; worst case 29ms; most attempts 2; exhaustive");
    assert_eq!(seen.take().len(), 13);
    assert_eq!((cache.starts(), cache.call().await), (vec![], Ok('a')));
}

#[tokio::test(start_paused = true)]
async fn a_counterexample_gives_each_script_and_the_jitter_also_in_a_task() {
    let cache = cache();
    let lookups = cache.clone();
    let explorer = Explorer::new(move |database: Script, _| {
        let cache = lookups.clone();
        async move {
            if cache.call().timeout_total(ms(9)).await.is_err() {
                let schedule = fixed(ms(100)).full_jitter().retries(1);
                let _ = defer(|| database.call()).retry_when(|_| true, schedule).await;
            }
        }
    });
    let explorer = explorer.fail_after([ms(10)], 503).also("cache", &cache);
    let found = tokio::spawn(explorer.never_longer_than(ms(128)).explore()).await.unwrap();

    let code = "let _jitter = persevere::testing::replay([1.0]);
let script = Script::new()
    .fail_after(Duration::from_millis(10), 503)
    .fail_after(Duration::from_millis(10), 503);
let cache = Script::new()
    .hang();";
    assert_says(&counterexample(found).to_string(), &["took 129ms", "119ms–129ms", "0–9ms", code]);
}

#[tokio::test(start_paused = true)]
async fn depth_attempts_and_size_count_for_each_script() {
    let cache = &cache();
    let explorer = || {
        let build = |_: Script, _| {
            defer(|| cache.call()).timeout_each(ms(9)).retry_when(|_| true, fixed(ms(1)).retries(4))
        };
        Explorer::new(build).also("cache", cache)
    };
    assert_says(&explorer().explore().await.unwrap().to_string(), &["cut 16 runs short"]);
    assert!(explorer().depth(5).explore().await.unwrap().is_exhaustive());
    let found = counterexample(explorer().at_most_attempts(2).explore().await);
    assert_says(&found.to_string(), &["it started 3 attempts", "failed: \"miss\""]);

    let large = explorer().fail_after([ms(0), ms(1)], 503).max_runs(1000).explore().await;
    assert_says(&large.unwrap_err().to_string(), &["6 behaviours to depth 4 make up to 1296"]);
    assert_says(&panic_of(explorer().also("b", cache).explore()).await, &["\"b\" was given"]);
    assert_says(&panic_of(explorer().also("b", &Script::new()).explore()).await, &["no attempts"]);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_left_over_from_one_run_stays_out_of_the_next() {
    let (cache, left) = (&cache(), &RefCell::new(None));
    let explorer = Explorer::new(|_: Script, _| async move {
        drop(left.take());
        let mut call = cache.call();
        assert!(futures::poll!(&mut call).is_pending());
        left.replace(Some(call));
        cache.attempts().len()
    });
    let explorer = explorer.also("cache", cache).always("alone", |run| *run.output() == 1);
    assert!(explorer.explore().await.unwrap().is_exhaustive());
}

#[tokio::test(start_paused = true)]
async fn two_more_scripts_are_explored_in_every_combination() {
    let answers = || Script::new().succeed_after(ms(1), 1).fail_after(ms(2), 503);
    let (first, second) = (&answers(), &answers());
    let explorer =
        Explorer::new(|_: Script, _| async move { (first.call().await, second.call().await) });
    let report = explorer.also("first", first).also("second", second).explore().await.unwrap();
    assert_says(&report.to_string(), &["4 runs; worst case 4ms"]);
}

#[tokio::test(start_paused = true)]
async fn a_counterexample_draws_another_scripts_success_as_one() {
    let cache = &Script::new().succeed_after(ms(5), 1);
    let explorer = Explorer::new(|_: Script, _| cache.call()).also("cache", cache);
    let found = counterexample(explorer.never_longer_than(ms(1)).explore().await);
    assert_says(&found.to_string(), &["✓"]);
}
