//! A server that answers in order of arrival, and cannot tell that a client has given up.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// Requests a second.
pub const CAPACITY: u32 = 1800;
/// The seconds in which it takes requests but does no work.
pub const OUTAGE: Range<u64> = 10..20;
const LONGEST_QUEUE: usize = 4000;

#[derive(Debug)]
pub struct Overloaded;

impl fmt::Display for Overloaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the server's queue is full")
    }
}

pub struct Server {
    started: Instant,
    /// The uptime at which each waiting request will be answered.
    queue: Mutex<VecDeque<Duration>>,
}

impl Server {
    pub fn start() -> Self {
        Self { started: Instant::now(), queue: Mutex::default() }
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub async fn handle(&self) -> Result<(), Overloaded> {
        sleep_until(self.started + self.enqueue()?).await;
        Ok(())
    }

    fn enqueue(&self) -> Result<Duration, Overloaded> {
        let (now, mut queue) = (self.uptime(), self.queue.lock().unwrap());
        let answered = queue.partition_point(|&answer| answer <= now);
        queue.drain(..answered);
        if queue.len() == LONGEST_QUEUE {
            return Err(Overloaded);
        }
        let turn = queue.back().copied().unwrap_or(now);
        let turn =
            if OUTAGE.contains(&turn.as_secs()) { Duration::from_secs(OUTAGE.end) } else { turn };
        let answer = turn + Duration::from_secs(1) / CAPACITY;
        queue.push_back(answer);
        Ok(answer)
    }
}
