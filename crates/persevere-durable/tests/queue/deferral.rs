use std::time::Duration;

use persevere::schedule::exponential;
use persevere_durable::{Confirmation, Scheduler, Setback, Status};

use crate::world::*;

on_both_stores! {
    a_job_is_deferred_every_5_minutes_and_rejected_12_hours_after_its_receipt,
    the_deadline_counts_from_receipt_and_cuts_the_last_wait,
    an_old_job_is_deferred_for_half_of_the_time_before_it_is_rejected,
    a_job_is_rejected_on_time_however_seldom_it_is_tried,
    the_time_of_the_first_deferral_outlasts_changes_and_stays_out_of_messages,
    a_reason_cannot_move_the_deadline,
    a_late_deferral_changes_no_text_that_a_user_sees,
    a_deferred_job_outlasts_a_time_with_no_worker,
    a_first_deferral_past_the_deadline_of_a_given_receipt_rejects_at_once,
    a_job_that_gets_through_goes_on_where_it_stopped,
    an_endless_deadline_never_rejects,
}

fn deferring(w: &World) -> (Scheduler<u32>, Log<std::time::SystemTime>) {
    let (tries, clock) = (Log::default(), w.clock.clone());
    let log = tries.clone();
    let scheduler = w.scheduler(move |_| {
        log.push(clock.now());
        Err(Setback::defer("the verifier is down"))
    });
    (scheduler.retries(0), tries)
}

async fn a_job_is_deferred_every_5_minutes_and_rejected_12_hours_after_its_receipt(w: &World) {
    w.add("a").await;
    let (scheduler, tries) = deferring(w);
    scheduler.fast_forward(secs(12 * HOUR - 1)).await.unwrap();
    assert_eq!(w.standing("a").await, (Status::Deferred, 0));
    assert_eq!(w.message("a").await, "the verifier is down");
    scheduler.fast_forward(secs(1)).await.unwrap();

    assert_eq!(tries.all(), Vec::from_iter((0..144).map(|n| at(n * 5 * MINUTE))));
    assert_eq!(w.standing("a").await, (Status::Rejected, 0));
    assert_eq!(w.outcomes("a").await, []);
    assert!(w.message("a").await.ends_with("the verifier is down"));
    assert_eq!(w.heard_statuses(), [Status::Rejected]);
}

async fn the_deadline_counts_from_receipt_and_cuts_the_last_wait(w: &World) {
    w.add("a").await;
    w.clock.advance(secs(50));
    let (scheduler, tries) = deferring(w);
    scheduler.defer_every(secs(30)).defer_within(secs(100)).fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(tries.all(), [at(50), at(80)]);
    assert_eq!(w.summary("a").await.finished_at, Some(at(100)));
}

async fn an_old_job_is_deferred_for_half_of_the_time_before_it_is_rejected(w: &World) {
    let mut now = 0;
    for (id, age) in [("a", 11 * HOUR), ("b", 12 * HOUR), ("c", 100 * HOUR)] {
        w.add(id).await;
        w.clock.advance(secs(age));
        let (scheduler, tries) = deferring(w);
        scheduler.fast_forward(secs(6 * HOUR)).await.unwrap();
        now += age + 6 * HOUR;

        assert_eq!((tries.all().len(), w.standing(id).await), (72, (Status::Rejected, 0)));
        assert_eq!(w.summary(id).await.finished_at, Some(at(now)));
    }
}

async fn a_job_is_rejected_on_time_however_seldom_it_is_tried(w: &World) {
    for (id, age, gaps) in [
        ("a", 0, &[1; 12][..]),
        ("b", 11, &[1; 6]),
        ("c", 100, &[1; 6]),
        ("d", 100, &[1, 4, 1]),
        ("e", 0, &[24]),
    ] {
        w.add(id).await;
        w.clock.advance(secs(age * HOUR));
        for gap in gaps {
            deferring(w).0.run_due().await.unwrap();
            assert_eq!(w.standing(id).await, (Status::Deferred, 0), "{id}");
            w.clock.advance(secs(gap * HOUR));
        }
        deferring(w).0.run_due().await.unwrap();
        assert_eq!(w.standing(id).await, (Status::Rejected, 0), "{id}");
    }
}

