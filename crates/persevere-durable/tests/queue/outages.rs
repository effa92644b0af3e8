//! A database that goes away at the worst moment.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use persevere_durable::{AttemptOutcome, Confirmation, Queue, Scheduler, Status, Store};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::world::*;

on_store! { postgres:
    losing_any_one_reply_loses_and_repeats_nothing,
    a_connection_that_falls_silent_is_replaced,
    an_outage_longer_than_the_lease_loses_nothing,
    a_shutdown_does_not_wait_for_the_database_to_return,
}

on_store! { sqlite: a_file_that_someone_else_has_locked_is_waited_for }

/// Stands between a store and the test's server.
struct Proxy {
    /// Counts replies down. The one that finds it at zero is swallowed, and its connection cut.
    replies_left: AtomicI64,
    /// Makes the next connection that inserts a row fall silent before its reply.
    stalls: AtomicBool,
    down: watch::Sender<bool>,
    turned_away: AtomicI64,
}

impl Proxy {
    async fn start(w: &World) -> (Arc<Self>, String) {
        let mut url: reqwest::Url = w.database.url.parse().unwrap();
        let server = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap_or(5432));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let (replies_left, turned_away) = (AtomicI64::new(-1), AtomicI64::new(0));
        let (stalls, down) = (AtomicBool::new(false), watch::Sender::new(false));
        let proxy = Arc::new(Self { replies_left, stalls, down, turned_away });
        let shared = proxy.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(shared.clone().relay(client, server.clone()));
            }
        });
        (proxy, url.into())
    }

    async fn relay(self: Arc<Self>, mut client: TcpStream, server: String) -> std::io::Result<()> {
        let mut server = TcpStream::connect(server).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (mut from_client, mut to_client) = client.split();
        let (mut from_server, mut to_server) = server.split();
        let replies = async {
            let mut reply = vec![0; 1 << 16];
            loop {
                let length = from_server.read(&mut reply).await?;
                if length == 0 || self.replies_left.fetch_sub(1, SeqCst) == 0 {
                    return Ok(());
                }
                let inserted = reply[..length].windows(6).any(|word| word == b"INSERT");
                if inserted && self.stalls.swap(false, SeqCst) {
                    std::future::pending::<()>().await;
                }
                to_client.write_all(&reply[..length]).await?;
            }
        };
        let mut down = self.down.subscribe();
        tokio::select! {
            biased;
            _ = down.wait_for(|down| *down) => {
                self.turned_away.fetch_add(1, SeqCst);
                Ok(())
            }
            ended = replies => ended,
            ended = tokio::io::copy(&mut from_client, &mut to_server) => ended.map(drop),
        }
    }

    /// Cuts every connection, and waits until the store has come knocking many times.
    async fn go_down(&self, then: impl FnOnce()) {
        self.down.send_replace(true);
        then();
        eventually(async || self.turned_away.load(SeqCst) > 16).await;
    }
}

async fn queue_at(w: &World, url: &str) -> Queue<u32> {
    Store::open(url).await.unwrap().with_clock(&w.clock).queue("jobs").unwrap()
}

/// The server has acted by the time it replies, so this leaves each commit's outcome unknown once.
async fn losing_any_one_reply_loses_and_repeats_nothing(w: &World) {
    let (proxy, url) = Proxy::start(w).await;
    let queue = queue_at(w, &url).await;
    let ran = Log::default();
    let log = ran.clone();
    let scheduler = w.listen(Scheduler::new(&queue, move |mut job| {
        log.push(job.id().to_owned());
        async move { Ok(job.save_progress(&1).await?) }
    }));
    let scheduler = scheduler.retries(0);

    let mut ids = Vec::new();
    // Until the story has needed fewer replies than it was allowed.
    while proxy.replies_left.swap(ids.len() as i64, SeqCst) < 0 {
        let id = queue.job(&1).needs_confirmation().enqueue().await.unwrap().id;
        scheduler.run_due().await.unwrap();
        let confirmation = queue.confirm(&id, "").await.unwrap();
        assert!(matches!(confirmation, Confirmation::Accepted | Confirmation::Repeated));
        scheduler.run_due().await.unwrap();

        assert_eq!(w.outcomes(&id).await, [AttemptOutcome::Done], "at reply {}", ids.len());
        ids.push(id);
    }
    assert!(ids.len() > 20, "only {} replies were lost", ids.len());
    assert_eq!(ran.all(), ids);
    assert_eq!(Vec::from_iter(w.heard.all().into_iter().map(|told| told.id)), ids);
    assert_eq!(w.count(Status::Confirmed).await as usize, ids.len());
}

async fn a_connection_that_falls_silent_is_replaced(w: &World) {
    let (proxy, url) = Proxy::start(w).await;
    let queue = queue_at(w, &url).await;
    proxy.stalls.store(true, SeqCst);
    let id = queue.enqueue(&1).await.unwrap();

    assert!(!proxy.stalls.load(SeqCst), "a reply was swallowed");
    assert_eq!(w.count(Status::Waiting).await, 1);
    assert_eq!(w.standing(&id).await, (Status::Waiting, 0));
}

async fn an_outage_longer_than_the_lease_loses_nothing(w: &World) {
    w.add("answered").await;
    w.add("still running").await;
    let (proxy, url) = Proxy::start(w).await;
    let (scheduler, calls) = puppet(&queue_at(w, &url).await);
    let worker = Worker::start(w.listen(scheduler));
    let (first, second) = (calls.next().await, calls.next().await);
    proxy.go_down(|| first.answer(Ok(()))).await;
    w.clock.advance(secs(HOUR));
    w.add("new").await;
    proxy.down.send_replace(false);

    calls.next().await.answer(Ok(()));
    second.answer(Ok(()));
    eventually(async || w.heard.all().len() == 3).await;
    worker.stop().await;
    for id in ["answered", "still running", "new"] {
        assert_eq!(w.outcomes(id).await, [AttemptOutcome::Done], "{id}");
    }
}

async fn a_shutdown_does_not_wait_for_the_database_to_return(w: &World) {
    let (proxy, url) = Proxy::start(w).await;
    let (scheduler, _) = puppet(&queue_at(w, &url).await);
    let scheduler = w.listen(scheduler).interval(Duration::from_millis(5));
    let worker = Worker::start(scheduler.shutdown_grace(Duration::MAX));
    proxy.go_down(|| ()).await;

    worker.stop().await;
    assert!(*proxy.down.borrow());
}

#[cfg(feature = "sqlite")]
async fn a_file_that_someone_else_has_locked_is_waited_for(w: &World) {
    use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};

    // A refused connection is closed, so new connections count the tries.
    let connects = Log::default();
    let log = connects.clone();
    let pool = SqlitePoolOptions::new().after_connect(move |_, _| {
        log.push(());
        Box::pin(async { Ok(()) })
    });
    let options: SqliteConnectOptions = w.database.url.parse().unwrap();
    let pool = pool.connect_lazy_with(options.busy_timeout(Duration::ZERO));
    let store = Store::from_sqlite_pool(pool).await.unwrap();
    let queue = store.with_clock(&w.clock).queue::<u32>("jobs").unwrap();

    let lock = w.database.raw.begin_with("BEGIN IMMEDIATE").await.unwrap();
    let unlock = async {
        eventually(async || connects.all().len() > 4).await;
        lock.rollback().await.unwrap();
    };
    let id = tokio::join!(queue.enqueue(&1), unlock).0.unwrap();
    assert_eq!(w.standing(&id).await, (Status::Waiting, 0));
}
