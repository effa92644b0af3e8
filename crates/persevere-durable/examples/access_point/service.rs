//! Puts the queues, their schedulers and the routes together.

use std::sync::Arc;
use std::time::Duration;

use axum::middleware::map_request;
use futures_util::FutureExt;
use persevere_durable::{Scheduler, Store};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::config::{Addresses, Config};
use crate::error::Result;
use crate::gateway::Gateway;
use crate::messages::{Incoming, Outgoing};
use crate::operations::Token;
use crate::{answers, documents, inbound, operations, outbound};

pub struct Running {
    pub gateway: Arc<Gateway>,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<()>>,
}

impl Gateway {
    pub fn sender(self: &Arc<Self>) -> Scheduler<Outgoing> {
        let (gateway, for_hook) = (self.clone(), self.clone());
        Scheduler::new(&self.outbound, move |job| outbound::send(gateway.clone(), job))
            .on_final(move |finished| answers::outbound(for_hook.clone(), finished))
            .interval(Duration::from_millis(self.config.interval_ms))
            .schedule(self.config.sending.clone())
    }

    pub fn forwarder(self: &Arc<Self>) -> Scheduler<Incoming> {
        let (gateway, for_hook, config) = (self.clone(), self.clone(), &self.config);
        Scheduler::new(&self.inbound, move |job| inbound::receive(gateway.clone(), job))
            .on_final(move |finished| answers::inbound(for_hook.clone(), finished))
            .interval(Duration::from_millis(config.interval_ms))
            .schedule(config.forwarding.clone())
            .defer_every(Duration::from_millis(config.defer_every_ms))
            .defer_within(Duration::from_millis(config.defer_within_ms))
            .confirm_within(Duration::from_millis(config.confirm_within_ms))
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
        let (sender, forwarder) = (gateway.sender(), gateway.forwarder());
        let routes = gateway.routes(token).layer(map_request(documents::stamp_reception));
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
