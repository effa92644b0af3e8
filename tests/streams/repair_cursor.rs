use futures::TryStreamExt;
use persevere::Policy;

use crate::{
    support::*,
    values::{next, three},
};

fn skip_to_100(cursor: &mut u32, error: &Error<u16>) {
    if is(410)(error) {
        *cursor = 100;
    }
}

#[tokio::test(start_paused = true)]
async fn an_expired_cursor_is_replaced_and_any_other_error_keeps_it() {
    let connect = async |from| if from == 6 { Err(410) } else { three(from).await };
    let feed = || resume_stream(0, connect, next).repair_cursor(skip_to_100);
    let expected = Ok(vec![0, 1, 2, 3, 4, 5, 100, 101, 102, 103]);
    assert_eq!(feed().retry_when(always, immediate()).take(10).try_collect().await, expected);
    assert_eq!(Policy::new(HOUR).apply(feed(), always).take(10).try_collect().await, expected);
}

#[tokio::test(start_paused = true)]
async fn it_sees_what_a_check_refuses_and_no_batch_undoes_it() {
    let feed = resume_stream(0, three, next)
        .check(|&entry| if entry == 4 { Err(410) } else { Ok(()) })
        .batch(2, HOUR)
        .repair_cursor(skip_to_100)
        .retry_when(always, immediate())
        .batch(4, HOUR);
    let batches: Vec<_> = feed.take(1).try_collect().await.unwrap();
    assert_eq!(batches, [[vec![0, 1], vec![2], vec![3], vec![100, 101]]]);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_below_it_ends_the_connection_and_keeps_the_cursor() {
    let connect = async |from| Ok(stream::iter([Ok::<u32, u16>(from)]).chain(stream::pending()));
    let feed = resume_stream(0, connect, next).repair_cursor(skip_to_100).timeout_each(ms(10));
    let feed = feed.retry_when(always, immediate().retries(3));
    assert_eq!(feed.take(3).try_collect().await, Ok(vec![0, 1, 2]));
}
