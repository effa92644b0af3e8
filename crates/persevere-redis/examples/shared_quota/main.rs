//! Four processes share one quota, through a ban and the death of Redis. It takes half a minute:
//!
//! ```sh
//! .ci/redis cargo run -p persevere-redis --example shared_quota
//! ```
//!
//! `work` is all that a user writes. The rest starts a provider that counts and a Redis server that
//! it may kill, and checks what the provider saw.

mod provider;
#[path = "../../tests/support/server.rs"]
mod server;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io};

use persevere::{Policy, RateLimiter};
use persevere_redis::SharedRateLimiter;
use persevere_reqwest::SendWith;
use tokio::time::sleep;

use crate::provider::Provider;
use crate::server::Server;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// What the provider allows in any `PERIOD`.
const QUOTA: u32 = 100;
const PERIOD: Duration = Duration::from_secs(5);

/// One process: eight callers, who send as fast as they are let.
async fn work(redis_url: &str, provider_url: &str) -> Result {
    let connection =
        redis::Client::open(redis_url)?.get_connection_manager_lazy(Default::default())?;
    // A provider counts arrivals, and some requests travel faster than others, so 2% is left free.
    let settings = RateLimiter::builder(QUOTA * 98 / 100, PERIOD);
    let policy = Policy::default().guard(SharedRateLimiter::new(connection, "provider", settings));

    let client = reqwest::Client::builder().no_proxy().build()?;
    let callers = (0..8).map(|_| async {
        loop {
            client.get(provider_url).send_with(&policy).await?.error_for_status()?;
        }
    });
    futures::future::try_join_all::<_>(callers).await.map(|_: Vec<()>| ())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let (Ok(redis_url), Ok(provider_url)) = (env::var("WORKER_REDIS"), env::var("WORKER_PROVIDER"))
    else {
        return supervise().await;
    };
    tracing_subscriber::fmt().without_time().with_target(false).init();
    // A worker ends with its input, and so with the process that started it.
    std::thread::spawn(|| {
        _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(0)
    });
    work(&redis_url, &provider_url).await
}

async fn supervise() -> Result {
    let (mut redis, provider) = (Server::start(), Provider::default());
    let mut worker = Command::new(env::current_exe()?);
    worker.env("WORKER_REDIS", redis.url()).env("WORKER_PROVIDER", provider.serve().await?);
    let mut workers =
        (0..4).map(|_| worker.stdin(Stdio::piped()).spawn()).collect::<io::Result<Vec<_>>>()?;
    let began = Instant::now();
    let watch = async |time| {
        let since = Instant::now();
        sleep(time).await;
        provider.requests_since(since)
    };
    let share =
        |requests: &[Instant], periods: u32| requests.len() as u32 * 100 / (QUOTA * periods);

    sleep(Duration::from_secs(1)).await;
    let used = share(&watch(2 * PERIOD).await, 2);
    println!("Four processes use {used}% of the quota.");

    provider.ban(Duration::from_secs(3));
    let banned = watch(Duration::from_secs(3)).await.len();
    println!("Requests during a ban of 3 s, with the one that learnt of it: {banned}.");

    sleep(Duration::from_secs(1)).await;
    let before = most_in_a_period(&provider.requests_since(began));
    redis.kill();
    let without = share(&watch(PERIOD).await, 1);
    println!("With Redis killed they use {without}%: each takes a tenth.");

    redis.restart();
    let restarted = Instant::now();
    // A connection manager waits for up to 6.4 s between its attempts to connect.
    sleep(Duration::from_secs(8)).await;
    let again = share(&watch(PERIOD).await, 1);
    println!("With Redis back they use {again}%.");
    let most = before.max(most_in_a_period(&provider.requests_since(restarted)));
    println!("The most in any {PERIOD:?} while Redis was up: {most} of {QUOTA}.");

    for worker in &mut workers {
        assert!(worker.try_wait()?.is_none(), "a worker had a call fail");
        // Waiting closes its input.
        worker.wait()?;
    }
    assert!(
        most <= QUOTA as usize && used >= 95 && again >= 95,
        "the quota was passed, or left unused"
    );
    assert!(banned <= 2, "the ban was not obeyed");
    assert!((1..=100).contains(&without), "the work did not go on within the quota");
    Ok(())
}

fn most_in_a_period(requests: &[Instant]) -> usize {
    let from = |(index, &first)| requests.partition_point(|&at| at < first + PERIOD) - index;
    requests.iter().enumerate().map(from).max().unwrap_or(0)
}
