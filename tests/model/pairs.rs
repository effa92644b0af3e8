//! Each long-lived or guarding operator with each other operator, in both orders where both compile.

use crate::{drive::check, stacks::stacks};

#[test]
fn repeat_composes_with_the_other_operators() {
    check(&stacks![
        Call: Each Repeat;
        Call: Total Repeat; Call: Repeat Total;
        Call: TotalAt Repeat; Call: Repeat TotalAt;
        Call: AsAttempt Repeat; Call: Repeat AsAttempt;
        Call: Retry Repeat; Call: Repeat Retry;
        Call: Map Repeat; Call: Repeat Map;
        Call: Flatten Repeat; Call: Repeat Flatten;
        Call: Check Repeat; Call: Repeat Check;
        Call: Repeat Repeat;
    ]);
}

#[test]
fn cancel_on_composes_with_the_other_operators() {
    check(&stacks![
        Call: Each Cancel; Call: Cancel Each;
        Call: Total Cancel; Call: Cancel Total;
        Call: TotalAt Cancel; Call: Cancel TotalAt;
        Call: AsAttempt Cancel; Call: Cancel AsAttempt;
        Call: Retry Cancel;
        Call: Map Cancel; Call: Cancel Map;
        Call: Flatten Cancel; Call: Cancel Flatten;
        Call: Check Cancel; Call: Cancel Check;
        Call: Repeat Cancel;
        Call: Cancel Cancel;
    ]);
}

#[test]
fn fallback_composes_with_the_other_operators() {
    check(&stacks![
        Call: Each Fallback; Call: Fallback Each;
        Call: Total Fallback; Call: Fallback Total;
        Call: TotalAt Fallback; Call: Fallback TotalAt;
        Call: AsAttempt Fallback; Call: Fallback AsAttempt;
        Call: Retry Fallback; Call: Fallback Retry;
        Call: Map Fallback; Call: Fallback Map;
        Call: Flatten Fallback; Call: Fallback Flatten;
        Call: Check Fallback; Call: Fallback Check;
        Call: Fallback Repeat;
        Call: Cancel Fallback; Call: Fallback Cancel;
        Call: Fallback Fallback;
    ]);
}

#[test]
fn hedge_composes_with_the_other_operators() {
    check(&stacks![
        Call: Each Hedge; Call: Hedge Each;
        Call: Hedge Total;
        Call: Hedge TotalAt;
        Call: AsAttempt Hedge; Call: Hedge AsAttempt;
        Call: Retry Hedge; Call: Hedge Retry;
        Call: Map Hedge; Call: Hedge Map;
        Call: Flatten Hedge; Call: Hedge Flatten;
        Call: Check Hedge; Call: Hedge Check;
        Call: Hedge Repeat;
        Call: Hedge Cancel;
        Call: Fallback Hedge; Call: Hedge Fallback;
        Call: Hedge Hedge;
        Call: Each Hedge Next Fatal Budget Retry Total;
        Call: Guard Breaker Hedge Next Stop Observe;
    ]);
}

#[test]
fn circuit_breaker_composes_with_the_other_operators() {
    check(&stacks![
        Call: Each Breaker; Call: Breaker Each;
        Call: Total Breaker; Call: Breaker Total;
        Call: TotalAt Breaker; Call: Breaker TotalAt;
        Call: AsAttempt Breaker; Call: Breaker AsAttempt;
        Call: Retry Breaker; Call: Breaker Retry;
        Call: Map Breaker; Call: Breaker Map;
        Call: Flatten Breaker; Call: Breaker Flatten;
        Call: Check Breaker; Call: Breaker Check;
        Call: Breaker Repeat;
        Call: Cancel Breaker; Call: Breaker Cancel;
        Call: Fallback Breaker; Call: Breaker Fallback;
        Call: Hedge Breaker; Call: Breaker Hedge;
        Call: Breaker Breaker;
    ]);
}

#[test]
fn budget_composes_with_the_other_operators() {
    check(&stacks![
        Call: Each Retry Budget;
        Call: Retry Budget Total;
        Call: Retry Budget TotalAt;
        Call: AsAttempt Retry Budget; Call: Retry Budget AsAttempt;
        Call: Retry Retry Budget; Call: Retry Budget Retry;
        Call: Map Retry Budget; Call: Retry Budget Map;
        Call: Flatten Retry Budget; Call: Retry Budget Flatten;
        Call: Check Retry Budget; Call: Retry Budget Check;
        Call: Repeat Retry Budget; Call: Retry Budget Repeat;
        Call: Retry Budget Cancel;
        Call: Fallback Retry Budget; Call: Retry Budget Fallback;
        Call: Hedge Retry Budget; Call: Retry Budget Hedge;
        Call: Breaker Retry Budget; Call: Retry Budget Breaker;
        Call: Retry Budget Retry Budget;
    ]);
}

