//! The life of one request. It is a task of its own, so that it can outlive its caller.

use std::{future, panic, pin::Pin, pin::pin, sync::Arc, thread, time::Duration};

use tokio::task::JoinHandle;

use super::{
    error::ServerError,
    latency::Latency,
    station::{Admitted, Rules, Station},
    world::{self, Sender, World},
};
use crate::deadline;

/// The user's part of a server's work. It gives whether it succeeded.
pub(super) type Work = dyn Fn() -> Pin<Box<dyn Future<Output = bool> + Send>> + Send + Sync;

/// All the settings of a server.
#[derive(Clone)]
pub(super) struct Spec {
    pub(super) rules: Arc<Rules>,
    pub(super) latency: Latency,
    pub(super) contention: Duration,
    pub(super) cancels_abandoned: bool,
    pub(super) work: Option<Arc<Work>>,
}

pub(super) async fn send(server: u64, spec: Arc<Spec>) -> Result<(), ServerError> {
    let request = world::with(|world| Request::arrive(world, server, &spec.rules))?;
    let cancels = spec.cancels_abandoned;
    let task = match spec.work {
        Some(_) => tokio::spawn(deadline::carry(request.serve(spec))),
        None => tokio::spawn(request.serve(spec)),
    };
    let mut answer = Answer { task, cancels };
    (&mut answer.task).await.unwrap_or_else(|error| panic::resume_unwind(error.into_panic()))
}

/// The caller's end of a request.
struct Answer {
    task: JoinHandle<Result<(), ServerError>>,
    cancels: bool,
}

impl Drop for Answer {
    fn drop(&mut self) {
        if self.cancels {
            self.task.abort();
        }
    }
}

/// It holds a place in the queue, or a worker, until it is dropped.
struct Request {
    server: u64,
    layer: usize,
    arrived: Duration,
    admitted: Admitted,
    /// The timer knows only milliseconds. The next request starts from this exact time, so that
    /// rounding costs the server no capacity.
    done: Option<Duration>,
}

impl Request {
    fn arrive(world: &mut World, server: u64, rules: &Arc<Rules>) -> Result<Self, ServerError> {
        let arrived = world.now();
        let layer = world.note_request(arrived);
        let station = world.stations.entry(server).or_insert_with(|| {
            for (period, _) in &rules.lost_workers {
                tokio::spawn(bring_workers_back(server, period.end));
            }
            Station::new(rules.clone(), world.for_stations.fork())
        });
        Ok(Self { server, layer, arrived, admitted: station.admit(arrived)?, done: None })
    }

    async fn serve(mut self, spec: Arc<Spec>) -> Result<(), ServerError> {
        let (server, ticket) = (self.server, self.admitted.ticket);
        let turn = future::poll_fn(|cx| {
            world::with(|world| station(world, server).pool.poll_turn(ticket, cx.waker()))
        });
        let turn = turn.await;
        let latency = spec.latency.draw(&mut self.admitted.random);
        let latency = latency.saturating_add(spec.contention.saturating_mul(turn.running));
        let done = spec.rules.pace.end_of(turn.from.max(self.arrived), latency);
        world::until(done).await;

        let (woken, mut succeeded) = (world::elapsed(), !self.admitted.fails);
        if let Some(work) = spec.work.as_ref().filter(|_| succeeded) {
            let work = pin!(async { work().await });
            succeeded = world::sending_as(Sender::Work(self.layer + 1), work).await;
        }
        self.done = Some(done + (world::elapsed() - woken));
        if succeeded { Ok(()) } else { Err(ServerError::Failed) }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        world::if_any(|world| {
            if thread::panicking() {
                // Its caller may have gone, and tokio would keep the panic to itself.
                world.failure.get_or_insert("the work of a simulated server panicked");
            }
            let (now, station) = (world.now(), station(world, self.server));
            station.pool.leave(self.admitted.ticket);
            station.grant(now, self.done.unwrap_or(now));
        });
    }
}

async fn bring_workers_back(server: u64, at: Duration) {
    world::until(at).await;
    world::with(|world| {
        let now = world.now();
        station(world, server).grant(now, now);
    });
}

fn station(world: &mut World, server: u64) -> &mut Station {
    world.stations.get_mut(&server).expect("its first request made it")
}
