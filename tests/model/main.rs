//! Random scripts, limits and polls, against an independent model of the documented rules.
//!
//! `MODEL_CASES` sets the number of cases for each stack of operators, and `MODEL_SEED` the seed of
//! the first. A failure prints the values that replay it.
//!
//! ```text
//! MODEL_CASES=10000 MODEL_SEED=$RANDOM cargo test --test model
//! ```

mod case;
mod drive;
mod pairs;
mod rules;
mod seen;
mod stacks;
mod stage;

use drive::check;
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
