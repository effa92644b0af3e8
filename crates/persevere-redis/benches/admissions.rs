//! Admissions beside a bare `INCR` on the same connection: `.ci/redis cargo bench -p persevere-redis`.

use std::time::{Duration, Instant};

use persevere::RateLimiter;
use persevere_redis::SharedRateLimiter;
use redis::AsyncCommands;
use tokio::runtime::Builder;

const ROUNDS: usize = 15;
const ROUND: Duration = Duration::from_millis(100);

/// Calls a second, of `callers` tasks that each make one call after the other.
async fn rate<F: Future + Send>(
    callers: usize,
    call: impl Fn(usize) -> F + Clone + Send + 'static,
) -> f64 {
    let began = Instant::now();
    let tasks = (0..callers).map(|caller| {
        let call = call.clone();
        tokio::spawn(async move {
            let mut calls = 0;
            while began.elapsed() < ROUND {
                call(caller).await;
                calls += 1;
            }
            calls
        })
    });
    let calls: u32 = futures::future::try_join_all(tasks).await.unwrap().iter().sum();
    f64::from(calls) / began.elapsed().as_secs_f64()
}

fn main() {
    let Ok(url) = std::env::var("PERSEVERE_REDIS_URL") else {
        return println!("This needs Redis: run it under .ci/redis");
    };
    for (threads, mut runtime) in
        [(1, Builder::new_current_thread()), (2, Builder::new_multi_thread())]
    {
        println!("\nThreads: {threads}");
        runtime.worker_threads(threads).enable_all().build().unwrap().block_on(compare(&url));
    }
}

async fn compare(url: &str) {
    let connection = redis::Client::open(url).unwrap().get_connection_manager().await.unwrap();
    let settings = RateLimiter::builder(10_000_000, Duration::from_secs(1)).burst(10_000_000);
    let limiter = SharedRateLimiter::builder(connection.clone(), "bench", settings);
    // A call that the server did not decide must not be counted.
    let limiter = limiter.by_key().refuse_when_down().timeout(Duration::from_secs(10)).build();

    println!(
        "| Callers | Keys | `INCR` a second | Admissions a second | Ratio |\n|---|---|---|---|---|"
    );
    for (callers, keys) in [(1, 1), (100, 1), (100, 100)] {
        let (connection, limiter) = (connection.clone(), limiter.clone());
        let increment = move |caller| {
            let mut connection = connection.clone();
            async move {
                connection.incr::<_, _, u64>(format!("bench:{}", caller % keys), 1).await.unwrap()
            }
        };
        let admit = move |caller: usize| {
            let limiter = limiter.get(&(caller % keys).to_string());
            async move { limiter.acquire().await.unwrap() }
        };
        let (mut bare, mut ours) = (0.0_f64, 0.0_f64);
        for _ in 0..ROUNDS {
            bare = bare.max(rate(callers, increment.clone()).await);
            ours = ours.max(rate(callers, admit.clone()).await);
        }
        println!("| {callers} | {keys} | {bare:.0} | {ours:.0} | {:.2} |", ours / bare);
    }
}
