//! The client of a messaging control plane, against a loopback agent whose database changes leader.
//!
//! `cargo run -p persevere-reqwest --example failover_client`

mod agent;
mod client;

use std::{error::Error, sync::Arc, time::Duration};

use agent::Agent;
use client::{Client, ClientError, Settings};
use persevere::{Policy, observe::Event};
use tokio::sync::oneshot;

fn print_retries(name: &str, event: &Event<'_>) {
    if let Event::RetryScheduled { wait, cause, .. } = event {
        println!("  {name} {cause}; again in {wait:?}");
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let agent = Agent::start().await?;
    let settings = Settings {
        policy: Policy::new(Duration::from_secs(30)).observe("call", print_retries),
        watch_observer: Arc::new(print_retries),
        ..Settings::default()
    };
    let client = Client::new(agent.url(), settings)?;

    let (tell, told) = oneshot::channel();
    client.watch("invoices", |news| drop(tell.send(news)))?;
    println!("watching for invoices");
    println!("created {}", client.create_topic("drafts").await?.name);
    println!("got or created {}", client.get_or_create_topic("orders").await?.name);

    println!("\nthe leader dies while it commits a delete");
    agent.fail_over(4);
    match client.delete_topic("drafts").await {
        Err(error @ ClientError::OutcomeUnknown(_)) => println!("not sent again: {error}"),
        other => return Err(format!("expected an unknown outcome, got {other:?}").into()),
    }
    println!("a search settles it: {:?}", client.search("drafts").await?);

    println!("\nthe database is read-only until a new leader is elected");
    match client.no_retry().create_topic("invoices").await {
        Err(error @ ClientError::GaveUp(_)) => println!("without retries: {error}"),
        other => return Err(format!("expected a refusal, got {other:?}").into()),
    }
    println!("with retries: created {}", client.create_topic("invoices").await?.name);
    println!("the watch saw {}", told.await??.name);

    println!("\ndeleted templates {:?}", client.delete_template("welcome").await?);
    println!("topics: {:?}", client.search("").await?);
    client.close().await;
    Ok(())
}
