//! The warnings that the library logs. All tests share one subscriber, because a scheduler's tasks
//! run on other threads.

use std::io;
use std::sync::{Mutex, Once};

use crate::world::eventually;

static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Writer;

impl io::Write for Writer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        LINES.lock().unwrap().push(String::from_utf8_lossy(line).into_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Warnings {
    pub queue: String,
}

impl Warnings {
    pub fn of_a_new_queue() -> Self {
        static SUBSCRIBE: Once = Once::new();
        SUBSCRIBE.call_once(|| {
            let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN);
            subscriber.with_ansi(false).with_writer(|| Writer).init();
        });
        Self { queue: uuid::Uuid::new_v4().to_string() }
    }

    pub fn count(&self, words: &str) -> usize {
        let lines = LINES.lock().unwrap();
        lines.iter().filter(|line| line.contains(&self.queue) && line.contains(words)).count()
    }

    pub async fn wait_for(&self, words: &str) {
        eventually(async || self.count(words) > 0).await;
    }
}
