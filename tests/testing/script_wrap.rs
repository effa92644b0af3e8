//! A script around a real call.

use std::sync::Mutex;

use persevere::{
    prelude::*,
    schedule::fixed,
    testing::{Explorer, Fate},
};
use tokio::time::{Instant, sleep};

use crate::{explore::*, support::*};

#[tokio::test(start_paused = true)]
async fn faults_come_before_or_after_the_real_call_also_in_a_task() {
    let script = Script::new().fail_after(ms(1), 503);
    let script = script.forward_after(ms(2)).fail_after(ms(3), 502);
    let script = script.forward_after(ms(0)).hang();
    let script = script.forward_after(ms(4)).reply_after(ms(5));
    let server = script.clone();

    let task = tokio::spawn(async move {
        let (began, writes) = (Instant::now(), Mutex::new(Vec::new()));
        let write = || {
            writes.lock().unwrap().push(began.elapsed());
            async {
                sleep(ms(10)).await;
                Ok(7)
            }
        };
        let chain = defer(|| server.wrap(write)).timeout_each(ms(50));
        let answer = chain.retry_when(|_| true, fixed(ms(100))).await;
        (answer, began.elapsed(), writes.into_inner().unwrap())
    });

    assert_eq!(task.await.unwrap(), (Ok(7), ms(385), vec![ms(103), ms(216), ms(370)]));
    let fates = Vec::from_iter(script.attempts().iter().map(|it| it.fate));
    assert_eq!(fates, [Fate::Failed, Fate::Failed, Fate::Dropped, Fate::Succeeded]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_passes_on_a_real_error_and_a_timeout_drops_the_real_call() {
    let (script, real) = (Script::new().reply_after(ms(0)), Script::new().fail_after(ms(5), 404));
    let real = real.hang();

    assert_eq!(script.wrap(|| real.call()).await, Err(404));
    assert!(script.wrap(|| real.call()).timeout_total(ms(20)).await.is_err());
    assert_eq!(script.attempts(), real.attempts());
}

#[tokio::test(start_paused = true)]
async fn the_explorer_finds_a_write_that_is_repeated_after_a_lost_answer() {
    let explorer = Explorer::new(|script: Script, _| async move {
        let table = Script::new().succeed_after(ms(1), 7);
        let chain = defer(|| script.wrap(|| table.call()));
        let _ = chain.retry_when(|_| true, fixed(ms(10)).retries(2)).await;
        table.starts().len()
    });
    let faults = Script::new().reply_after(ms(0)).fail_after(ms(0), 503);
    let explorer = explorer.behaviours(faults.forward_after(ms(0)).fail_after(ms(0), 502));
    let found = explorer.always("one write at most", |run| *run.output() <= 1).explore().await;

    let code = "Script::new()
    .forward_after(Duration::from_millis(0))
    .fail_after(Duration::from_millis(0), 502)
    .forward_after(Duration::from_millis(0))
    .reply_after(Duration::from_millis(0))";
    assert_eq!(script_of(&counterexample(found)), code);
}

#[tokio::test]
async fn misuse_of_a_real_call_is_named() {
    let forwarding = || Script::new().forward_after(ms(0));
    assert_says(&panic_of(async { forwarding().call().await }).await, &["give that to `wrap`"]);
    assert_says(&panic_of(async { forwarding().forward_after(ms(0)) }).await, &["real call once"]);
    let stream = Script::new().item_after(ms(0), 1);
    let wrapped = async { stream.wrap(async || Ok(1)).await };
    assert_says(&panic_of(wrapped).await, &["in place of `wrap()`"]);
}

#[tokio::test(start_paused = true)]
async fn a_scripted_success_stands_in_for_the_real_call() {
    let real = Script::new().succeed_after(ms(0), 1);
    assert_eq!(Script::new().succeed_after(ms(5), 7).wrap(|| real.call()).await, Ok(7));
    assert!(real.starts().is_empty());
}
