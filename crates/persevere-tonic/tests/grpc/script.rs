//! A server that answers from a list, and records what it is sent.

use prices::{Quote, Shop};
use tokio::time::{Instant, sleep};
use tonic::{Code, Status};

use crate::support::{Client, Log, Network, header, ms};

/// An answer and the milliseconds before it. The last of a script repeats.
#[derive(Clone)]
pub struct Step(pub u64, pub Result<(), Status>);

pub const OK: Step = Step(0, Ok(()));
pub const HANG: Step = Step(1 << 32, Ok(()));

pub fn fail(code: Code) -> Step {
    Step(0, Err(Status::new(code, "scripted")))
}

pub fn push_back(code: Code, values: &[&str]) -> Step {
    let mut status = Status::new(code, "scripted");
    for value in values {
        status.metadata_mut().append("grpc-retry-pushback-ms", value.parse().unwrap());
    }
    Step(0, Err(status))
}

#[derive(Clone)]
struct Seen {
    at: u128,
    timeout: Option<String>,
    previous: Option<String>,
}

pub struct Scripted {
    pub network: Network,
    pub client: Client,
    seen: Log<Seen>,
}

impl Scripted {
    pub fn new(steps: impl Into<Vec<Step>>) -> Self {
        let (steps, seen, start) = (steps.into(), Log::new(), Instant::now());
        let log = seen.clone();
        let network = Network::serving(Shop::default().on_get(move |request| {
            let index = log.push(Seen {
                at: start.elapsed().as_millis(),
                timeout: header(&request, "grpc-timeout"),
                previous: header(&request, "grpc-previous-rpc-attempts"),
            });
            let Step(delay, answer) = steps[index.min(steps.len() - 1)].clone();
            async move {
                sleep(ms(delay)).await;
                answer.map(|()| Quote { cents: index as u64 })
            }
        }));
        Self { client: network.client(), network, seen }
    }

    /// In milliseconds.
    pub fn arrivals(&self) -> Vec<u128> {
        self.seen.all().iter().map(|seen| seen.at).collect()
    }

    /// A header that is absent is `-`.
    pub fn timeouts(&self) -> Vec<String> {
        self.seen.all().into_iter().map(|seen| seen.timeout.unwrap_or("-".into())).collect()
    }

    pub fn previous_attempts(&self) -> Vec<String> {
        self.seen.all().into_iter().map(|seen| seen.previous.unwrap_or("-".into())).collect()
    }
}
