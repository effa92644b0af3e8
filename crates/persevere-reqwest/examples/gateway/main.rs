//! A gateway in front of three model providers, which fail, throttle and stall. All run on loopback.
//!
//! ```text
//! cargo run -p persevere-reqwest --all-features --example gateway
//! ```
//!
//! `gateway.rs` and `upstream.rs` are the service. The other files put it under load.

mod gateway;
mod provider;
mod rig;
#[cfg(test)]
mod tests;
mod upstream;

use provider::Mood::{self, BreaksAt, EndsEarly, Fails, Healthy, Rejects, StallsAt, Throttles};
use reqwest::StatusCode;
use rig::{Result, Rig, SETTINGS, Tally, finish};

const CROWD: u32 = 40;
const NO_KEY: Mood = Rejects(StatusCode::UNAUTHORIZED);

/// Tells `report` of each scene: what became of its requests, and how many each provider got.
async fn play(mut report: impl FnMut(&str, Tally, [u32; 3])) -> Result<()> {
    let mut rig = Rig::start().await?;
    for (scene, tenant, moods) in [
        ("all are healthy", "ann", [Healthy; 3]),
        ("alpha breaks off, beta falls silent", "bob", [BreaksAt(3), StallsAt(6), Healthy]),
        ("alpha gives no first token", "cat", [StallsAt(0), Healthy, Healthy]),
        ("alpha fails, beta throttles", "dan", [Fails, Throttles(1), Healthy]),
        ("alpha wants a key, beta ends early", "dot", [NO_KEY, EndsEarly, Healthy]),
        ("only alpha is healthy", "eve", [Healthy, Fails, Fails]),
    ] {
        rig.set_moods(moods);
        report(scene, rig.load(tenant, CROWD).await, rig.take_requests());
    }

    // Running answers hold their estimate of 20 tokens, so the quota has room for 30 of them.
    rig.set_moods([StallsAt(5), Healthy, Healthy]);
    report("ann has 600 tokens left", rig.load("ann", CROWD).await, rig.take_requests());

    let running = rig.begin("fay", CROWD).await;
    rig.gateway.reload(&SETTINGS.replace("500ms", "300ms").replace("1000", "2000"))?;
    report("a reload during the answers", finish(running).await, rig.take_requests());

    let running = rig.begin("gus", CROWD).await;
    rig.drain();
    report("a drain during the answers", finish(running).await, rig.take_requests());
    Ok(rig.server.await??)
}

#[tokio::main]
async fn main() -> Result<()> {
    println!("{:<36} whole  over quota  failed  requests to alpha, beta, gamma", "");
    play(|scene, Tally { whole, over_quota, failed }, requests| {
        println!("{scene:<36} {whole:>5} {over_quota:>11} {failed:>7}  {requests:?}");
    })
    .await
}
