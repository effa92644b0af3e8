use crate::support::*;

/// Holds a permit for `hold`, and tells when it got it.
async fn visit(bulkhead: &Bulkhead, hold: u64) -> Result<u128, (String, u128)> {
    let (permit, waited) = timed(bulkhead.acquire()).await;
    let _permit = permit.map_err(|refusal| (refusal.to_string(), waited))?;
    sleep(ms(hold)).await;
    Ok(waited)
}

fn state(bulkhead: &Bulkhead) -> (u32, u32, u32) {
    (bulkhead.limit(), bulkhead.in_use(), bulkhead.waiting())
}

#[tokio::test(start_paused = true)]
async fn callers_are_served_in_the_order_that_they_came() {
    let bulkhead = Bulkhead::new(2);
    let visits = join_all([30, 10, 30, 5, 5].map(|hold| visit(&bulkhead, hold)));
    let look = sleep(ms(5)).map(|()| state(&bulkhead));
    assert_eq!(tokio::join!(visits, look), ([0, 0, 10, 30, 35].map(Ok).to_vec(), (2, 2, 3)));
    assert_eq!(state(&bulkhead), (2, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_does_not_pass_a_waiter_who_has_not_been_polled_yet() {
    let bulkhead = Bulkhead::new(1);
    let (held, mut waiter) = (bulkhead.try_acquire().unwrap(), pin!(bulkhead.acquire()));
    assert!(poll!(&mut waiter).is_pending());
    drop(held);
    let refusal = bulkhead.try_acquire().unwrap_err();
    assert_eq!((refusal.reason(), refusal.retry_after()), ("every permit is in use", None));
    assert!(waiter.await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_refuses_at_once() {
    let bulkhead = Bulkhead::builder(1).max_queue(1).name("db\n").build();
    let refused = Err((r"bulkhead 'db\n' refused the call: its queue of 1 is full".to_owned(), 0));
    assert_eq!(
        join_all([10; 3].map(|hold| visit(&bulkhead, hold))).await,
        [Ok(0), Ok(10), refused]
    );
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_at_max_wait_but_a_permit_that_comes_just_then_wins() {
    let bulkhead = Bulkhead::builder(1).max_wait(ms(10)).build();
    let refused = Err(("bulkhead refused the call: no permit came within 10ms".to_owned(), 10));
    assert_eq!(
        join_all([10; 3].map(|hold| visit(&bulkhead, hold))).await,
        [Ok(0), Ok(10), refused]
    );
    assert_eq!(state(&bulkhead), (1, 0, 0));
}

#[test]
fn with_no_queue_or_no_wait_it_refuses_without_a_runtime() {
    for settings in [Bulkhead::builder(1).max_queue(0), Bulkhead::builder(1).max_wait(ms(0))] {
        let bulkhead = settings.build();
        let _held = bulkhead.acquire().now_or_never().unwrap().unwrap();
        let refusal = bulkhead.acquire().now_or_never().unwrap().unwrap_err();
        assert_eq!(refusal.reason(), "every permit is in use");
    }
}

#[tokio::test(start_paused = true)]
async fn five_hundred_leavers_lose_no_permit_whether_or_not_they_had_been_given_one() {
    let bulkhead = Bulkhead::new(3);
    let held = [(); 3].map(|()| bulkhead.try_acquire().unwrap());
    let mut leavers = Vec::from_iter((0..500).map(|_| Box::pin(bulkhead.acquire())));
    assert!(leavers.iter_mut().all(|leaver| leaver.now_or_never().is_none()));
    drop(held);
    assert_eq!(state(&bulkhead), (3, 3, 497));
    drop(leavers);
    assert_eq!(join_all([10; 4].map(|hold| visit(&bulkhead, hold))).await, [0, 0, 0, 10].map(Ok));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_moves_to_another_task_is_woken_there() {
    let bulkhead = Bulkhead::builder(1).max_wait(Duration::from_secs(u64::MAX - 1)).build();
    let (held, shared) = (bulkhead.try_acquire().unwrap(), bulkhead.clone());
    let mut waiter = Box::pin(async move { shared.acquire().await });
    assert!(poll!(&mut waiter).is_pending());
    let task = tokio::spawn(timed(waiter));
    sleep(ms(10)).await;
    drop(held);
    assert_eq!(task.await.unwrap().1, 10);
}

#[test]
#[expect(clippy::reversed_empty_ranges)]
fn a_senseless_setting_panics_and_names_itself() {
    assert_eq!(panic_message(|| Bulkhead::new(0)), "`limit` must be at least 1");
    assert_eq!(
        panic_message(|| Bulkhead::builder(1).adaptive(0..=5)),
        "`min_limit` must be at least 1"
    );
    assert_eq!(
        panic_message(|| Bulkhead::builder(1).adaptive(5..=2)),
        "`min_limit` must not be above `limit`"
    );
    assert_eq!(
        panic_message(|| Bulkhead::builder(9).adaptive(1..=5)),
        "`max_limit` must not be below `limit`"
    );
}

#[tokio::test(start_paused = true)]
async fn once_its_queue_is_empty_it_admits_at_once_again() {
    let bulkhead = Bulkhead::builder(1).max_wait(ms(10)).build();
    for (hold, waiter_is_served) in [(5, true), (20, false)] {
        let (_, waiter) = tokio::join!(visit(&bulkhead, hold), visit(&bulkhead, 0));
        assert_eq!((waiter.is_ok(), bulkhead.try_acquire().is_ok()), (waiter_is_served, true));
    }
}
