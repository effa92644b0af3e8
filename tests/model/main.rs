//! Random scripts, limits and polls, against an independent model of the documented rules.
//!
//! Every stack is also held to the `properties`, and a third of the cases have a slow consumer.
//!
//! `MODEL_CASES` sets the number of cases for each stack of operators, and `MODEL_SEED` the seed of
//! the first. A failure prints the values that replay it.
//!
//! ```text
//! MODEL_CASES=10000 MODEL_SEED=$RANDOM cargo test --test model
//! ```

mod case;
mod concurrent;
mod drive;
mod failover;
mod guard;
mod item;
mod orders;
mod pairs;
mod properties;
mod rules;
mod seen;
mod stacks;
mod stage;

use drive::check;
use persevere::PersevereExt;
use stacks::stacks;

#[test]
fn futures_keep_the_time_rules() {
    check(&stacks![
        Call: Each Retry Total;
        Lend: Each Retry Total;
        Call: Each Check Retry OrWhen GiveUpEarly TotalAt;
        Call: Each Retry Map Total Fallback Total;
    ]);
}

#[test]
fn nested_tiers_keep_the_time_rules() {
    check(&stacks![
        Call: Retry Retry Total;
        Call: Each Retry Total AsAttempt Retry OrWhen Total;
        Call: Each Retry GiveUpEarly AsAttempt Each Map Retry Total Observe;
        Call: Retry Budget Retry Budget Total;
        Feed: Each Retry Total AsAttempt Each Retry Total;
    ]);
}

#[test]
fn streams_keep_the_time_rules() {
    check(&stacks![
        Feed: Each Retry Total;
        Feed: Each Retry OrWhen ResetOnItem GiveUpEarly Total Observe;
        Resume: Each Retry ResetAfter Total Cancel;
        Resume: Each Check Retry ResetOnItem Repeat Total Observe;
        Call: Each Retry Total Repeat Total Cancel Observe;
        Call: Each Breaker Retry Budget Repeat Total;
        Call: Each Repeat Retry ResetOnItem Total;
    ]);
}

#[test]
fn guards_and_hedges_keep_the_time_rules() {
    check(&stacks![
        Call: Each Breaker Retry OrWhen Total Fallback Cancel Observe;
        Call: Breaker Each Retry Total;
        Call: Each Retry Breaker Total;
        Call: Breaker Hedge Each;
        Call: Breaker Hedge Total;
        Call: Each Breaker Hedge Retry Total Observe;
        Call: Observe Breaker Hedge Budget Each Retry Budget Total Cancel;
        Call: Each Retry Hedge Map Total;
        Call: Each Hedge Hedge Breaker Total Observe;
    ]);
}

#[test]
fn a_breaker_tells_its_own_limits_from_the_callers() {
    check(&stacks![
        Call: Each Breaker Retry Total Total;
        Call: Each Breaker Retry Total TotalAt;
        Call: Each Retry Breaker Total Inherit;
        Call: Each Retry Total Breaker TotalAt;
        Call: Each Retry Fallback TotalAt Breaker Total;
        Call: Each Retry Total AsAttempt Retry Breaker Total;
        Call: Breaker Inherit;
        Call: Breaker TotalAt Inherit;
    ]);
}

#[test]
fn a_deadline_is_propagated_and_inherited_as_one_more_total() {
    check(&stacks![
        Call: Each Retry Total Propagate;
        Call: Each Hedge Retry GiveUpEarly Total Propagate Inherit;
        Call: Each Breaker Retry Budget Total Fallback Observe Inherit;
        Call: Each Retry Total Repeat Propagate Inherit;
        Lend: Each Retry Cancel Inherit;
        Feed: Each Retry Total Propagate Inherit;
        Resume: Each Check Retry ResetOnItem Observe Inherit;
    ]);
}

#[test]
fn a_call_earns_once_and_keeps_every_demand_of_a_race() {
    check(&stacks![
        Call: Breaker Retry Budget Retry Repeat Retry;
        Call: Breaker Retry Budget Hedge Total;
        Call: Each Hedge Map Retry OrWhen Total;
        Call: Hedge Each Retry Total;
        Call: Each Retry Hedge Hedge Retry;
        Call: Each Hedge Check Retry Observe;
    ]);
}

