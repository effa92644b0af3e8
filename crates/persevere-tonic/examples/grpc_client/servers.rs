//! The servers that the example calls.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::channel::oneshot;
use persevere::{Policy, deadline, prelude::*, schedule::fixed};
use persevere_tonic::{DeadlineLayer, call_with};
use prices::{PricesClient, PricesServer, Quote, Shop};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tonic::Status;
use tonic::transport::{Channel, Server, server::TcpIncoming};

type Client = PricesClient<Channel>;

/// Drops its listener and its connections at the first call, and is back 300 ms later.
pub fn crashing() -> Client {
    let address =
        std::net::TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr()).unwrap();
    let serve = move |shop| async move {
        let incoming = TcpIncoming::bind(address).unwrap();
        Server::builder().serve_with_incoming(PricesServer::new(shop), incoming).await.unwrap();
    };
    std::thread::spawn(move || {
        // The connections are tasks, which end with their runtime.
        let runtime =
            || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let called = Arc::new(Notify::new());
        let crash = called.clone();
        let doomed = Shop::default().on_get(move |_| {
            crash.notify_one();
            std::future::pending()
        });
        runtime().block_on(async {
            tokio::spawn(serve(doomed));
            called.notified().await;
        });
        println!("  server: crashed");
        std::thread::sleep(Duration::from_millis(300));
        println!("  server: back");
        runtime().block_on(serve(Shop::default()));
    });
    prices::client_for(address.port())
}

/// Answers only a retry.
pub fn pushing_back() -> Client {
    let shop = Shop::default().on_get(|request| async move {
        if let Some(previous) = request.metadata().get("grpc-previous-rpc-attempts") {
            println!("  server: grpc-previous-rpc-attempts is {previous:?}");
            return Ok(Quote { cents: 120 });
        }
        println!("  server: come back in 400 ms");
        let mut status = Status::unavailable("busy");
        status.metadata_mut().insert("grpc-retry-pushback-ms", 400.into());
        Err(status)
    });
    shop.serve()
}

fn serve_under_deadlines(shop: Shop) -> Client {
    let (incoming, client) = prices::listen();
    let deadlines = DeadlineLayer::new()
        .default_timeout(Duration::from_secs(10))
        .max_timeout(Duration::from_secs(60));
    let server = Server::builder().layer(deadlines);
    tokio::spawn(server.serve_with_incoming(PricesServer::new(shop), incoming));
    client
}

fn print_time_left(name: &str) {
    let left = deadline::current().expect("the layer sets it") - Instant::now();
    println!("  {name}: {} ms left", left.as_millis());
}

/// Works for 100 ms and then asks `next`, under a policy that alone would allow a minute.
pub fn forwarding(name: &'static str, next: Client) -> Client {
    let policy = Policy::default();
    serve_under_deadlines(Shop::default().on_get(move |request| {
        let (policy, next) = (policy.clone(), next.clone());
        async move {
            print_time_left(name);
            sleep(Duration::from_millis(100)).await;
            let call = call_with(&policy, &next, PricesClient::get, request.into_inner());
            Ok(call.await?.into_inner())
        }
    }))
}

/// Works in a task of its own, which only the deadline can stop. The future gives the steps it took.
pub fn working_for_ever() -> (Client, impl Future<Output = u32>) {
    let (stopped, steps) = oneshot::channel();
    let stopped = Mutex::new(Some(stopped));
    let client = serve_under_deadlines(Shop::default().on_get(move |_| {
        let stopped = stopped.lock().unwrap().take().expect("nothing retries this call");
        async move {
            print_time_left("third");
            let work = defer(|| async { Err::<(), _>("not done yet") })
                .retry_when(|_| true, fixed(Duration::from_millis(100)));
            tokio::spawn(deadline::carry(async {
                stopped.send(work.await.unwrap_err().attempts())
            }));
            std::future::pending().await
        }
    }));
    (client, async { steps.timeout_total(Duration::from_secs(60)).await.expect("the work stops") })
}
