//! Deadlines and tokio's cooperative budget.

use futures::stream::FuturesUnordered;
use tokio::{sync::oneshot, task::coop};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_deadline_fires_although_the_operation_uses_up_the_budget() {
    let greedy = async {
        for _ in 0..1000 {
            while coop::has_budget_remaining() {
                coop::consume_budget().await;
            }
            block(ms(1));
            coop::consume_budget().await;
        }
    };
    // It is polled a last time at 10 ms, and blocks once more.
    assert_eq!(summary(greedy.timeout_total(ms(10)).await), (TotalTimeout, 1, 11, None));
}

#[tokio::test(start_paused = true)]
async fn answered_calls_in_a_crowded_task_do_not_time_out() {
    let (answers, calls): (Vec<_>, FuturesUnordered<_>) = (0..1000)
        .map(|_| oneshot::channel())
        .map(|(answer, call)| (answer, call.timeout_each(ms(100)).timeout_total(ms(200))))
        .unzip();
    let mut calls = pin!(calls);
    assert!(poll!(coop::unconstrained(calls.next())).is_pending());
    answers.into_iter().for_each(|answer| answer.send(7).unwrap());
    sleep(HOUR).await;
    assert_eq!(calls.collect::<Vec<_>>().await, vec![Ok(7); 1000]);
}

#[tokio::test(start_paused = true)]
async fn unanswered_calls_in_a_crowded_task_all_time_out_on_time() {
    let spends = || async {
        sleep(ms(100)).await;
        pending::<()>().await;
    };
    let calls: FuturesUnordered<_> =
        (0..1000).map(|_| spends().timeout_each(ms(100)).map(summary)).collect();
    assert_eq!(calls.collect::<Vec<_>>().await, [(AttemptTimeout, 1, 100, None); 1000]);
}

#[test]
fn a_chain_from_a_runtime_that_has_shut_down_times_out_when_polled_with_no_budget() {
    let runtime = || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_time().start_paused(true).build().unwrap()
    };
    let mut call = Box::pin(pending::<()>().timeout_total(ms(50)));
    runtime().block_on(async { assert!(poll!(&mut call).is_pending()) });

    runtime().block_on(async {
        while tokio::task::coop::has_budget_remaining() {
            tokio::task::coop::consume_budget().await;
        }
        assert_eq!(call.await.unwrap_err().kind(), TotalTimeout);
    });
}
