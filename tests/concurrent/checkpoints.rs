//! A checkpoint never names an item that is not done, whatever is written around it.

use std::{collections::BTreeSet, sync::Mutex};

use fastrand::Rng;
use futures::TryStreamExt;

use crate::*;

const LENGTH: u64 = 60;

/// Entries from 0 on. Each connection gives seven, and fails.
fn connect(from: u64) -> impl Future<Output = Result<impl Stream<Item = Result<u64, u16>>, u16>> {
    let reset = (from + 7 < LENGTH).then_some(Err(503));
    ready(Ok(stream::iter((from..LENGTH).take(7).map(Ok).chain(reset))))
}

/// The consumer must have had each kept entry up to a checkpoint, and the others must be done too.
#[tokio::test(start_paused = true)]
async fn by_key_and_above_a_filter_and_a_batch_however_the_stream_ends() {
    let is_kept = |entry: &u64| !entry.is_multiple_of(5);
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let [limit, keys, ahead, size] = [(); 4].map(|()| rng.usize(1..7));
        let (pace, end) = (rng.u64(0..2) * 40, rng.u64(1..600));
        let ends_at = |kind| ms(if seed % 5 == kind { end } else { 1_000_000 });
        let refused = if seed % 5 == 3 { end % LENGTH } else { LENGTH };
        let done = Arc::new(Mutex::new(BTreeSet::new()));
        let source = || {
            done.lock().unwrap().clear();
            resume_stream(0, connect, |next, entry| *next = entry + 1)
                .retry_when(always, fixed(ms(5)))
        };
        let call = |entry: u64| {
            let (done, takes) = (done.clone(), Rng::with_seed(seed << 8 | entry).u64(0..90));
            wait(takes).map(move |_| (done.lock().unwrap().insert(entry), entry).1)
        };
        in_both_forms!(source(), limit, call, |outputs| {
            let batches = outputs
                .in_order_by_key(|&entry| entry as usize % keys)
                .read_ahead(ahead * 3)
                .with_checkpoint(|&entry| entry)
                .filter_value(|(entry, _)| is_kept(entry))
                .check(|&(entry, _)| if entry == refused { Err(500) } else { Ok(()) })
                .batch(size, ms(30))
                .stop_on(sleep(ends_at(0)))
                .cancel_on(sleep(ends_at(1)))
                .timeout_total(ends_at(2));
            let (mut batches, mut seen, mut committed) = (pin!(batches), BTreeSet::new(), None);
            while let Some(Ok(batch)) = batches.next().await {
                for (entry, checkpoint) in batch {
                    assert!(seen.insert(entry), "{seed}");
                    let Some(position) = checkpoint else { continue };
                    assert!(committed.replace(position) < checkpoint, "{seed}");
                    assert!((0..=position).filter(is_kept).all(|it| seen.contains(&it)), "{seed}");
                    assert!((0..=position).all(|it| done.lock().unwrap().contains(&it)), "{seed}");
                }
                sleep(ms(pace)).await;
            }
            assert_eq!(batches.next().await, None, "{seed}");
            if seed % 5 == 4 {
                assert_eq!((seen.len(), committed.is_some()), (48, true), "{seed}");
            }
        });
    }
}

#[tokio::test(start_paused = true)]
async fn it_passes_no_item_that_an_earlier_stage_is_still_calling() {
    let fetched = || stream::iter([900, 10]).map_concurrent(2, wait);
    let expected = [900, 10].map(|item| (900, Ok((item, Some(item)))));
    let direct = fetched().observe("fetch", ignore).map_concurrent(1, ready);
    assert_eq!(timed(direct.with_checkpoint(|&item| item)).await, expected);
    let adapted = fetched().map(Result::unwrap).map_concurrent(1, ready);
    assert_eq!(timed(adapted.with_checkpoint(|&item| item)).await, expected);
    let two_above = fetched().map(Result::unwrap).map_concurrent(1, ready).map_concurrent(1, ready);
    assert_eq!(timed(two_above.with_checkpoint(|&item| item)).await, expected);
}

