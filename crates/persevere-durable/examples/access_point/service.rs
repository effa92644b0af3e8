//! Puts the queues, their schedulers and the routes together.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use persevere::prelude::*;
use persevere_durable::{Finished, Scheduler, Status, Store};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::config::{Addresses, Config};
use crate::error::Result;
use crate::gateway::Gateway;
use crate::messages::{Incoming, Outgoing};
use crate::operations::Token;
use crate::{documents, inbound, operations, outbound, transport};

pub struct Running {
    pub gateway: Arc<Gateway>,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<()>>,
}

impl Gateway {
    pub fn sender(self: &Arc<Self>) -> Scheduler<Outgoing> {
        let gateway = self.clone();
        let scheduler =
            Scheduler::new(&self.outbound, move |job| outbound::send(gateway.clone(), job));
        self.answering(scheduler).schedule(self.config.sending.clone())
    }

    pub fn forwarder(self: &Arc<Self>) -> Scheduler<Incoming> {
        let (gateway, config) = (self.clone(), &self.config);
        let scheduler =
            Scheduler::new(&self.inbound, move |job| inbound::receive(gateway.clone(), job));
        self.answering(scheduler)
            .schedule(config.forwarding.clone())
            .defer_every(Duration::from_millis(config.defer_every_ms))
            .defer_within(Duration::from_millis(config.defer_within_ms))
            .confirm_within(Duration::from_millis(config.confirm_within_ms))
    }

    fn answering<T>(self: &Arc<Self>, scheduler: Scheduler<T>) -> Scheduler<T>
    where
        T: serde::de::DeserializeOwned + Send + 'static,
    {
        let gateway = self.clone();
        let scheduler = scheduler.interval(Duration::from_millis(self.config.interval_ms));
        scheduler.on_final(move |finished| gateway.clone().answer(finished))
    }

    /// Whoever handed a document in always gets a final answer.
    async fn answer<T>(self: Arc<Self>, finished: Finished<T>) -> Result<()> {
        let answer = match finished.status {
            Status::Done => "delivered",
            Status::Confirmed => "accepted",
            // The watchdog's fallback: the backend has the document, but has said nothing.
            Status::Unconfirmed => "acknowledged",
            _ => "refused",
        };
        let answer = json!({ "id": finished.id, "answer": answer, "detail": finished.message });
        let request = self.client.post(self.addresses.answers.clone()).json(&answer);
        let limit = Duration::from_millis(self.config.call_timeout_ms);
        transport::exchange::<IgnoredAny>(request).timeout_total(limit).await?;
        Ok(())
    }

    pub fn routes(self: &Arc<Self>, token: Token) -> axum::Router {
        documents::routes().merge(operations::routes(token)).with_state(self.clone())
    }

    pub async fn start(
        database: &str,
        config: Config,
        addresses: Addresses,
        token: Token,
    ) -> Result<Running> {
        let store = Store::open(database).await?;
        let (gateway, listener) = Self::new(&store, config, addresses).await?;
        let (sender, forwarder, routes) =
            (gateway.sender(), gateway.forwarder(), gateway.routes(token));
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            let stopped = stopped.shared();
            let work = async {
                tokio::try_join!(sender.run_until(stopped.clone()), forwarder.run_until(stopped))
            };
            // The routes outlast the schedulers, whose last calls may still be confirmed.
            tokio::select! {
                worked = work => drop(worked?),
                served = axum::serve(listener, routes) => served?,
            }
            store.close().await;
            Ok(())
        });
        Ok(Running { gateway, stop, task })
    }
}

impl Running {
    /// Completes only if the gateway fails.
    pub async fn failure(&mut self) -> Result<()> {
        (&mut self.task).await?
    }

    pub async fn stop(self) -> Result<()> {
        drop(self.stop);
        self.task.await?
    }
}
