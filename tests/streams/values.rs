//! `map_value` and `filter_value`.

use futures::TryStreamExt;
use persevere::{ConnectionEvent, Policy};

use crate::support::*;

/// Gives the three numbers from `from` on, and fails.
pub async fn three(from: u32) -> Result<impl Stream<Item = Result<u32, u16>>, u16> {
    Ok(stream::iter(from..from + 3).map(Ok).chain(stream::iter([Err(503)])))
}

pub fn next(cursor: &mut u32, item: &u32) {
    *cursor = item + 1;
}

pub fn refuses_once<T: PartialEq>(unwanted: T) -> impl FnMut(&T) -> Result<(), u16> {
    let mut unwanted = Some(unwanted);
    move |item| unwanted.take_if(|unwanted| unwanted == item).map_or(Ok(()), |_| Err(422))
}

#[tokio::test(start_paused = true)]
async fn an_item_that_a_check_below_a_map_refuses_is_given_again() {
    let feed = resume_stream(0, three, next)
        .map_value(|item| item * 10)
        .map_value(|item| item.to_string())
        .check(refuses_once("10".to_owned()))
        .retry_when(always, fixed(ms(10)));
    let items: Vec<_> = feed.take(5).try_collect().await.unwrap();
    assert_eq!(items, ["0", "10", "20", "30", "40"]);
}

#[tokio::test(start_paused = true)]
async fn a_filtered_item_moves_the_cursor_and_the_attempts_add_up() {
    let cursors = RefCell::new(Vec::new());
    let connect = |from| {
        cursors.borrow_mut().push(from);
        three(from)
    };
    let feed = resume_stream(0, connect, next)
        .filter_value(|&item| item == 4)
        .check(refuses_once(4))
        .retry_when(always, fixed(ms(10)).retries(3));
    let (times, end) = drain(feed).await;
    assert_eq!((times, summary(end)), (vec![20], (Failed, 4, 30, Some(503))));
    assert_eq!(cursors.take(), [0, 3, 4, 7]);
}

#[tokio::test(start_paused = true)]
async fn connection_events_see_through_them() {
    let feed = resume_stream(0, three, next)
        .filter_value(|item| item % 3 == 1)
        .retry_when(always, fixed(ms(10)))
        .map_value(|item| item.to_string())
        .connection_events();
    let lines = feed.take(5).map(|event| match event.unwrap() {
        ConnectionEvent::Item(item) => item,
        ConnectionEvent::Lost { .. } => "lost".to_owned(),
        _ => "up".to_owned(),
    });
    assert_eq!(lines.collect::<Vec<_>>().await, ["up", "1", "lost", "up", "4"]);
}

#[tokio::test(start_paused = true)]
async fn a_map_stands_above_a_hedge_and_inside_a_policy() {
    let (script, mut calls) = (Script::new().hang().succeed_after(ms(5), 7), 0);
    let call = defer(|| script.call()).map_value(|value| {
        calls += 1;
        format!("{value} from call {calls}")
    });
    assert_eq!(call.hedge(ms(10), 1).await.unwrap(), "7 from call 1");
    assert_eq!(starts(&script), [0, 10]);

    let script = down().succeed_after(ZERO, 7);
    let call = defer(|| script.call()).map_value(|value| value.to_string());
    let (value, summary) = Policy::new(HOUR).apply(call, always).with_summary().await.unwrap();
    assert_eq!((&*value, summary.attempts()), ("7", 2));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_below_a_filter_limits_the_wait_for_an_item_that_passes() {
    let pings = || stream::repeat(ms(10)).then(sleep).take(10);
    assert_eq!(drain(pings().timeout_each(ms(25)).filter_value(|()| false)).await.1, Ok(()));
    let (_, end) = drain(defer_stream(pings).filter_value(|()| false).timeout_each(ms(25))).await;
    assert_eq!(summary(end), (AttemptTimeout, 1, 25, None));
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_filtered_items_starves_no_limit_on_paused_time() {
    let flood = || defer_stream(|| stream::repeat(1));
    let (_, end) = drain(flood().filter_value(|_| false).timeout_total(HOUR)).await;
    assert_eq!(summary(end), (TotalTimeout, 1, HOUR.as_millis(), None));
    let (_, end) = drain(flood().timeout_total(ms(3)).filter_value(|_| false)).await;
    assert_eq!(summary(end).0, TotalTimeout);
}

#[tokio::test(start_paused = true)]
async fn nor_does_one_that_takes_two_filters_to_drop() {
    let rare = defer_stream(|| stream::iter(0..3_000_000)).filter_value(|item| item % 200 == 0);
    let (_, end) = drain(rare.filter_value(|_| false).timeout_total(ms(5))).await;
    assert_eq!(summary(end), (TotalTimeout, 1, 5, None));
}

#[tokio::test]
async fn nor_a_limit_a_signal_or_another_task_on_the_real_clock() {
    let flood = || defer_stream(|| stream::repeat(1));
    let (_, end) = drain(flood().filter_value(|_| false).timeout_total(ms(5))).await;
    assert_eq!(summary(end).0, TotalTimeout);
    let (_, end) = drain(flood().timeout_total(ms(5)).filter_value(|_| false)).await;
    assert_eq!(summary(end).0, TotalTimeout);
    let (_, end) = drain(flood().filter_value(|_| false).cancel_on(tokio::spawn(async {}))).await;
    assert_eq!(summary(end).0, Cancelled);
}

#[tokio::test(start_paused = true)]
async fn a_million_filtered_items_take_no_paused_time() {
    let feed = defer_stream(|| stream::iter(0..=1_000_000)).filter_value(|&item| item == 1_000_000);
    assert_eq!(drain(feed).await, (vec![0], Ok(())));
}

#[tokio::test(start_paused = true)]
async fn they_are_spawned_with_borrowed_arguments_and_a_slow_consumer_trips_nothing() {
    let (prefix, unwanted) = ("no. ".to_owned(), vec![1, 2]);
    let task = tokio::spawn(async move {
        let feed = resume_stream(0, three, next)
            .filter_value(|item| !unwanted.contains(item))
            .map_value(|item| (prefix.as_str(), item))
            .timeout_each(ms(10))
            .retry_when(is(503), immediate());
        let lines = feed.take(3).then(|item| sleep(HOUR).map(move |()| item.unwrap().1));
        lines.collect::<Vec<_>>().await
    });
    assert_eq!(task.await.unwrap(), [0, 3, 4]);
}
