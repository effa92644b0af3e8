//! An attempt limit, a retry and a total deadline around real HTTP requests.
//!
//! ```text
//! cargo run --example webclient           # plays scenarios against its own loopback server
//! cargo run --example webclient -- URL    # calls URL under the same policy
//! ```
//!
//! The policy is `govern`, in `client.rs`.

mod client;
mod scenarios;
mod server;
#[cfg(test)]
mod tests;

use std::{env, process::ExitCode};

use anyhow::{bail, ensure};
use client::{Client, Limits};
use persevere::observe::{Event, Outcome};
use reqwest::Url;
use scenarios::{Ending, Scenario, scenarios};
use server::Server;
use tokio::time::Instant;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let result = match arguments.as_slice() {
        [] => play_all().await,
        [url] => call(&url.to_string_lossy()).await.map(|body| println!("{body}")),
        _ => Err(anyhow::anyhow!("give one URL, or none to play the scenarios")),
    };
    result.map_or_else(
        |error| {
            eprintln!("webclient: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn call(url: &str) -> anyhow::Result<String> {
    let example = "such as http://127.0.0.1:8080/value";
    let url = match Url::parse(url) {
        Ok(url) if url.scheme() == "http" => url,
        Ok(url) if url.scheme() == "https" => {
            bail!("this example is built without TLS; give a URL {example}")
        }
        Ok(_) => bail!("{url:?} does not begin with http://; give a URL {example}"),
        Err(error) => bail!("{url:?} is not a URL ({error}); give one {example}"),
    };
    Ok(Client::new(Limits::default())?.get(&url).await?)
}

async fn play_all() -> anyhow::Result<()> {
    let Limits { attempt, wait, total, .. } = Limits::default();
    println!(
        "GET /value: {attempt:?} an attempt, 2 retries {wait:?} apart on 503, {total:?} in all"
    );
    for scenario in scenarios() {
        let played = play(&scenario).await?;
        ensure!(
            played == scenario.expected,
            "expected {:?}, but got {played:?}",
            scenario.expected
        );
    }
    Ok(())
}

/// Gives how the call ended, and how many requests the server saw.
async fn play(scenario: &Scenario) -> anyhow::Result<(Ending, usize)> {
    println!("\n{}", scenario.title);
    let server = Server::start(scenario.replies).await?;
    let client = Client::new(scenario.limits)?;
    let began = Instant::now();
    let result = client
        .get(&server.url)
        .observe("GET", |_: &str, event: &Event| narrate(began, event))
        .await;
    match &result {
        Ok(body) => println!("  => {body}"),
        Err(error) => println!("  => {error}"),
    }
    println!("     requests seen by the server: {}", server.requests());
    Ok((result.into(), server.requests()))
}

fn narrate(began: Instant, event: &Event) {
    let line = match event {
        Event::AttemptStarted { attempt, .. } => format!("attempt {attempt} starts"),
        Event::AttemptEnded { attempt, outcome, .. } => match outcome {
            Outcome::Succeeded => format!("attempt {attempt} succeeds"),
            Outcome::Failed(error) => match error.last_failure() {
                Some(failure) => format!("attempt {attempt} fails: {failure}"),
                None => format!("attempt {attempt} fails: {error}"),
            },
            Outcome::Interrupted(kind) => format!("attempt {attempt} is dropped: {kind:?}"),
            _ => return,
        },
        Event::RetryScheduled { wait, .. } => format!("waiting {wait:?}"),
        _ => return,
    };
    println!("  {:>5} ms  {line}", began.elapsed().as_millis());
}
