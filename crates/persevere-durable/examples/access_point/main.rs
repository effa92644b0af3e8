//! A document gateway that rides out an outage and a restart, among loopback peers of its own.
//!
//!     cargo run -p persevere-durable --example access_point
//!
//! `--database` takes a path or a URL (add `--features postgres` for PostgreSQL), and `--config`
//! takes a file like `config.toml`. With `--serve` and a secret in `ACCESS_POINT_TOKEN`, it keeps
//! serving on loopback. The `/ops` routes need that secret in `X-Token`.
//!
//! | Route | Effect |
//! |---|---|
//! | `PUT /outbound/{id}` | Sends a document. A 408, a 429 or a 5xx from the peer is retried, and any other 4xx is final. |
//! | `PUT /inbound/{id}` | Verifies a document and forwards it. If the backend has not confirmed it in time, counted from its reception, the sender gets the `fallback_code`. With `"failures_only": true`, the sender hears only of a refusal. |
//! | `GET /ops/breakers` | Lists the breakers, and since when each has been open. |
//! | `POST /ops/breakers/{key}/reset` | Resets a breaker, which takes the settings that the `--config` file has now. The key is percent-encoded. |
//! | `POST /ops/jobs/{queue}/{id}/replay` | Replays an `inbound` or `outbound` job. An inbound document that has passed verification is only forwarded again, and its sender gets no second answer. |
//!
//! `service` puts the gateway together from the handlers in `outbound` and `inbound`, the hooks in
//! `answers` and the routes in `documents` and `operations`. `peers`, `caller` and `story` simulate
//! its surroundings.

mod answers;
mod caller;
mod config;
mod documents;
mod error;
mod gateway;
mod inbound;
mod messages;
mod operations;
mod outbound;
mod peers;
mod service;
mod story;
#[cfg(test)]
mod tests;
mod transport;

use std::process::ExitCode;

use crate::config::Config;
use crate::error::Result;
use crate::story::Story;

const USAGE: &str = "usage: access_point [--database PATH_OR_URL] [--config FILE] [--serve]
  --database  where the jobs are kept; by default a temporary SQLite file
  --config    schedules, breakers and intervals, in the form of config.toml
  --serve     keep serving after the story, until Ctrl-C; needs ACCESS_POINT_TOKEN";

#[tokio::main]
async fn main() -> ExitCode {
    match run(std::env::args().skip(1), std::env::var("ACCESS_POINT_TOKEN").ok()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(mut arguments: impl Iterator<Item = String>, token: Option<String>) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut database = folder.path().join("gateway.db").display().to_string();
    let (mut config, mut serve) = (toml::from_str(Config::BUILT_IN)?, false);
    while let Some(argument) = arguments.next() {
        let (flag, attached) = argument
            .split_once('=')
            .map_or((&*argument, None), |(flag, value)| (flag, Some(value)));
        let mut value = || attached.map(str::to_owned).or_else(|| arguments.next()).ok_or(USAGE);
        match flag {
            "--database" => database = value()?,
            "--config" => config = Config::read(value()?.as_ref())?,
            "--serve" if attached.is_none() => serve = true,
            "--help" | "-h" => {
                println!("{USAGE}");
                return Ok(());
            }
            _ => return Err(USAGE.into()),
        }
    }
    // There is no built-in token. The story can make one up, but an operator must know theirs.
    let token = match token {
        Some(token) => token,
        None if serve => return Err("--serve needs a secret in ACCESS_POINT_TOKEN".into()),
        None => uuid::Uuid::new_v4().to_string(),
    };

    let story = Story::new(&database, config, &token).await?;
    let mut running = story.run().await?;
    if serve {
        let url = &running.gateway.url;
        println!("\nServing on {url} until Ctrl-C. Try:");
        println!("   curl -H \"X-Token: $ACCESS_POINT_TOKEN\" {url}/ops/breakers");
        tokio::select! {
            interrupted = tokio::signal::ctrl_c() => interrupted?,
            failure = running.failure() => return failure,
        }
    }
    running.stop().await
}