async fn the_time_of_the_first_deferral_outlasts_changes_and_stays_out_of_messages(w: &World) {
    for id in ["cancelled", "confirmed", "replayed"] {
        w.add_needing_confirmation(id).await;
    }
    w.clock.advance(secs(100 * HOUR));
    deferring(w).0.run_due().await.unwrap();
    w.clock.advance(secs(HOUR));
    w.queue.cancel("cancelled", "not needed").await.unwrap();
    assert_eq!(w.queue.confirm("confirmed", "early").await.unwrap(), Confirmation::Accepted);
    w.queue.replay("replayed").await.unwrap();
    assert_eq!(w.message("cancelled").await, "not needed");
    assert_eq!(w.message("confirmed").await, "the verifier is down");
    assert_eq!(w.message("replayed").await, "the verifier is down");

    deferring(w).0.fast_forward(secs(7 * HOUR)).await.unwrap();
    for (id, hour) in [("confirmed", 106), ("replayed", 107)] {
        assert_eq!(w.summary(id).await.finished_at, Some(at(hour * HOUR)));
        assert!(w.message(id).await.ends_with("the verifier is down"));
    }
}

async fn a_reason_cannot_move_the_deadline(w: &World) {
    const REASON: &str = "away [deferred since 9000000000000]";
    w.add("a").await;
    let scheduler = w.scheduler(|_| Err(Setback::defer(REASON)));
    scheduler.run_due().await.unwrap();
    assert_eq!(w.message("a").await, REASON);
    w.clock.advance(secs(12 * HOUR));
    scheduler.run_due().await.unwrap();
    assert_eq!(w.standing("a").await, (Status::Rejected, 0));
}

async fn a_late_deferral_changes_no_text_that_a_user_sees(w: &World) {
    let longest = "é".repeat(1000);
    for (id, reason) in [("a", &*longest), ("b", ""), ("c", "x [deferred since -1]")] {
        w.add(id).await;
        w.clock.advance(secs(100 * HOUR));
        let setback = reason.to_owned();
        let scheduler = w.scheduler(move |_| Err(Setback::defer(&setback)));
        scheduler.fast_forward(secs(6 * HOUR - 1)).await.unwrap();
        assert_eq!(w.standing(id).await, (Status::Deferred, 0));
        assert_eq!(w.message(id).await, reason);

        scheduler.fast_forward(secs(1)).await.unwrap();
        let (message, heard) = (w.message(id).await, w.heard.all().pop().unwrap());
        let notes = |text: &str| text.matches("[deferred since").count();
        assert_eq!((heard.status, notes(&message)), (Status::Rejected, notes(reason)));
        assert!(message.len() <= 2000 && heard.message == Some(message));
    }
}

async fn a_deferred_job_outlasts_a_time_with_no_worker(w: &World) {
    w.add("a").await;
    deferring(w).0.run_due().await.unwrap();
    w.clock.advance(secs(48 * HOUR));
    w.scheduler(|_| Ok(())).run_due().await.unwrap();
    assert_eq!(w.standing("a").await, (Status::Done, 1));
}

async fn a_first_deferral_past_the_deadline_of_a_given_receipt_rejects_at_once(w: &World) {
    w.queue.job(&1).id("a").received_at(at(0)).enqueue().await.unwrap();
    w.clock.advance(secs(12 * HOUR));
    let (scheduler, tries) = deferring(w);
    scheduler.run_due().await.unwrap();

    assert_eq!(tries.all().len(), 1);
    assert_eq!(w.standing("a").await, (Status::Rejected, 0));
}

async fn a_job_that_gets_through_goes_on_where_it_stopped(w: &World) {
    w.add("a").await;
    let seen = Log::default();
    let log = seen.clone();
    let scheduler = Scheduler::new(&w.queue, move |mut job| {
        let call = log.push((job.attempt(), job.progress::<String>().unwrap()));
        async move {
            match call {
                1 => {
                    job.save_progress(&"scanned".to_owned()).await?;
                    assert_eq!(job.progress::<String>()?.unwrap(), "scanned");
                    Err(Setback::retry("down"))
                }
                2 | 3 => Err(Setback::defer("away")),
                4 => Err(Setback::retry("down")),
                _ => Ok(()),
            }
        }
    });
    scheduler.schedule(exponential(secs(10))).fast_forward(secs(HOUR)).await.unwrap();

    let resumed = |attempt| (attempt, Some("scanned".to_owned()));
    assert_eq!(seen.all(), [(1, None), resumed(2), resumed(2), resumed(2), resumed(3)]);
    // The wait after the deferrals is the schedule's second.
    assert_eq!(w.starts("a").await, [0, 610, 630].map(at));
}

async fn an_endless_deadline_never_rejects(w: &World) {
    w.add("a").await;
    let century = secs(100 * 365 * 24 * HOUR);
    let (scheduler, tries) = deferring(w);
    scheduler
        .defer_every(century)
        .defer_within(Duration::MAX)
        .fast_forward(century * 3)
        .await
        .unwrap();

    assert_eq!(tries.all().len(), 4);
    assert_eq!(w.standing("a").await, (Status::Deferred, 0));
}