#[tokio::test(start_paused = true)]
async fn it_is_right_below_a_stage_that_keeps_the_order() {
    let source = || stream::iter([900, 10]);
    let expected = Ok(vec![(10, None), (900, Some(10))]);
    let in_order = source().map_concurrent(2, wait).in_order().map_concurrent(2, wait);
    assert_eq!(in_order.with_checkpoint(|&item| item).try_collect().await, expected);
    let one_by_one = source().map_concurrent(1, wait).map_concurrent(2, wait);
    assert_eq!(one_by_one.with_checkpoint(|&item| item).try_collect().await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_later_stage_in_order_holds_it_back_until_its_own_calls_are_done() {
    let read = stream::iter([900, 10]).map_concurrent(2, ready).in_order();
    let write = |(item, checkpoint)| wait(item).map(move |_| checkpoint);
    let written = read.with_checkpoint(|&item| item).map_concurrent(2, write).in_order();
    assert_eq!(timed(written).await, [(900, Ok(Some(900))), (900, Ok(Some(10)))]);
}

#[tokio::test(start_paused = true)]
async fn a_later_stage_lets_no_checkpoint_overtake_an_output_whatever_its_order() {
    let read = || {
        let outputs = stream::iter([900, 10, 20]).map_concurrent(3, ready).in_order();
        outputs.with_checkpoint(|&item| item).filter_value(|_| true)
    };
    let write = |(item, checkpoint): (u64, Option<u64>)| wait(item).map(move |_| checkpoint);
    let expected = [900, 10, 20].map(|item| (900, Ok(Some(item))));
    assert_eq!(timed(read().map_concurrent(3, write)).await, expected);
    let by_key = read().map_concurrent(3, write).in_order_by_key(|&(item, _)| item < 900);
    assert_eq!(timed(by_key).await, expected);
    assert_eq!(timed(read().map_concurrent(3, ready).map_concurrent(3, write)).await, expected);
    assert_eq!(read().map_concurrent_scoped(3, write, timed).await, expected);

    // The calls for 10 and 20 are done, and their checkpoints would pass the one that is cut.
    let cut = timed(read().map_concurrent(3, write).timeout_total(ms(100))).await;
    assert!(matches!(cut[..], [(100, Err(_))]), "{cut:?}");
}

fn checkpointed<const N: usize>(items: [u64; N]) -> impl Stream<Item = (u64, Option<u64>)> + Send {
    let outputs = stream::iter(items).map_concurrent(1, ready);
    outputs.with_checkpoint(|&item| item).map(Result::unwrap)
}

fn write((item, checkpoint): (u64, Option<u64>)) -> impl Future<Output = Option<u64>> {
    wait(item).map(move |_| checkpoint)
}

#[tokio::test(start_paused = true)]
async fn no_checkpoint_overtakes_an_output_across_adapters_of_other_crates() {
    let read = || checkpointed([900, 10, 20]);
    let expected = [900, 10, 20].map(|item| (900, Ok(Some(item))));
    in_both_forms!(read().map(Ok::<_, u16>).map_ok(|it| it), 3, write, |outputs| {
        assert_eq!(timed(outputs).await, expected)
    });
    let by_key = read().boxed().map_concurrent(3, write).in_order_by_key(|it| it.0 < 900);
    assert_eq!(tokio::spawn(timed(by_key)).await.unwrap(), expected);
    let held_back = read().chunks(3).flat_map(stream::iter).map_concurrent(3, write);
    assert_eq!(timed(held_back).await, expected);
    let twice = read().map_concurrent(3, ready).map(Result::unwrap).map_concurrent(3, write);
    assert_eq!(timed(twice).await, expected);
    let mut peeked = pin!(read().map_concurrent(9, ready).map(Result::unwrap).peekable());
    peeked.as_mut().peek().await;
    assert_eq!(timed(peeked.map_concurrent(3, write)).await, expected);

    let cut = timed(read().map_concurrent(3, write).timeout_total(ms(100))).await;
    assert!(matches!(cut[..], [(100, Err(_))]), "{cut:?}");
}

#[tokio::test(start_paused = true)]
async fn checkpoints_that_begin_in_the_middle_wait_for_the_calls_before_them() {
    let outputs = || {
        let backlog = stream::iter([(900, None), (30, None)]);
        backlog.chain(checkpointed([20, 10])).map_concurrent(4, write)
    };
    let expected = [(30, Ok(None)), (900, Ok(None)), (900, Ok(Some(20))), (900, Ok(Some(10)))];
    assert_eq!(timed(outputs()).await, expected);

    let cut = paced(outputs().timeout_total(ms(100)), 200).await;
    assert!(matches!(cut[..], [(30, Ok(None)), (230, Err(_))]), "{cut:?}");
}

#[tokio::test(start_paused = true)]
async fn checkpoints_order_neither_the_calls_within_a_stage_nor_other_streams() {
    let race = || timed(stream::iter([900, 10]).map_concurrent(2, wait));
    let unordered = [(10, Ok(10)), (900, Ok(900))];
    in_both_forms!(stream::iter([0]), 1, |_| race(), |outputs| {
        let mut outputs = pin!(outputs.with_checkpoint(|&item| item));
        assert_eq!(outputs.next().await.unwrap().unwrap().0, unordered);
        assert_eq!(race().await, unordered);
    });

    let partition = |millis| checkpointed([1, 2]).count().map(move |_| millis);
    in_both_forms!(stream::iter([900, 10]), 1, partition, |outputs| {
        assert_eq!(timed(outputs.map_concurrent(2, wait)).await, unordered)
    });

    let broken = stream::iter([0]).inspect(|_| panic!("the source"));
    let broken = broken.map_concurrent(1, ready).with_checkpoint(|&item| item).count();
    assert!(std::panic::AssertUnwindSafe(broken).catch_unwind().await.is_err());
    assert_eq!(race().await, unordered);
}

#[tokio::test(start_paused = true)]
async fn a_later_stage_yields_all_that_is_done_in_order_before_a_total() {
    let read = |items: [u64; 4]| {
        stream::iter(items).map_concurrent(4, ready).in_order().with_checkpoint(|&item| item)
    };
    let write = |(item, _): (u64, Option<u64>)| wait(item);
    for (items, done) in [([20, 10, 30, 900], 3), ([10, 20, 900, 30], 2), ([10, 900, 20, 30], 1)] {
        let expected = items[..done].iter().map(|&item| Ok(item)).chain([Err(TotalTimeout)]);
        let expected = Vec::from_iter(expected);
        let outputs = || read(items).map_concurrent(4, write);
        for pace in [0, 100] {
            let results = |seen: Seen<u64>| Vec::from_iter(seen.into_iter().map(|it| it.1));
            let in_order = paced(outputs().in_order().timeout_total(ms(50)), pace).await;
            assert_eq!(results(in_order), expected, "{items:?}, {pace}");
            let as_written = paced(outputs().timeout_total(ms(50)), pace).await;
            assert_eq!(results(as_written), expected, "{items:?}, {pace}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn checkpoints_do_not_reach_the_calls_of_a_scope_in_the_source_or_come_from_them() {
    let race = |_| wait(1).then(|_| timed(stream::iter([900, 10]).map_concurrent(2, wait)));
    let scope = stream::iter([0]).map_concurrent_scoped(1, race, timed);
    let outputs = stream::once(scope).map_concurrent(1, ready).with_checkpoint(|_| ());
    let (raced, _) = pin!(outputs).next().await.unwrap().unwrap();
    assert_eq!(raced, [(901, Ok(vec![(10, Ok(10)), (900, Ok(900))]))]);

    let partition = |_| wait(1).then(|_| checkpointed([1, 2]).count());
    let scope = stream::iter([0]).map_concurrent_scoped(1, partition, timed);
    let outputs = stream::once(scope).flat_map(|_| stream::iter([900, 10])).map_concurrent(2, wait);
    assert_eq!(timed(outputs).await, [(11, Ok(10)), (901, Ok(900))]);
}

#[tokio::test(start_paused = true)]
async fn a_stream_beside_one_with_checkpoints_keeps_its_own_order() {
    let race = stream::iter([900, 10]).map_concurrent(2, wait);
    let beside = checkpointed([1]).filter_map(|_| ready(None)).chain(stream::pending());
    let both = stream::select(beside, race).take(2);
    assert_eq!(timed(both).await, [(10, Ok(10)), (900, Ok(900))]);
}

/// These items, from a stage that makes checkpoints and whose type is hidden.
fn boxed_stage(items: impl Stream<Item = u64> + Send + 'static) -> stream::BoxStream<'static, u64> {
    let outputs = items.map_concurrent(9, ready).in_order().with_checkpoint(|&item| item);
    outputs.map(|output| output.unwrap().0).boxed()
}

#[tokio::test(start_paused = true)]
async fn a_stage_below_two_merged_ones_with_checkpoints_keeps_the_order() {
    let (quiet, busy) = (boxed_stage(stream::pending()), boxed_stage(stream::iter([900, 10])));
    let merged = stream::select_with_strategy(quiet, busy, |(): &mut ()| stream::PollNext::Left);
    let outputs = merged.map_concurrent(2, wait).take(2);
    assert_eq!(timed(outputs).await, [(900, Ok(900)), (900, Ok(10))]);
}

#[tokio::test(start_paused = true)]
async fn a_stage_that_is_added_after_the_one_above_has_read_all_its_items_keeps_the_order() {
    let mut middle = boxed_stage(stream::iter([1, 900, 10])).map_concurrent(9, ready).boxed();
    assert_eq!(middle.next().await, Some(Ok(1)));
    let outputs = middle.map(Result::unwrap).map_concurrent(2, wait);
    assert_eq!(timed(outputs).await, [(900, Ok(900)), (900, Ok(10))]);
}

#[tokio::test(start_paused = true)]
async fn a_total_yields_the_finished_calls_from_before_the_first_checkpoint() {
    let items = stream::iter([10, 20]).chain(boxed_stage(stream::iter([900])));
    let outputs = items.map_concurrent(3, wait).timeout_total(ms(50));
    assert_eq!(paced(outputs, 100).await, [(10, Ok(10)), (110, Ok(20)), (210, Err(TotalTimeout))]);
}
