//! Real connections and the server's own clock.

use std::io;
use std::sync::{Arc, Mutex};

use persevere::guard::RateLimiterBuilder;
use persevere::{Policy, RateLimiter};
use persevere_redis::{SharedRateLimiter, SharedRateLimiterBuilder};
use persevere_reqwest::SendWith;
use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use tokio::time::{sleep, timeout};

use crate::server::Server;
use crate::world::*;

/// With no time limits of its own, which a loaded machine could pass.
async fn connect(url: &str) -> ConnectionManager {
    let config =
        ConnectionManagerConfig::new().set_response_timeout(None).set_connection_timeout(None);
    ConnectionManager::new_with_config(redis::Client::open(url).unwrap(), config).await.unwrap()
}

async fn process(name: &str, settings: RateLimiterBuilder) -> SharedRateLimiterBuilder {
    #[cfg(feature = "cluster")]
    if is_cluster() {
        let client = redis::cluster::ClusterClient::builder([url()]).connection_timeout(secs(60));
        let connection = client.build().unwrap().get_async_connection().await.unwrap();
        return SharedRateLimiter::builder(connection, name, settings).timeout(secs(60));
    }
    SharedRateLimiter::builder(connect(&url()).await, name, settings).timeout(secs(60))
}

fn daily(calls: u32) -> RateLimiterBuilder {
    RateLimiter::builder(calls, secs(24 * 3600)).burst(calls)
}

async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            sleep(ms(10)).await;
        }
    };
    timeout(secs(120), wait).await.unwrap();
}

async fn admitted(limiter: &SharedRateLimiter, tries: usize) -> usize {
    let answers = futures::future::join_all((0..tries).map(|_| limiter.try_acquire())).await;
    answers.iter().filter(|it| it.is_ok()).count()
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    /// Of this thread, and so of a test's own tasks.
    fn capture() -> (Self, tracing::subscriber::DefaultGuard) {
        // With one subscriber in the process, tracing asks only that of the thread that logs first.
        static SECOND: std::sync::OnceLock<tracing::Dispatch> = std::sync::OnceLock::new();
        SECOND.get_or_init(|| tracing::Dispatch::new(tracing_subscriber::registry()));
        let log = Self::default();
        let writer = log.clone();
        let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone()).finish();
        (log, tracing::subscriber::set_default(subscriber))
    }

    fn text(&self) -> String {
        String::from_utf8(self.0.lock().unwrap().clone()).unwrap()
    }
}

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_crowd_on_many_connections_gets_exactly_the_quota() {
    let (name, mut callers) = (unique_name(), Vec::new());
    for _ in 0..4 {
        let limiter = process(&name, daily(500)).await.build();
        for limiter in vec![limiter; 20] {
            callers.push(tokio::spawn(async move { admitted(&limiter, 20).await }));
        }
    }
    assert_eq!(futures::future::try_join_all(callers).await.unwrap().iter().sum::<usize>(), 500);
}

#[tokio::test]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn names_and_keys_stay_data() {
    let (unique, huge) = (unique_name(), "k".repeat(1 << 20));
    let names = ["", "}", "{}", "%7D", "}:rate", " é\r\n*"].map(|start| format!("{start}{unique}"));
    let keys = ["", "a", "a:b", "{a}", "}{", "\0\r\n", "processes", &huge, &huge[1..]];
    for expected in [1, 0] {
        for name in &names {
            let limiter = process(name, daily(1)).await.by_key().refuse_when_down().build();
            for key in keys {
                assert_eq!(admitted(&limiter.get(key), 2).await, expected, "{name:?}, {:.9?}", key);
            }
            assert!(limiter.is_shared());
        }
    }
}

#[tokio::test]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn stored_keys_have_a_version_and_expire() {
    let unique = unique_name();
    let limiter = process(&format!("{unique} {{"), daily(5)).await.by_key().build();
    limiter.get("abc").acquire().await.unwrap();

    let mut server = blocking_connection();
    let digest = "a9993e364706816aba3e25717850c26c9cd0d89d";
    for (part, most) in [(&*format!("rate:{digest}"), 86_400_001), ("processes", 60_000)] {
        let key = format!("persevere:1:{{{unique}%20%7B}}:{part}");
        let life: i64 = redis::cmd("PTTL").arg(&key).query(&mut *server).unwrap();
        assert!((most - 60_000 + 1..=most).contains(&life), "{key}: {life}");
    }
}

#[tokio::test]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn retry_after_on_one_request_holds_back_another_process() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}/", listener.local_addr().unwrap());
    let ban = async || (axum::http::StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3600")]);
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(ban)).into_future());

    let (name, settings) = (unique_name(), daily(1_000_000));
    let policy = Policy::new(secs(100)).guard(process(&name, settings.clone()).await.build());
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    _ = client.get(address).send_with(&policy).await;

    let other = process(&name, settings).await.build();
    until(async || other.try_acquire().await.is_err()).await;
    assert!(wait_of(other.try_acquire().await) > secs(3000));
}

