use std::sync::{Arc, Mutex};
pub use std::time::Duration;

pub use futures::future::join_all;
pub use persevere::breaker::{CircuitBreaker, Class, State, Trip};
pub use persevere::{
    Attempt, Bulkhead, Endpoint, Endpoints, Error, ErrorKind, Policy, RateLimiter, StopReason,
    Verdict, prelude::*, schedule::*,
};
pub use tokio::time::{Instant, sleep};

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// After how many milliseconds a server answers, and with which status.
pub type Answer = (u64, u16);

pub const UP: Answer = (10, 200);
pub const DOWN: Answer = (0, 503);
pub const HUNG: Answer = (u64::MAX, 200);
/// `retriable` reads it as a demand to wait 20 s.
pub const BANNING: Answer = (0, 429);

pub fn retriable(error: &Error<u16>) -> Verdict {
    match error.failure() {
        Some(429) => Verdict::RetryAfter(secs(20)),
        Some(status) => (*status >= 500).into(),
        None => error.is_timeout().into(),
    }
}

/// Servers called `a`, `b` and so on, which log their requests.
#[derive(Clone)]
pub struct Servers {
    pub endpoints: Endpoints<char>,
    answers: Arc<Mutex<Vec<Answer>>>,
    log: Arc<Mutex<Vec<String>>>,
    began: Instant,
}

impl Servers {
    pub fn new(answers: &[Answer]) -> Self {
        Self::with(answers, |endpoint| endpoint)
    }

    pub fn with(answers: &[Answer], guard: impl FnMut(Endpoint<char>) -> Endpoint<char>) -> Self {
        let plain = ('a'..).take(answers.len()).map(|name| Endpoint::new(name, name));
        Self {
            endpoints: Endpoints::new(plain.map(guard)),
            answers: Arc::new(Mutex::new(answers.into())),
            log: Arc::default(),
            began: Instant::now(),
        }
    }

    pub fn set(&self, index: usize, answer: Answer) {
        self.answers.lock().unwrap()[index] = answer;
    }

    pub async fn send(&self, attempt: Attempt) -> Result<char, u16> {
        let name = self.endpoints[attempt];
        self.log.lock().unwrap().push(format!("{name}{}", self.now()));
        let (latency, status) = self.answers.lock().unwrap()[attempt.endpoint().unwrap()];
        match latency {
            0 => {}
            u64::MAX => std::future::pending().await,
            latency => sleep(ms(latency)).await,
        }
        if status == 200 { Ok(name) } else { Err(status) }
    }

    pub fn policy(&self, total: Duration) -> Policy {
        Policy::new(total).failover(&self.endpoints)
    }

    pub async fn under(&self, policy: &Policy) -> Result<char, Error<u16>> {
        policy.apply(defer_with(|attempt| self.send(attempt)), retriable).await
    }

    /// A chain with waits of a second and a total of a minute.
    pub async fn call(&self) -> Result<char, Error<u16>> {
        defer_with(|attempt| self.send(attempt))
            .failover(&self.endpoints)
            .retry_when(retriable, fixed(secs(1)))
            .timeout_total(secs(60))
            .await
    }

    /// The requests since the last look, each with its server and millisecond: `a0 b10`.
    pub fn log(&self) -> String {
        std::mem::take(&mut *self.log.lock().unwrap()).join(" ")
    }

    pub fn now(&self) -> u128 {
        self.began.elapsed().as_millis()
    }

    pub fn breaker(&self, index: usize) -> &CircuitBreaker {
        self.endpoints.iter().nth(index).unwrap().breaker()
    }

    pub fn failures(&self, index: usize) -> u32 {
        self.breaker(index).snapshot().failures()
    }

    pub fn open(&self, index: usize) {
        while let Ok(permit) = self.breaker(index).try_acquire() {
            permit.failure("down");
        }
    }
}

/// Who answered each of `calls` that run at once, with `!` for a failure.
pub async fn together<F>(calls: usize, call: impl Fn() -> F) -> String
where
    F: Future<Output = Result<char, Error<u16>>>,
{
    join_all((0..calls).map(|_| call())).await.into_iter().map(|it| it.unwrap_or('!')).collect()
}
