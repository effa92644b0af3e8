//! A worker process. It notes all that it does in a journal, which outlives it.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use persevere::schedule::fixed;
use persevere_durable::{ErrorKind, Job, Scheduler, Setback, Store};
use serde::{Deserialize, Serialize};

/// How a job behaves.
#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    retries: u32,
    millis: u64,
    defers: bool,
    pub fails: bool,
    pub needs_confirmation: bool,
}

impl Plan {
    pub fn draw(random: &mut fastrand::Rng) -> Self {
        Self {
            retries: random.u32(0..3),
            millis: random.u64(0..40),
            defers: random.u8(0..10) == 0,
            fails: random.u8(0..10) == 0,
            needs_confirmation: random.u8(0..5) == 0,
        }
    }
}

/// One short write to a file in append mode is whole, even under SIGKILL.
fn note(mut journal: &File, line: String) {
    journal.write_all((line + "\n").as_bytes()).unwrap();
}

async fn handle(mut job: Job<Plan>, journal: Arc<File>) -> Result<(), Setback> {
    if job.payload.defers && job.progress::<bool>()?.is_none() {
        job.save_progress(&true).await.map_err(Setback::defer)?;
        return Err(Setback::defer("once"));
    }
    note(&journal, format!("ran {} {} {}", job.id(), job.attempt(), job.attempt_id()));
    tokio::time::sleep(Duration::from_millis(job.payload.millis)).await;
    match &job.payload {
        plan if job.attempt() <= plan.retries => Err(Setback::retry("not yet")),
        plan if plan.fails => Err(Setback::fail("as planned")),
        _ => Ok(()),
    }
}

/// Serves until its input closes, so that it never outlives the test.
pub async fn serve(url: &str) {
    let path = std::env::var("PERSEVERE_CRASH_JOURNAL").unwrap();
    let journal = Arc::new(File::options().append(true).open(path).unwrap());
    let orphaned = tokio::task::spawn_blocking(|| std::io::stdin().read_to_end(&mut Vec::new()));
    let store = loop {
        match Store::open(url).await {
            Err(error) if error.kind() == ErrorKind::Unavailable && !orphaned.is_finished() => {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            opened => break opened.unwrap(),
        }
    };

    let hook_journal = journal.clone();
    // A lease this short may also run out under a living worker, which the checks allow for.
    Scheduler::new(&store.queue("jobs").unwrap(), move |job| handle(job, journal.clone()))
        .schedule(fixed(Duration::from_millis(20)))
        .lease(Duration::from_secs(2))
        .interval(Duration::from_millis(50))
        .defer_every(Duration::from_millis(20))
        .confirm_within(
            Duration::from_secs(crate::setting("PERSEVERE_CRASH_JOBS", 400).into()) / 150,
        )
        .on_final(move |finished| {
            note(&hook_journal, format!("told {} {}", finished.id, finished.status));
            async { Ok(()) }
        })
        .run_until(orphaned)
        .await
        .unwrap();
}
