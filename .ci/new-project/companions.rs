//! A stored job sends a request under a policy that has metrics, to a server that fails once.
//! Then a gRPC call is retried, and a shared rate limiter goes on without its server.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
    time::Duration,
};

use persevere::{Policy, RateLimiter, schedule::immediate};
use persevere_durable::{Scheduler, Setback, Status, Store};
use persevere_otel::Metrics;
use persevere_redis::{SharedRateLimiter, redis};
use persevere_reqwest::SendWith;
use tonic::{Request, Response};

fn serve(listener: TcpListener) {
    for status in ["503 Service Unavailable", "204 No Content"] {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().map(Result::unwrap).find(String::is_empty);
        write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
            .unwrap();
    }
}

/// Stands for a method of a generated client. It answers only a retry.
async fn ping(_: &mut (), request: Request<()>) -> Result<Response<()>, tonic::Status> {
    let is_retry = request.metadata().contains_key("grpc-previous-rpc-attempts");
    is_retry.then(|| Response::new(())).ok_or_else(|| tonic::Status::unavailable("starting"))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/", listener.local_addr()?);
    let server = thread::spawn(|| serve(listener));

    let metrics = Metrics::new(&opentelemetry::global::meter("new-project"));
    let policy = Policy::new(Duration::from_secs(60)).schedule(immediate().retries(1));
    let policy = policy.observe("ping", metrics);
    let client = reqwest::Client::builder().no_proxy().build()?;

    let pings = Store::open(":memory:").await?.queue::<String>("pings")?;
    let id = pings.enqueue(&url).await?;
    let scheduler = Scheduler::new(&pings, move |job| {
        let (request, policy) = (client.get(&job.payload), policy.clone());
        async move {
            let response = request.send_with(&policy).await.map_err(Setback::fail)?;
            assert_eq!(response.status(), 204);
            Ok(())
        }
    });
    scheduler.run_due().await?;

    assert_eq!(pings.get(&id).await?.unwrap().summary.status, Status::Done);
    server.join().unwrap();

    persevere_tonic::call_with(&Policy::default(), &(), ping, ()).idempotent(true).await?;

    let silent = TcpListener::bind("127.0.0.1:0")?;
    let client = redis::Client::open(format!("redis://{}", silent.local_addr()?))?;
    let connection = client.get_connection_manager_lazy(Default::default())?;
    let settings = RateLimiter::builder(1, Duration::from_secs(1));
    let limiter = SharedRateLimiter::new(connection, "pings", settings);
    limiter.acquire().await?;
    assert!(!limiter.is_shared());
    Ok(())
}