#[test]
fn the_operators_of_a_live_feed_keep_the_time_rules() {
    check(&stacks![
        Feed: First Retry Total;
        Feed: Each Check First Retry ResetOnItem FallbackStream Repeat Total Observe;
        Resume: Connect Each First Retry ResetAfter Total Heartbeat Cancel;
        Resume: Connect FailOnEnd Guard Retry Observe Inherit;
        Feed: Each First Retry AsAttempt Each First Retry;
        Feed: Each Repeat ResetOnItem Total;
        Resume: Connect Retry Repeat ResetAfter Heartbeat Total;
        Feed: FallbackStream Each Retry Total;
        Resume: Each FailOnEnd Breaker Retry Total;
        Resume: Connect Breaker Retry Repeat Inherit;
        Feed: Breaker Each First Retry Observe;
    ]);
}

#[test]
fn schedules_and_breakers_agree_on_uptime() {
    check(&stacks![
        Resume: Each Breaker Healthy Retry ResetAfter;
        Resume: First Breaker Healthy Retry ResetAfter Total;
        Resume: Breaker Healthy Each Retry Heartbeat;
        Resume: Each Retry Breaker Healthy Retry ResetAfter Cancel;
        Resume: Breaker Healthy Retry ResetAfter Heartbeat Events;
        Resume: Each Total Breaker Healthy Repeat ResetAfter;
        Feed: Each FallbackStream Breaker Healthy Repeat ResetAfter Events;
        Feed: Repeat Retry ResetAfter Heartbeat;
        Reuse: Each Retry ResetAfter Observe;
        Call: Each Retry Repeat ResetAfter;
        Call: Each Repeat Retry ResetAfter;
    ]);
}

#[test]
fn the_consumers_time_on_beats_and_events_counts_only_towards_a_total() {
    check(&stacks![
        Resume: Connect Each First Retry Events;
        Resume: Connect Each Retry FallbackStream Repeat Events Total;
        Resume: Each Retry Heartbeat Events Cancel;
        Resume: Connect Each Retry Events Heartbeat Inherit;
        Feed: Each Retry Summary Events Stop;
        Call: Each Retry Repeat Heartbeat Total;
    ]);
}

#[test]
fn a_stop_lets_only_what_is_running_finish() {
    check(&stacks![
        Call: Each Retry Budget Total Stop Observe;
        Call: Each Guard Breaker Hedge Budget Retry Before Stop Total;
        Call: Each Retry Fallback Repeat Stop Inherit;
        Call: Check Retry Until Stop Cancel;
        Resume: Each Retry Before Stop Observe;
    ]);
}

#[test]
fn hooks_values_and_growing_limits_keep_the_time_rules() {
    check(&stacks![
        Call: Each Retry Before Budget Total Observe;
        Call: Each Retry GiveUpEarly Before Map Retry Inherit;
        Call: Each Retry Before Hedge Total;
        Feed: Each Retry Before ResetAfter Total;
        Call: Each Breaker Retry Until Total Observe;
        Call: Until Retry Inherit;
        Call: EachFrom Breaker Hedge Retry Total Repeat;
        Call: Each Guard Hedge Fatal Budget Retry Total Observe;
        Call: Each Hedge Fatal Hedge;
    ]);
}

#[test]
fn plain_futures_and_connections_without_a_cursor_keep_the_time_rules() {
    check(&stacks![
        Once: Each Check Total Fallback Cancel Observe;
        Once: Total Breaker Inherit;
        Dial: Connect Each FailOnEnd Breaker Healthy Retry ResetAfter Total;
        Dial: Each First Retry Repeat Heartbeat Events;
    ]);
}

#[test]
fn a_breaker_judges_waits_hooks_and_fallbacks_alike_under_either_classifier() {
    check(&stacks![
        Call: Each BreakerByError Retry Total;
        Call: Each Retry Before BreakerByError Total;
        Call: Each Retry Fallback BreakerByError Total;
        Dial: Each Retry Before FallbackStream Breaker Events;
    ]);
}

#[test]
fn batch_debounce_and_sample_keep_the_time_rules() {
    check(&stacks![
        Feed: Each Retry Batch Cancel; Feed: Each Batch Retry;
        Feed: Each Retry Debounce Stop; Feed: Each Debounce Retry;
        Dial: Connect Retry Sample Cancel; Feed: Sample Retry Repeat;
    ]);
}

#[test]
fn the_settings_of_feeds_keep_the_time_rules() {
    check(&stacks![
        Feed: Each Retry UntilFirstItem OrWhen Repeat Total;
        Call: Each Retry Before Wake Total; Resume: Each Retry Retry Wake Stop;
        Call: Each Retry Repeat FixedRate ContinueWhen Total;
        Feed: Each Repeat ContinueWhen FixedRate Events;
        Resume: Each Retry Before FallbackStream Repeat Stop FinishConnection Total;
    ]);
}
