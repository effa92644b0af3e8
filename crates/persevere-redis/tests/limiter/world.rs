//! The real script on a real server, with tokio's paused clock as the server's.
//!
//! Each call blocks until it is answered, so no virtual time passes unless a test says so.

use std::future::pending;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use persevere::guard::RateLimiterBuilder;
use persevere::{RateLimiter, Refusal};
use persevere_redis::{Reconnecting, SharedRateLimiter, SharedRateLimiterBuilder};
use redis::{Arg, Cmd, RedisFuture, RedisResult, Value};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

/// Stands before the script. It gives it the time in `ARGV[2]`, and expires the state by that time.
const PRELUDE: &str = "
local server, virtual_us = redis, tonumber(ARGV[2])
local redis = {}
function redis.call(command, ...)
    local key, value, option, life = ...
    if command == 'TIME' then
        return {math.floor(virtual_us / 1e6), virtual_us % 1e6}
    elseif command == 'SET' then
        return server.call('SET', key, struct.pack('<d', virtual_us + life * 1000) .. value, 'EX', 3600)
    elseif command == 'MGET' then
        local states = server.call('MGET', ...)
        for index, stored in ipairs(states) do
            states[index] = stored and struct.unpack('<d', stored) >= virtual_us and stored:sub(9)
        end
        return states
    end
    return server.call(command, ...)
end
";

pub const EPOCH_US: u64 = 1_800_000_000_000_000;

pub fn ms(n: u64) -> Duration {
    Duration::from_millis(n)
}

pub fn secs(n: u64) -> Duration {
    Duration::from_secs(n)
}

pub fn per_second(calls: u32) -> RateLimiterBuilder {
    RateLimiter::builder(calls, secs(1))
}

pub fn wait_of(answer: Result<(), Refusal>) -> Duration {
    answer.unwrap_err().retry_after().unwrap()
}

/// Lets the drivers send what they have, in no time.
pub async fn flush() {
    for _ in 0..4 {
        tokio::task::yield_now().await;
    }
}

pub fn url() -> String {
    std::env::var("PERSEVERE_REDIS_URL").expect("this test needs Redis: run it under .ci/redis")
}

pub fn is_cluster() -> bool {
    let mut node = redis::Client::open(url()).unwrap().get_connection().unwrap();
    let info: String = redis::cmd("INFO").arg("cluster").query(&mut node).unwrap();
    info.contains("cluster_enabled:1")
}

pub fn blocking_connection() -> Box<dyn redis::ConnectionLike + Send> {
    if is_cluster() {
        Box::new(redis::cluster::ClusterClient::new([url()]).unwrap().get_connection().unwrap())
    } else {
        Box::new(redis::Client::open(url()).unwrap().get_connection().unwrap())
    }
}

pub fn unique_name() -> String {
    format!("test-{:x}", fastrand::u64(..))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Up,
    Down,
    Silent,
    /// The script runs, and its reply takes this long.
    Slow(Duration),
}

#[derive(Clone)]
pub struct World {
    pub name: String,
    began: Instant,
    state: Arc<Mutex<State>>,
}

pub struct State {
    pub link: Link,
    pub trips: usize,
    /// The server's time when the test began.
    pub epoch_us: u64,
    pub server: Box<dyn redis::ConnectionLike + Send>,
}

impl World {
    pub fn new() -> Self {
        let state =
            State { link: Link::Up, trips: 0, epoch_us: EPOCH_US, server: blocking_connection() };
        Self { name: unique_name(), began: Instant::now(), state: Arc::new(Mutex::new(state)) }
    }

    /// The same server and name, over a link of its own.
    pub fn with_own_link(&self) -> Self {
        Self { state: Self::new().state, ..self.clone() }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn trips(&self) -> usize {
        self.state().trips
    }

    pub fn now(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }

    pub fn builder(&self, settings: RateLimiterBuilder) -> SharedRateLimiterBuilder {
        SharedRateLimiter::builder(self.clone(), &self.name, settings)
    }

    /// Each stands for one process.
    pub fn processes<const N: usize>(
        &self,
        settings: RateLimiterBuilder,
    ) -> [SharedRateLimiter; N] {
        std::array::from_fn(|_| self.builder(settings.clone()).build())
    }

    pub fn state_key(&self) -> String {
        format!("persevere:1:{{{}}}:rate", self.name)
    }

    pub fn lose_state(&self) {
        redis::cmd("DEL").arg(self.state_key()).exec(&mut *self.state().server).unwrap();
    }

    /// A caller, who has joined the queue when this returns. It gives the millisecond of its start.
    pub async fn call(&self, limiter: &SharedRateLimiter, cost: u32) -> JoinHandle<u64> {
        let (world, limiter) = (self.clone(), limiter.clone());
        let caller = tokio::spawn(async move {
            limiter.acquire_many(cost).await.unwrap();
            world.now()
        });
        flush().await;
        caller
    }

    pub async fn calls(&self, limiter: &SharedRateLimiter, count: usize) -> Vec<JoinHandle<u64>> {
        let mut callers = Vec::new();
        for _ in 0..count {
            callers.push(self.call(limiter, 1).await);
        }
        callers
    }
}

pub async fn starts(callers: impl IntoIterator<Item = JoinHandle<u64>>) -> Vec<u64> {
    futures::future::try_join_all(callers).await.unwrap()
}

impl Reconnecting for World {
    async fn send(&self, command: &Cmd) -> RedisResult<Value> {
        self.run(command).await
    }
}

impl World {
    fn run(&self, command: &Cmd) -> RedisFuture<'static, Value> {
        let mut state = self.state();
        state.trips += 1;
        let delay = match state.link {
            Link::Up => None,
            Link::Down => {
                return Box::pin(async { Err(io::Error::from(io::ErrorKind::BrokenPipe).into()) });
            }
            Link::Silent => return Box::pin(pending()),
            Link::Slow(delay) => Some(delay),
        };
        let mut wrapped = redis::cmd("EVAL");
        wrapped.arg([PRELUDE, include_str!("../../src/decide.lua")].concat());
        for argument in command.args_iter().skip(2) {
            let Arg::Simple(bytes) = argument else { panic!("a script has no cursor") };
            wrapped.arg(bytes);
        }
        wrapped.arg(state.epoch_us + self.began.elapsed().as_micros() as u64);
        // The limiter would take a fault in the script for an outage, and hide it.
        let reply = wrapped.query(&mut *state.server).unwrap();
        Box::pin(async move {
            if let Some(delay) = delay {
                sleep(delay).await;
            }
            Ok(reply)
        })
    }
}
