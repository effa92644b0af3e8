//! The rules of `Transform`, shown by `batch` and by operators that are written from outside.

use std::rc::Rc;

use fastrand::Rng;
use futures::TryStreamExt;
use persevere::op::{Action, Alarm, Transform};

use crate::{
    support::*,
    values::{next, refuses_once, three},
};

/// Each value or error, with its time in milliseconds.
pub async fn timed<T, E>(
    feed: impl Stream<Item = Result<T, Error<E>>>,
) -> Vec<(u128, Result<T, ErrorKind>)> {
    let began = Instant::now();
    feed.map(|it| (began.elapsed().as_millis(), it.map_err(|error| error.kind()))).collect().await
}

fn two_items() -> Script {
    Script::new().item_after(ms(1), 1).item_after(ms(1), 2)
}

#[tokio::test(start_paused = true)]
async fn a_batch_comes_when_it_is_full_or_due_and_before_the_end() {
    let script = two_items().item_after(ms(1), 3).item_after(ms(20), 4).end_after(ms(1));
    let seen = timed(defer_stream(|| script.stream()).batch(2, ms(10))).await;
    assert_eq!(seen, [(2, Ok(vec![1, 2])), (13, Ok(vec![3])), (24, Ok(vec![4]))]);
}

#[tokio::test(start_paused = true)]
async fn it_comes_before_an_error_from_above() {
    let script = two_items().fail_after(ms(1), 503);
    let feed = defer_stream(|| script.stream()).batch(9, HOUR);
    let mut feed = pin!(feed.retry_when(is(500), immediate()));
    assert_eq!(feed.next().await, Some(Ok(vec![1, 2])));
    assert_eq!(summary(feed.next().await.unwrap()), (Failed, 1, 3, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn it_comes_before_a_timeout_or_a_signal_from_below() {
    let script = two_items().hang();
    let feed = || defer_stream(|| script.stream()).batch(9, HOUR);
    let cut = |kind| [(10, Ok(vec![1, 2])), (10, Err(kind))];
    assert_eq!(timed(feed().timeout_total(ms(10))).await, cut(TotalTimeout));
    assert_eq!(timed(feed().timeout_each(ms(10))).await, cut(AttemptTimeout));
    assert_eq!(timed(feed().timeout_first(ms(10))).await, cut(AttemptTimeout));
    assert_eq!(timed(feed().cancel_on(sleep(ms(10)))).await, cut(Cancelled));
    assert_eq!(timed(feed().stop_on(sleep(ms(10)))).await, cut(Cancelled));

    let two_deep = feed().batch(9, HOUR).map_value(|batches| batches.concat());
    let two_deep = two_deep.timeout_total(ms(10)).timeout_total(ms(10));
    assert_eq!(timed(two_deep).await, cut(TotalTimeout));

    let carried = async { (persevere::deadline::carry(feed()),) }.timeout_total(ms(10));
    assert_eq!(timed(carried.propagate_deadline().await.unwrap().0).await, cut(TotalTimeout));
}

#[tokio::test(start_paused = true)]
async fn it_comes_before_the_failure_of_an_alarm_below() {
    struct Fuse;
    impl<T> Transform<T, u16> for Fuse {
        type Output = T;

        fn on_start(&mut self, alarm: &mut Alarm) {
            alarm.set_after_waiting(ms(10));
        }

        fn on_value(&mut self, value: T, _: &mut Alarm) -> Action<T, u16> {
            Action::Emit(value)
        }

        fn on_alarm(&mut self, _: &mut Alarm) -> Action<T, u16> {
            Action::Fail(408)
        }
    }
    let script = two_items().hang();
    let feed = defer_stream(|| script.stream()).batch(9, HOUR).transform(Fuse);
    let seen = timed(feed.retry_when(is(408), immediate().retries(1))).await;
    assert_eq!(seen, [(10, Ok(vec![1, 2])), (20, Ok(vec![1, 2])), (20, Err(Failed))]);

    // Its time is that of the waits, however long the consumer takes between them.
    let feed = defer_stream(|| stream::repeat(ms(3)).then(sleep).map(Ok)).transform(Fuse);
    let items = feed.then(|item| sleep(HOUR).map(move |()| item.is_ok()));
    assert_eq!(items.collect::<Vec<_>>().await, [true, true, true, false]);
}

#[tokio::test(start_paused = true)]
async fn it_spans_a_reconnect_above_it_and_is_cut_short_by_one_below() {
    let feed = resume_stream(0, three, next).retry_when(always, fixed(ms(10)));
    let batches: Vec<_> = feed.batch(4, HOUR).take(2).try_collect().await.unwrap();
    assert_eq!(batches, [[0, 1, 2, 3], [4, 5, 6, 7]]);

    let feed = resume_stream(0, three, next).batch(2, HOUR);
    let batches: Vec<_> = feed.retry_when(always, immediate()).take(3).try_collect().await.unwrap();
    assert_eq!(batches, [vec![0, 1], vec![2], vec![3, 4]]);
}

#[tokio::test(start_paused = true)]
async fn the_cursor_follows_a_filter_a_map_and_a_batch_on_both_sides_of_a_policy() {
    let feed = resume_stream(0, three, next)
        .filter_value(|&item| item != 3)
        .map_value(|item| item * 10)
        .check(refuses_once(10))
        .batch(2, HOUR);
    let feed = persevere::Policy::new(HOUR).apply(feed, always).batch(2, HOUR);
    let batches: Vec<_> = feed.take(2).try_collect().await.unwrap();
    assert_eq!(batches, [[vec![0], vec![10, 20]], [vec![40, 50], vec![60]]]);
}

#[tokio::test(start_paused = true)]
async fn all_of_a_refused_batch_is_read_again() {
    let feed = resume_stream(0, three, next)
        .retry_when(always, immediate())
        .batch(4, HOUR)
        .check(refuses_once(vec![4, 5, 6, 7]))
        .retry_when(always, immediate());
    let batches: Vec<_> = feed.take(3).try_collect().await.unwrap();
    assert_eq!(batches.concat(), Vec::from_iter(0..12));
}

#[tokio::test(start_paused = true)]
async fn the_consumers_time_on_a_batch_trips_no_limit_above_even_in_a_spawned_task() {
    let script = two_items().item_after(ms(15), 3).end_after(ms(1));
    let task = tokio::spawn(async move {
        let feed = defer_stream(|| script.stream()).timeout_each(ms(12)).batch(9, ms(5));
        feed.and_then(|batch| sleep(HOUR).map(|()| Ok(batch))).try_collect::<Vec<_>>().await
    });
    assert_eq!(task.await.unwrap(), Ok(vec![vec![1, 2], vec![3]]));
}

/// A log of 40 entries whose connections are slow, fail and hang at random.
fn flaky(rng: &Rc<RefCell<Rng>>, from: u32) -> impl Stream<Item = Result<u32, u16>> + use<> {
    let rng = rng.clone();
    stream::iter(from..40).then(move |entry| {
        let roll = rng.borrow_mut().u64(..20);
        sleep(ms([0, 0, 3, 10, 50][roll as usize % 5]))
            .map(move |()| if roll < 3 { Err(503) } else { Ok(entry) })
    })
}

#[tokio::test(start_paused = true)]
async fn no_order_of_operators_around_a_batch_loses_or_repeats_an_item() {
    fn sometimes<T>(rng: &Rc<RefCell<Rng>>) -> impl Fn(&T) -> Result<(), u16> + use<T> {
        let rng = rng.clone();
        move |_| if rng.borrow_mut().u8(..6) == 0 { Err(422) } else { Ok(()) }
    }
    macro_rules! op {
        ($c:ident, $rng:ident, Batch) => {
            $c.batch(3, ms(25)).map_value(|it: Vec<Vec<u32>>| it.concat())
        };
        ($c:ident, $rng:ident, Check) => {
            $c.check(sometimes(&$rng))
        };
        ($c:ident, $rng:ident, Filter) => {
            $c.filter_value(|it| it != &[7])
        };
        ($c:ident, $rng:ident, Each) => {
            $c.timeout_each(ms(20))
        };
        ($c:ident, $rng:ident, Total) => {
            $c.timeout_total(ms(40)).as_attempt()
        };
        ($c:ident, $rng:ident, Retry) => {
            $c.retry_when(always, fixed(ms(5)))
        };
        ($c:ident, $rng:ident, Beat) => {
            $c.heartbeat(ms(7), Vec::new)
        };
    }
    macro_rules! stacks {
        ($($($op:ident)*;)*) => {$(
            for seed in 0..50 {
                let rng = Rc::new(RefCell::new(Rng::with_seed(seed)));
                let connect = |from| ready(Ok(flaky(&rng, from)));
                let chain = resume_stream(0, connect, next).map_value(|entry| vec![entry]);
                $(let chain = op!(chain, rng, $op);)*
                let (mut chain, mut seen) = (pin!(chain), Vec::new());
                // The consumer is sometimes slow, and often drops its `next()`.
                loop {
                    match tokio::time::timeout(ms(4), chain.next()).await {
                        Ok(Some(entries)) => seen.extend(entries.unwrap()),
                        Ok(None) => break,
                        Err(_) => continue,
                    }
                    sleep(ms(seed % 3 * 30)).await;
                }
                let kept = (0..40).filter(|&it| it != 7 || !stringify!($($op)*).contains("Filter"));
                assert_eq!(seen, Vec::from_iter(kept), "{}, seed {seed}", stringify!($($op)*));
            }
        )*};
    }
    stacks! {
        Each Batch Retry; Batch Each Retry; Each Retry Batch Beat; Batch Total Retry;
        Check Retry Batch; Batch Check Retry; Check Retry Batch Check Retry;
        Filter Batch Check Retry; Batch Batch Check Retry; Batch Retry Batch Total Check Retry;
        Batch Check Retry Batch; Each Retry Beat Batch;
    }
}

/// Notes each call. It skips all values but zero, and sets one alarm for each start.
#[derive(Clone)]
struct Diary<'a>(&'a RefCell<Vec<String>>, Duration);

impl Diary<'_> {
    fn note(&self, line: impl ToString) {
        self.0.borrow_mut().push(line.to_string());
    }
}

impl Transform<u8, u16> for Diary<'_> {
    type Output = &'static str;

    fn on_start(&mut self, alarm: &mut Alarm) {
        self.note("start");
        alarm.set_at(Instant::now() + self.1);
    }

    fn on_value(&mut self, value: u8, _: &mut Alarm) -> Action<&'static str, u16> {
        self.note(value);
        if value == 0 { Action::Emit("zero") } else { Action::Skip }
    }

    fn on_alarm(&mut self, _: &mut Alarm) -> Action<&'static str, u16> {
        Action::Emit("alarm")
    }

    fn on_end(&mut self) -> Result<(), u16> {
        self.note("end");
        Ok(())
    }

    fn on_failure(&mut self, error: &Error<u16>) {
        self.note(error);
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_told_of_each_start_value_failure_and_end_and_a_restart_resets_its_alarm() {
    let script = two_items().fail_after(ms(1), 503).item_after(ms(20), 3).end_after(ZERO);
    let lines = RefCell::default();
    let feed = defer_stream(|| script.stream()).transform(Diary(&lines, ms(10)));
    assert_eq!(timed(feed.retry_when(always, fixed(ms(5)))).await, [(18, Ok("alarm"))]);
    let failure = "failed after 1 attempt: 503";
    assert_eq!(lines.take(), ["start", "1", "2", failure, "start", "3", "end"]);
}

#[tokio::test(start_paused = true)]
async fn an_alarm_on_the_clock_goes_off_over_a_source_that_is_always_ready() {
    let lines = RefCell::default();
    let feed = defer_stream(|| stream::repeat(Ok(0))).transform(Diary(&lines, ms(10)));
    let seen: Vec<_> = feed.take(4).then(|it| sleep(ms(6)).map(|()| it.unwrap())).collect().await;
    assert_eq!(seen, ["zero", "zero", "alarm", "zero"]);
}

/// Emits nothing but what it is made to flush.
struct Keeps(Option<u8>);

impl<E> Transform<u8, E> for Keeps {
    type Output = u8;

    fn on_value(&mut self, value: u8, _: &mut Alarm) -> Action<u8, E> {
        self.0 = Some(value);
        Action::Hold
    }

    fn flush(&mut self) -> Option<u8> {
        self.0.take()
    }
}

#[tokio::test(start_paused = true)]
async fn a_future_ends_with_the_first_value_that_is_emitted_and_fails_if_there_is_none() {
    let (lines, script) = (RefCell::default(), Script::new().hang());
    let call = defer(|| script.call()).transform(Diary(&lines, ms(10)));
    assert_eq!((call.hedge(ms(4), 1).await, drops(&script)), (Ok("alarm"), vec![10, 10]));

    let call = defer(|| ready(Ok(1))).transform(Diary(&lines, HOUR));
    assert_eq!(summary(call.await), (NotAccepted, 1, 0, None));
    assert_eq!(defer(|| ready(1)).transform(Keeps(None)).await, Ok(1));
}

#[tokio::test(start_paused = true)]
async fn an_alarm_that_is_always_due_does_not_spin() {
    struct Restless;
    impl Transform<u8, u16> for Restless {
        type Output = u8;

        fn on_value(&mut self, _: u8, alarm: &mut Alarm) -> Action<u8, u16> {
            self.on_alarm(alarm)
        }

        fn on_alarm(&mut self, alarm: &mut Alarm) -> Action<u8, u16> {
            alarm.set_at(Instant::now());
            Action::Skip
        }
    }
    let script = two_items().hang();
    let feed = defer_stream(|| script.stream()).transform(Restless).timeout_total(ms(10));
    assert_eq!(timed(feed).await, [(10, Err(TotalTimeout))]);
}

/// Gives each number with the suffixes `a`, `b` and `c`, one at a time. It never answers `Hold`.
#[derive(Default)]
struct Parts(Vec<String>, Duration);

impl Transform<u32, u16> for Parts {
    type Output = String;

    fn on_value(&mut self, item: u32, alarm: &mut Alarm) -> Action<String, u16> {
        self.0.extend(['a', 'b', 'c'].map(|part| format!("{item}{part}")));
        self.on_alarm(alarm)
    }

    fn on_alarm(&mut self, alarm: &mut Alarm) -> Action<String, u16> {
        alarm.set_at((self.0.len() > 1).then(|| Instant::now() + self.1));
        self.flush().map_or(Action::Skip, Action::Emit)
    }

    fn flush(&mut self) -> Option<String> {
        (!self.0.is_empty()).then(|| self.0.remove(0))
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_kept_beside_an_emitted_value_is_flushed_and_never_repeated() {
    let feed = resume_stream(0, three, next).transform(Parts::default());
    let feed = feed.check(refuses_once("1a".to_owned())).retry_when(always, immediate());
    let parts: Vec<_> = feed.take(7).try_collect().await.unwrap();
    assert_eq!(parts, ["0a", "0b", "0c", "1a", "1b", "1c", "2a"]);

    let one = || stream::iter([Ok(7)]).chain(stream::pending());
    let feed = || defer_stream(one).transform(Parts(Vec::new(), HOUR));
    let cut = |kind| {
        let part = |time, part: &str| (time, Ok(part.to_owned()));
        [part(0, "7a"), part(10, "7b"), part(10, "7c"), (10, Err(kind))]
    };
    assert_eq!(timed(feed().timeout_total(ms(10))).await, cut(TotalTimeout));
    assert_eq!(timed(feed().cancel_on(sleep(ms(10)))).await, cut(Cancelled));
    assert_eq!(timed(feed().timeout_each(ms(10))).await, cut(AttemptTimeout));
}

#[tokio::test(start_paused = true)]
async fn an_alarm_that_answers_for_a_future_drops_its_attempt() {
    struct Stale;
    impl Transform<u8, u16> for Stale {
        type Output = u8;

        fn on_start(&mut self, alarm: &mut Alarm) {
            alarm.set_after_waiting(ms(10));
        }

        fn on_value(&mut self, value: u8, _: &mut Alarm) -> Action<u8, u16> {
            Action::Emit(value)
        }

        fn on_alarm(&mut self, _: &mut Alarm) -> Action<u8, u16> {
            Action::Emit(0)
        }
    }
    let script = Script::new().hang().succeed_after(ZERO, 1);
    let polls = defer(|| script.call()).transform(Stale).repeat(fixed(ms(5)).retries(1));
    assert_eq!((timed(polls).await, drops(&script)), (vec![(10, Ok(0)), (15, Ok(1))], vec![10]));
}

#[tokio::test(start_paused = true)]
async fn what_a_machine_still_holds_after_a_futures_value_does_not_reach_the_next_round() {
    struct Twice(Vec<u8>);
    impl Transform<u8, u16> for Twice {
        type Output = u8;

        fn on_value(&mut self, value: u8, _: &mut Alarm) -> Action<u8, u16> {
            self.0.splice(..0, [value; 2]);
            Action::Hold
        }

        fn flush(&mut self) -> Option<u8> {
            self.0.pop()
        }
    }
    let script = Script::new().succeed_after(ZERO, 1).succeed_after(ZERO, 2);
    let polls =
        defer(|| script.call()).transform(Twice(Vec::new())).repeat(fixed(ms(5)).retries(1));
    assert_eq!(timed(polls).await, [(0, Ok(1)), (5, Ok(2))]);
}