#[tokio::test]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_flushed_script_changes_nothing() {
    let server = Server::start();
    let mut connection = connect(&server.url()).await;
    let limiter =
        SharedRateLimiter::builder(connection.clone(), "x", daily(10)).timeout(secs(60)).build();
    assert_eq!(admitted(&limiter, 6).await, 6);
    redis::cmd("SCRIPT").arg("FLUSH").exec_async(&mut connection).await.unwrap();
    assert_eq!((admitted(&limiter, 6).await, limiter.is_shared()), (4, true));
}

#[tokio::test]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_restart_is_logged_once_without_the_password_and_gives_one_burst() {
    let (log, _capturing) = Log::capture();
    let mut server = Server::start();
    let builder = SharedRateLimiter::builder(connect(&server.url()).await, "x", daily(10));
    let mut shown = format!("{builder:?}");
    let limiter = builder.timeout(secs(60)).build();
    assert_eq!(admitted(&limiter, 3).await, 3);

    server.kill();
    assert_eq!((admitted(&limiter, 50).await, limiter.is_shared()), (1, false));
    server.restart();
    until(async || limiter.is_shared()).await;
    assert_eq!(admitted(&limiter, 50).await, 10);

    let text = log.text();
    assert_eq!(
        (text.matches("WARN").count(), text.matches("has its server again").count()),
        (1, 1),
        "{text}"
    );
    shown += &format!("{limiter:?}{text}");
    assert!(!shown.contains(&server.password), "{shown}");
}

#[tokio::test]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_process_can_start_while_the_server_is_down() {
    let mut server = Server::start();
    server.kill();
    let client = redis::Client::open(server.url()).unwrap();
    let connection = client.get_connection_manager_lazy(Default::default()).unwrap();
    let limiter = SharedRateLimiter::new(connection, "x", daily(10));
    assert_eq!((admitted(&limiter, 5).await, limiter.is_shared()), (1, false));
    server.restart();
    until(async || limiter.is_shared()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn callers_who_are_alone_by_turns_lose_no_wake() {
    let limiter = process(&unique_name(), daily(1_000_000)).await.by_key().build();
    let callers = ["a", "a", "b"].map(|key| {
        let limiter = limiter.get(key);
        tokio::spawn(async move {
            for n in 0..500 {
                limiter.acquire().await.unwrap();
                if n % 8 == 0 {
                    sleep(ms(1)).await;
                }
            }
        })
    });
    timeout(secs(120), futures::future::try_join_all(callers)).await.unwrap().unwrap();
    assert!(limiter.is_shared());
}

#[tokio::test]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn work_goes_on_beside_a_stopped_server_with_default_settings() {
    let server = Server::start();
    let limiter = SharedRateLimiter::new(connect(&server.url()).await, "x", per_second(10_000));
    server.signal("STOP");
    // A time limit for each would add up to over four minutes.
    let work = async {
        for _ in 0..1000 {
            limiter.acquire().await.unwrap();
        }
    };
    timeout(secs(120), work).await.unwrap();
    assert!(!limiter.is_shared());
    server.signal("CONT");
    until(async || limiter.is_shared()).await;
}

#[tokio::test]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_server_that_answers_with_errors_is_an_outage_that_names_only_their_code() {
    let server = Server::start();
    let mut connection = connect(&server.url()).await;
    let builder = SharedRateLimiter::builder(connection.clone(), "x", daily(10));
    let limiter = builder.timeout(secs(60)).refuse_when_down().build();
    let mut allow = async |rule| {
        redis::cmd("ACL")
            .arg(&["SETUSER", "default", rule])
            .exec_async(&mut connection)
            .await
            .unwrap();
    };

    allow("-evalsha").await;
    assert_eq!(
        limiter.acquire().await.unwrap_err().reason(),
        "its server cannot be used: the error NOPERM"
    );
    allow("+evalsha").await;
    until(async || limiter.acquire().await.is_ok()).await;
}

#[tokio::test]
async fn bad_options_panic_with_their_name() {
    let client = redis::Client::open("redis://127.0.0.1:0").unwrap();
    // It connects only when it is used, which it never is.
    let connection = ConnectionManager::new_lazy_with_config(client, Default::default()).unwrap();
    let builder = |name: &str| SharedRateLimiter::builder(connection.clone(), name, daily(1));
    let cases: [(&dyn Fn() -> SharedRateLimiterBuilder, _); 4] = [
        (&|| builder(""), "`name`"),
        (&|| builder(&"n".repeat(257)), "`name`"),
        (&|| builder("x").processes(0), "`processes`"),
        (&|| builder("x").timeout(ms(0)), "`timeout`"),
    ];
    for (make, option) in cases {
        let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(make)).unwrap_err();
        assert!(panic.downcast_ref::<&str>().unwrap().starts_with(option));
    }
}
