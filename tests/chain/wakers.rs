//! Whom a stream's timer wakes. It is not told again of a waker that it already has.

use tokio::task::coop;
use tokio_test::task::spawn;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_deadline_wakes_only_the_task_that_polled_last() {
    for turns in [[0, 0, 1], [0, 1, 1], [0, 1, 0], [0, 0, 0]] {
        let mut items = pin!(stream::pending::<u8>().timeout_each(ms(100)));
        let mut tasks = [spawn(()), spawn(())];
        for turn in turns {
            assert!(tasks[turn].enter(|cx, _| items.as_mut().poll_next(cx)).is_pending());
        }
        sleep(ms(100)).await;
        let last = turns[2];
        assert_eq!((tasks[last].is_woken(), tasks[1 - last].is_woken()), (true, false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_deadline_met_with_no_budget_left_asks_for_another_poll() {
    let mut items = spawn(stream::pending::<u8>().timeout_each(ms(100)));
    assert!(items.poll_next().is_pending());
    sleep(ms(100)).await;
    while coop::has_budget_remaining() {
        coop::consume_budget().await;
    }
    assert!(items.poll_next().is_pending());
    assert!(items.is_woken());
}
