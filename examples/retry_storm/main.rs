//! How retries turn a short outage into a long one, and what each guard does about it.
//!
//! A thousand clients call one server, which stalls for ten seconds. The same minute is simulated
//! four times in virtual time, with one more defence each time. Every run gives the same figures.
//!
//! Run it with `cargo run --example retry_storm`.

mod report;
mod scenario;
mod server;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use persevere::breaker::{CircuitBreaker, Trip};
use persevere::prelude::*;
use persevere::schedule::{exponential, fixed};
use persevere::{Error, RetryBudget};
use report::Record;
use scenario::{CLIENTS, Defence, RUN};
use server::{Overloaded, Server};
use tokio::task::JoinSet;
use tokio::time::sleep;

/// A client pauses for up to this long between calls.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const ATTEMPT_LIMIT: Duration = Duration::from_millis(250);
const RETRIES: u32 = 5;

/// The clients share their guards, like the tasks of one gateway.
struct World {
    server: Server,
    budget: RetryBudget,
    breaker: CircuitBreaker,
    record: Mutex<Record>,
}

async fn call(world: &World, defence: Defence, seed: u64) -> Result<(), Error<Overloaded>> {
    let attempt = defer(|| {
        world.record.lock().unwrap().request(world.server.uptime());
        world.server.handle()
    })
    .timeout_each(ATTEMPT_LIMIT);
    let soon = fixed(Duration::from_millis(50)).retries(RETRIES);
    let spread_out =
        exponential(Duration::from_millis(100)).full_jitter().retries(RETRIES).seed(seed);

    match defence {
        Defence::Plain => attempt.retry_when(|_| true, soon).await,
        Defence::Jitter => attempt.retry_when(|_| true, spread_out).await,
        Defence::Budget => attempt.retry_when(|_| true, spread_out).budget(&world.budget).await,
        Defence::Breaker => {
            let guarded = attempt.circuit_breaker(&world.breaker);
            guarded.retry_when(|error| !error.is_rejected(), spread_out).budget(&world.budget).await
        }
    }
}

async fn client(world: Arc<World>, defence: Defence, id: u64) {
    for (number, pause) in (1..).zip(fixed(LONGEST_PAUSE).full_jitter().seed(id).preview()) {
        sleep(pause).await;
        let result = call(&world, defence, number * CLIENTS + id).await;
        world.record.lock().unwrap().call(world.server.uptime(), result.is_ok());
    }
}

async fn simulate(defence: Defence) -> Record {
    let trip = Trip::rate(50, 100, Duration::from_secs(2));
    let world = Arc::new(World {
        server: Server::start(),
        budget: RetryBudget::default(),
        breaker: CircuitBreaker::builder(trip).open_for(Duration::from_secs(1)).probes(5).build(),
        record: Mutex::new(Record::new(defence)),
    });
    let mut clients: JoinSet<()> =
        (0..CLIENTS).map(|id| client(Arc::clone(&world), defence, id)).collect();
    sleep(RUN).await;
    clients.shutdown().await;
    world.record.lock().unwrap().clone()
}

async fn simulate_all() -> [Record; 4] {
    [
        simulate(Defence::Plain).await,
        simulate(Defence::Jitter).await,
        simulate(Defence::Budget).await,
        simulate(Defence::Breaker).await,
    ]
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() {
    report::print(&simulate_all().await);
}

#[tokio::test(start_paused = true)]
async fn each_defence_lightens_the_outage_and_only_plain_retries_never_recover() {
    let records = simulate_all().await;
    let loads = records.each_ref().map(|record| record.load(server::OUTAGE));
    assert!(loads.is_sorted_by(|earlier, later| earlier > later), "{loads:?}");

    let [plain, jitter, budget, breaker] = records.each_ref().map(Record::seconds_to_recover);
    assert_eq!(plain, None);
    assert!(jitter.unwrap() > budget.unwrap() && budget.unwrap() > breaker.unwrap());
}
