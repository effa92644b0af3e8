use std::time::Duration;

use futures_util::future::join_all;
use persevere_durable::{Confirmation, ErrorKind, Scheduler, Setback, Status};

use crate::world::*;

on_both_stores! {
    a_confirmation_in_time_wins_and_the_fallback_stays_silent,
    the_fallback_answers_5_minutes_after_receipt_not_after_finishing,
    a_job_that_finishes_past_the_timeout_falls_back_in_the_same_cycle,
    a_confirmation_that_overtakes_the_answer_is_kept,
    rejected_and_failed_jobs_and_those_that_want_none_are_left_out,
    exactly_one_of_confirmation_and_fallback_wins_across_instances,
    the_watchdog_is_not_held_up_by_busy_handlers,
    an_endless_timeout_waits_for_the_confirmation,
}

async fn confirm(w: &World, id: &str) -> Confirmation {
    w.queue.confirm(id, "booked").await.unwrap()
}

async fn a_confirmation_in_time_wins_and_the_fallback_stays_silent(w: &World) {
    w.add_needing_confirmation("a").await;
    let scheduler = w.scheduler(|_| Ok(()));
    scheduler.fast_forward(secs(5 * MINUTE - 1)).await.unwrap();
    assert_eq!(w.standing("a").await, (Status::AwaitingConfirmation, 1));
    assert_eq!(w.heard_statuses(), []);

    assert_eq!(confirm(w, "a").await, Confirmation::Accepted);
    assert_eq!(w.queue.confirm("a", "other").await.unwrap(), Confirmation::Repeated);
    scheduler.fast_forward(secs(HOUR)).await.unwrap();
    assert_eq!(w.heard_statuses(), [Status::Confirmed]);
    assert_eq!(w.heard.all()[0].message.as_deref(), Some("booked"));
    assert_eq!(w.queue.confirm("b", "").await.unwrap_err().kind(), ErrorKind::NotFound);
}

async fn the_fallback_answers_5_minutes_after_receipt_not_after_finishing(w: &World) {
    w.add_needing_confirmation("a").await;
    w.clock.advance(secs(4 * MINUTE));
    w.scheduler(|_| Ok(())).fast_forward(secs(MINUTE)).await.unwrap();

    assert_eq!(w.heard_statuses(), [Status::Unconfirmed]);
    assert_eq!(w.heard.all()[0].finished_at, at(5 * MINUTE));
    assert_eq!(confirm(w, "a").await, Confirmation::TooLate);
    assert_eq!(w.standing("a").await, (Status::Unconfirmed, 1));
}

async fn a_job_that_finishes_past_the_timeout_falls_back_in_the_same_cycle(w: &World) {
    w.add_needing_confirmation("a").await;
    w.clock.advance(secs(HOUR));
    w.scheduler(|_| Ok(())).run_due().await.unwrap();

    assert_eq!(w.heard_statuses(), [Status::Unconfirmed]);
}

async fn a_confirmation_that_overtakes_the_answer_is_kept(w: &World) {
    w.add_needing_confirmation("a").await;
    w.clock.advance(secs(HOUR));
    let (scheduler, calls) = puppet(&w.queue);
    let worker = Worker::start(w.listen(scheduler));
    let call = calls.next().await;
    let lease_end = w.summary("a").await.due_at;
    assert_eq!(confirm(w, "a").await, Confirmation::Accepted);
    assert_eq!(w.summary("a").await.due_at, lease_end);
    call.answer(Ok(()));
    worker.stop().await;

    assert_eq!(w.standing("a").await, (Status::Confirmed, 1));
    assert_eq!(w.heard_statuses(), [Status::Confirmed]);
    assert_eq!(w.message("a").await, "booked");
}

async fn rejected_and_failed_jobs_and_those_that_want_none_are_left_out(w: &World) {
    w.add_needing_confirmation("rejected").await;
    w.add_needing_confirmation("failed").await;
    w.add("plain").await;
    let scheduler = w.scheduler(|job| match job.id() {
        "rejected" => Err(Setback::defer("away")),
        "failed" => Err(Setback::fail("no")),
        _ => Ok(()),
    });
    scheduler.defer_within(secs(10 * MINUTE)).fast_forward(secs(HOUR)).await.unwrap();

    let mut heard = w.heard_statuses();
    heard.sort();
    assert_eq!(heard, [Status::Done, Status::Failed, Status::Rejected]);
    for id in ["rejected", "failed", "plain"] {
        assert_eq!(confirm(w, id).await, Confirmation::NotAwaited);
    }
}

async fn exactly_one_of_confirmation_and_fallback_wins_across_instances(w: &World) {
    let ids: Vec<_> = (0..60).map(|n| format!("job {n}")).collect();
    for id in &ids {
        w.add_needing_confirmation(id).await;
    }
    w.scheduler(|_| Ok(())).run_due().await.unwrap();
    w.clock.advance(secs(5 * MINUTE));

    let mut watchdogs = Vec::new();
    for _ in 0..2 {
        let queue = w.instance(&w.clock).await;
        watchdogs.push(w.listen(Scheduler::new(&queue, |_| async { Ok(()) })));
    }
    let (ran, answers) = tokio::join!(
        join_all(watchdogs.iter().map(Scheduler::run_due)),
        join_all(ids.iter().rev().map(|id| confirm(w, id))),
    );
    ran.into_iter().for_each(Result::unwrap);
    watchdogs[0].run_due().await.unwrap();

    let heard = w.heard.all();
    for (id, answer) in ids.iter().rev().zip(answers) {
        let winner = match answer {
            Confirmation::Accepted => Status::Confirmed,
            Confirmation::TooLate => Status::Unconfirmed,
            other => panic!("{other:?}"),
        };
        let told: Vec<_> = heard.iter().filter(|f| f.id == *id).map(|f| f.status).collect();
        assert_eq!((w.summary(id).await.status, told), (winner, vec![winner]));
    }
}

async fn the_watchdog_is_not_held_up_by_busy_handlers(w: &World) {
    w.add_needing_confirmation("a").await;
    w.add("slow").await;
    let (scheduler, calls) = puppet(&w.queue);
    let scheduler = w.listen(scheduler).concurrency(1).interval(secs(HOUR));
    let worker = Worker::start(scheduler.lease(secs(HOUR)));
    calls.next().await.answer(Ok(()));
    let slow = calls.next().await;
    w.clock.advance(secs(5 * MINUTE));

    eventually(async || w.heard_statuses() == [Status::Unconfirmed]).await;
    slow.answer(Ok(()));
    worker.stop().await;
}

async fn an_endless_timeout_waits_for_the_confirmation(w: &World) {
    w.add_needing_confirmation("a").await;
    let scheduler = w.scheduler(|_| Ok(())).confirm_within(Duration::MAX);
    scheduler.fast_forward(secs(1_000_000 * HOUR)).await.unwrap();

    assert_eq!(confirm(w, "a").await, Confirmation::Accepted);
}
