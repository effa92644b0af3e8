//! What holds for every stack, whatever its operators mean. The model has no part in these.

use crate::{
    case::{FALLBACK_VALUE, Op, Source},
    seen::Answer,
    stage::Stage,
};

/// Call after each poll, with all the answers so far.
pub fn check(stage: &Stage, answers: impl Iterator<Item = Answer>, is_over: bool) {
    no_item_is_lost_or_repeated(stage, answers, is_over);
    no_permit_outlives_its_call(stage, is_over);
}

fn no_item_is_lost_or_repeated(
    stage: &Stage,
    answers: impl Iterator<Item = Answer>,
    is_over: bool,
) {
    if stage.case.source != Source::Resume {
        return;
    }
    let delivered: Vec<_> = answers
        .filter_map(|answer| match answer {
            Answer::Value(number) if number < FALLBACK_VALUE => Some(number),
            _ => None,
        })
        .collect();
    let log = stage.log.borrow();
    if stage.case.holds_items() {
        // A value stands for all the items up to its own.
        assert!(delivered.is_sorted_by(|a, b| a < b), "an item was repeated");
        let covered = delivered.last().map_or(0, |&last| last as usize + 1);
        return assert!(!is_over || covered == log.read, "an item was read twice or never yielded");
    }
    let mut handled = [&delivered[..], &log.dropped[..]].concat();
    handled.sort_unstable();
    let in_order: Vec<_> = (0..).take(handled.len()).collect();
    assert!(delivered.is_sorted() && handled == in_order, "an item was lost or repeated");
    // An item that is used up moves the cursor at once, and a refusal moves it back.
    let mut advanced = log.advanced.clone();
    if stage.case.ops.iter().any(|op| matches!(op, Op::MapValue | Op::FilterValue(_))) {
        advanced.dedup();
        advanced.truncate(handled.len());
    }
    assert_eq!(advanced, handled, "the cursor (left) has not followed the consumer");
    // One item may wait behind an event, but the stream must not end over it.
    let held = log.read - log.refused - handled.len();
    assert!(held <= usize::from(!is_over), "an item was read and never yielded");
}

pub fn no_permit_outlives_its_call(stage: &Stage, is_over: bool) {
    let running = stage.effects.borrow().alive.len();
    let of_bulkheads = stage.bulkheads.borrow();
    let of_bulkheads = of_bulkheads.iter().map(|(place, it)| (*place, it.in_use() as usize));
    for (place, held) in of_bulkheads.chain(stage.permits.borrow().clone()) {
        // With one of these above the guard, its call goes on while no attempt runs.
        let has_gaps = stage.case.ops[..place].iter().any(|op| {
            use Op::*;
            matches!(
                op,
                Retry(_) | Repeat(_) | Until(..) | Fallback(..) | FallbackStream(..) | Events
            ) || matches!(op, Guard(_) | Bulkhead(_) | RateLimit(_) | Failover(_))
                || matches!(op, Batch(..) | Debounce(_) | Sample(_))
        });
        let is_hedged = stage.case.ops[place..].iter().any(|op| matches!(op, Op::Hedge(..)));
        let most = match (is_over, has_gaps) {
            (true, _) => 0,
            (false, false) => running,
            (false, true) if is_hedged => usize::MAX,
            (false, true) => 1,
        };
        assert!(held <= most, "the guard at {place} has {held} permits out for {running} attempts");
    }
    if is_over {
        let waiting = stage.bulkheads.borrow().iter().map(|(_, it)| it.waiting()).sum::<u32>();
        assert_eq!(waiting, 0, "a place in a queue outlived its call");
        for (place, breaker) in &*stage.breakers.borrow() {
            let (Op::Breaker(circuit) | Op::Failover(circuit)) = stage.case.ops[*place] else {
                unreachable!()
            };
            let probes: Result<Vec<_>, _> =
                (0..circuit.probes).map(|_| breaker.try_acquire()).collect();
            let is_open = breaker.state() == persevere::breaker::State::Open;
            assert!(probes.is_ok() || is_open, "a probe outlived its call");
        }
    }
}
