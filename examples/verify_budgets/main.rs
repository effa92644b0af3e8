//! Proves the bounds of the `webclient` example's policy for every order of answers, then takes
//! its total away and shows the run that overstays.
//!
//! `cargo run --features test-util --example verify_budgets`

#[expect(dead_code, reason = "only the policy is used, not the HTTP client")]
#[path = "../webclient/client.rs"]
mod client;

use std::{process::ExitCode, time::Duration};

use client::{Failure, Limits, govern};
use futures::TryFutureExt;
use persevere::testing::{ExploreError, Explorer, Report, Script, around};
use reqwest::StatusCode;

const UNAVAILABLE: u16 = 503;

/// Checks `govern(limits, ..)` against what the client promises with its default limits.
async fn explore(limits: Limits) -> Result<Report, ExploreError> {
    let Limits { attempt, wait, total, .. } = Limits::default();
    // What the total leaves for a third attempt, if the first two take all that they may.
    let left_for_third = total - (attempt + wait) * 2;
    let latencies = [&[Duration::ZERO][..], &around(left_for_third), &around(attempt)].concat();

    Explorer::new(|server: Script<&str, u16>, timeline| {
        let failure = |status| Failure::Status(StatusCode::from_u16(status).expect("a status"));
        govern(limits, move || server.call().map_err(failure)).observe("GET /value", timeline)
    })
    .succeed_after(latencies.clone(), "value")
    .fail_after(latencies.clone(), UNAVAILABLE)
    .fail_after(latencies.clone(), 500)
    .fail_after(latencies, 404)
    .hang()
    .at_most_attempts(3)
    .never_longer_than(total)
    .always("only 503 is retried", |run| {
        (1..run.attempts().len()).all(|next| run.error_of(next - 1) == Some(&UNAVAILABLE))
    })
    .explore()
    .await
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> ExitCode {
    let limits = Limits::default();
    println!("The policy: at most 3 attempts, never past {:?}, only 503 retried.", limits.total);
    let sound = explore(limits).await;
    print_outcome(&sound);

    println!("\nThe same policy without its total:");
    let unsound = explore(Limits { total: Duration::MAX, ..limits }).await;
    print_outcome(&unsound);

    match (sound, unsound) {
        (Ok(report), Err(ExploreError::Violated(_))) if report.is_exhaustive() => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

fn print_outcome(outcome: &Result<Report, ExploreError>) {
    match outcome {
        Ok(report) => println!("all hold: {report}"),
        Err(error) => println!("{error}"),
    }
}

#[test]
fn the_policy_is_proved_and_fails_without_its_total() {
    assert_eq!(main(), ExitCode::SUCCESS);
}
