//! An outage, a restart and a recovery. Every step waits for its outcome, and none for a time.

use std::collections::HashSet;
use std::time::Duration;

use persevere::prelude::*;
use persevere_durable::{JobSummary, Status};

use crate::caller::Caller;
use crate::config::Config;
use crate::error::Result;
use crate::gateway::Gateway;
use crate::operations::Token;
use crate::peers::{Health, Peers};
use crate::service::Running;

pub struct Story<'a> {
    database: &'a str,
    config: Config,
    token: &'a str,
    peers: Peers,
    /// Makes this run's ids differ from those of an earlier one on the same database.
    tag: String,
}

async fn until(what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let poll = async {
        while !holds().await? {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Result::<()>::Ok(())
    };
    let waited = poll.timeout_total(Duration::from_mins(2)).await;
    waited.map_err(|error| format!("while waiting for {what}: {error}").into())
}

impl<'a> Story<'a> {
    pub async fn new(database: &'a str, config: Config, token: &'a str) -> Result<Self> {
        let tag = uuid::Uuid::new_v4().simple().to_string()[..6].to_owned();
        Ok(Self { database, config, token, peers: Peers::start().await?, tag })
    }

    /// Gives the gateway, which is still running.
    pub async fn run(&self) -> Result<Running> {
        let (running, caller) = self.start().await?;
        self.ordinary_day(&running.gateway, &caller).await?;
        self.outage(&running.gateway, &caller).await?;

        println!("\n3. The gateway is shut down and started again. The jobs are where they were.");
        running.stop().await?;
        let (running, caller) = self.start().await?;
        self.show(&running.gateway, &["out-3", "out-4", "in-2", "in-3"]).await?;

        self.recovery(&running.gateway).await?;
        self.operator(&running.gateway, &caller).await?;
        Ok(running)
    }

    async fn ordinary_day(&self, gateway: &Gateway, caller: &Caller) -> Result<()> {
        println!("1. An ordinary day. One receiver is not in the directory.");
        caller.send(&self.id("out-1"), "trade", "acme").await?;
        caller.send(&self.id("out-2"), "trade", "newcomer").await?;
        caller.receive(&self.id("in-1"), "an invoice").await?;
        self.expect(gateway, &[("out-1", "delivered"), ("out-2", "refused"), ("in-1", "accepted")])
            .await
    }

    async fn outage(&self, gateway: &Gateway, caller: &Caller) -> Result<()> {
        println!("\n2. The partners' endpoint and the verifier go down.");
        self.set_health(Health::Answers(503));
        caller.send(&self.id("out-3"), "trade", "acme").await?;
        caller.send(&self.id("out-4"), "trade", "bolt").await?;
        caller.receive(&self.id("in-2"), "an invoice").await?;
        caller.receive(&self.id("in-3"), "a catalogue").await?;
        until("the breaker to open and the verifier to be missed", async || {
            let sent = [self.job(gateway, "out-3").await?, self.job(gateway, "out-4").await?];
            let mut messages = sent.iter().filter_map(|job| job.message.as_ref());
            let held_back = messages.any(|message| message.starts_with("circuit"));
            let deferred = self.job(gateway, "in-3").await?.status == Status::Deferred;
            Ok(held_back && deferred)
        })
        .await?;
        self.show(gateway, &["out-3", "out-4", "in-2", "in-3"]).await?;
        for breaker in caller.breakers().await? {
            let [key, state] = ["key", "state"].map(|field| breaker[field].as_str().unwrap_or("?"));
            println!("   breaker '{key}' is {state}");
        }
        Ok(())
    }

    async fn recovery(&self, gateway: &Gateway) -> Result<()> {
        println!("\n4. Both come back. The backend never confirms in-3, so the watchdog answers.");
        self.set_health(Health::Up);
        let answers = [
            ("out-3", "delivered"),
            ("out-4", "delivered"),
            ("in-2", "accepted"),
            ("in-3", &self.config.fallback_code),
        ];
        self.expect(gateway, &answers).await
    }

    async fn operator(&self, gateway: &Gateway, caller: &Caller) -> Result<()> {
        println!("\n5. The newcomer registers. The operator resets a breaker and replays out-2.");
        self.peers.directory.list("newcomer", &self.peers.endpoint.url);
        let reset = caller.reset(&format!("endpoint {}", self.peers.endpoint.url)).await?;
        let replay = caller.replay("outbound", &self.id("out-2")).await?;
        println!("   reset: {reset}; replay: {replay}");
        self.expect(gateway, &[("out-2", "delivered")]).await?;
        let calls = self.peers.endpoint.mind().calls.clone();
        let keys: HashSet<_> = calls.iter().map(|call| &call.key).collect();
        println!(
            "\nEvery document has its answer. The endpoint saw {} requests under {} idempotency keys.",
            calls.len(),
            keys.len()
        );
        Ok(())
    }

    async fn start(&self) -> Result<(Running, Caller)> {
        let (addresses, token) = (self.peers.addresses(), Token::new(self.token)?);
        let running = Gateway::start(self.database, self.config.clone(), addresses, token).await?;
        let caller = Caller::new(&running.gateway.url, self.token)?;
        Ok((running, caller))
    }

    fn id(&self, name: &str) -> String {
        format!("{name}-{}", self.tag)
    }

    fn set_health(&self, health: Health) {
        self.peers.endpoint.mind().health = health;
        self.peers.verifier.mind().health = health;
    }

    async fn job(&self, gateway: &Gateway, name: &str) -> Result<JobSummary> {
        let job = match name.starts_with("out") {
            true => gateway.outbound.get(&self.id(name)).await?.map(|job| job.summary),
            false => gateway.inbound.get(&self.id(name)).await?.map(|job| job.summary),
        };
        Ok(job.ok_or(format!("{name} is lost"))?)
    }

    async fn expect(&self, gateway: &Gateway, answers: &[(&str, &str)]) -> Result<()> {
        for &(name, answer) in answers {
            let has_come =
                async || Ok(self.peers.answers_for(&self.id(name)).contains(&answer.into()));
            until(&format!("{name} to be {answer}"), has_come).await?;
            self.show(gateway, &[name]).await?;
        }
        Ok(())
    }

    async fn show(&self, gateway: &Gateway, names: &[&str]) -> Result<()> {
        for name in names {
            let JobSummary { status, attempts, message, .. } = self.job(gateway, name).await?;
            let line = format!(
                "{name:6} {status:12} attempts {attempts}  {}",
                message.unwrap_or_default()
            );
            println!("   {}", line.trim_end());
        }
        Ok(())
    }
}