#[test]
fn observe_composes_with_the_other_operators() {
    check(&stacks![
        Call: Each Observe; Call: Observe Each;
        Call: Total Observe; Call: Observe Total;
        Call: TotalAt Observe; Call: Observe TotalAt;
        Call: AsAttempt Observe; Call: Observe AsAttempt;
        Call: Retry Observe; Call: Observe Retry;
        Call: Map Observe; Call: Observe Map;
        Call: Flatten Observe; Call: Observe Flatten;
        Call: Check Observe; Call: Observe Check;
        Call: Repeat Observe; Call: Observe Repeat;
        Call: Cancel Observe; Call: Observe Cancel;
        Call: Fallback Observe; Call: Observe Fallback;
        Call: Hedge Observe; Call: Observe Hedge;
        Call: Breaker Observe; Call: Observe Breaker;
        Call: Retry Budget Observe; Call: Observe Retry Budget;
        Call: Observe Observe;
    ]);
}

#[test]
fn resume_stream_composes_with_the_stream_operators() {
    check(&stacks![
        Resume: Each;
        Resume: Total;
        Resume: TotalAt;
        Resume: AsAttempt;
        Resume: Retry;
        Resume: Map;
        Resume: Flatten;
        Resume: Check;
        Resume: Retry Budget;
        Resume: Retry ResetOnItem;
        Resume: Retry ResetAfter;
        Resume: Repeat;
        Resume: Cancel;
        Resume: Observe;
    ]);
}

#[test]
fn repeat_cancel_on_and_observe_compose_on_streams() {
    check(&stacks![
        Feed: Each Repeat;
        Feed: Total Repeat; Feed: Repeat Total;
        Feed: Retry Repeat; Feed: Repeat Retry;
        Feed: Each Cancel; Feed: Cancel Each;
        Feed: Total Cancel; Feed: Cancel Total;
        Feed: Each Observe; Feed: Observe Each;
        Feed: Total Observe; Feed: Observe Total;
        Feed: Retry Observe; Feed: Observe Retry;
        Feed: Check Observe; Feed: Observe Check;
    ]);
}

#[test]
fn a_guard_composes_with_the_other_operators() {
    check(&stacks![
        Call: Each Guard; Call: Guard AsAttempt Each;
        Call: Total Guard; Call: Guard Total; Call: Guard TotalAt;
        Call: Retry Guard; Call: Guard Retry Budget;
        Call: Map Guard; Call: Guard Map;
        Call: Check Guard; Call: Guard Check;
        Call: Repeat Guard; Call: Guard Repeat;
        Call: Cancel Guard; Call: Guard Cancel;
        Call: Fallback Guard; Call: Guard Fallback;
        Call: Hedge Guard; Call: Guard Hedge;
        Call: Breaker Guard; Call: Guard Breaker;
        Call: Observe Guard; Call: Guard Observe;
        Call: Each Guard Guard Breaker Hedge Retry Total Observe Propagate;
        Call: Each Guard Retry Breaker Total Inherit;
        Call: Guard Guard Hedge Next Guard Retry Guard;
        Feed: Each Guard Retry Total;
        Resume: Each Guard Check Retry Repeat Inherit;
    ]);
}

#[test]
fn map_value_stands_between_any_two_operators() {
    check(&stacks![
        Call: MapValue Each MapValue Breaker MapValue Hedge MapValue Retry MapValue Total Observe;
        Call: Each MapValue Check Hedge Retry Until MapValue Fallback Repeat Stop;
        Resume: Connect MapValue Each First MapValue Check Retry Repeat Total Observe;
        Resume: MapValue Check MapValue Retry MapValue Check Retry Inherit;
        Resume: Each MapValue Retry FallbackStream Heartbeat MapValue Events MapValue Cancel;
    ]);
}

#[test]
fn filter_value_stands_between_any_two_operators() {
    check(&stacks![
        Resume: FilterValue Each Retry Total; Resume: Each FilterValue Retry ResetOnItem Observe;
        Resume: Each Retry Total FilterValue; Resume: Each Retry FilterValue Inherit;
        Resume: FilterValue First Breaker Retry; Resume: Each Breaker FilterValue Retry Stop;
        Resume: FilterValue Check Retry; Resume: Check FilterValue Guard Retry Repeat;
        Resume: MapValue Retry FilterValue MapValue Check Retry Cancel;
        Resume: Each Retry FallbackStream FilterValue Repeat Heartbeat;
        Resume: Each Retry Heartbeat FilterValue Total; Resume: Each Retry Events FilterValue Total;
        Resume: Each FilterValue Retry Events Stop;
        Feed: FilterValue Repeat Total; Call: Each Repeat FilterValue Retry Total;
    ]);
}
