//! Worker processes are killed with SIGKILL at seeded moments, and PostgreSQL is restarted without
//! warning. No job may be lost, end twice, or have a gap or a repeat in its attempts.
//!
//! `PERSEVERE_CRASH_JOBS` (400) and `PERSEVERE_CRASH_SEED` (1) choose the run. The workers are this
//! same program, started again with `PERSEVERE_CRASH_WORKER` set.

#![cfg(any(feature = "sqlite", feature = "postgres"))]

#[path = "../support/database.rs"]
mod database;
mod worker;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use persevere_durable::{AttemptOutcome, Confirmation, Queue, Status, Store};
use tokio::process::{Child, Command};
use tokio::sync::Mutex;

use crate::database::Database;
use crate::worker::Plan;

const WORKERS: usize = 4;
const LIMIT: Duration = Duration::from_mins(20);

/// The test that a worker process is started as. It is compiled with either feature.
const WORKER_TEST: &str = "no_job_is_lost_when_workers_are_killed_on_postgres";

#[cfg(feature = "sqlite")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_job_is_lost_when_workers_are_killed_on_sqlite() {
    run_alone(Database::sqlite(), "SQLite", None).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
async fn no_job_is_lost_when_workers_are_killed_on_postgres() {
    if let Ok(url) = std::env::var("PERSEVERE_CRASH_WORKER") {
        return worker::serve(&url).await;
    }
    run_alone(Database::postgres(), "PostgreSQL", None).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs a PostgreSQL that it may restart: run it under .ci/postgres"]
async fn no_job_is_lost_when_postgres_restarts_too() {
    // Only a server that `.ci/postgres` started for this run is ever restarted.
    let pg_ctl = std::env::var("PERSEVERE_POSTGRES_CTL").expect("this test needs .ci/postgres");
    run_alone(Database::postgres(), "PostgreSQL", Some(pg_ctl)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs pgbouncer: run it under .ci/postgres"]
async fn no_job_is_lost_when_workers_are_killed_behind_pgbouncer() {
    run_alone(Database::pgbouncer(), "pgbouncer", None).await;
}

/// One run at a time, so that a restart does not hit another test.
async fn run_alone(database: impl Future<Output = Database>, name: &str, pg_ctl: Option<String>) {
    static RUNNING: Mutex<()> = Mutex::const_new(());
    let _guard = RUNNING.lock().await;
    tokio::time::timeout(LIMIT, run(database.await, name, pg_ctl)).await.expect("the run hangs");
}

fn setting(name: &str, default: u32) -> u32 {
    std::env::var(name).map_or(default, |text| text.trim().parse().expect(name))
}

fn start_worker(url: &str, journal: &Path) -> Child {
    Command::new(std::env::current_exe().unwrap())
        .env("PERSEVERE_CRASH_WORKER", url)
        .env("PERSEVERE_CRASH_JOURNAL", journal)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .args([WORKER_TEST, "--exact", "--include-ignored", "--nocapture"])
        .kill_on_drop(true)
        .spawn()
        .unwrap()
}

async fn run(database: Database, name: &str, mut pg_ctl: Option<String>) {
    let (jobs, seed) = (setting("PERSEVERE_CRASH_JOBS", 400), setting("PERSEVERE_CRASH_SEED", 1));
    let mut random = fastrand::Rng::with_seed(seed.into());
    let queue = Store::open(&database.url).await.unwrap().queue::<Plan>("jobs").unwrap();
    let plans: Vec<_> = (0..jobs).map(|_| Plan::draw(&mut random)).collect();
    for (n, plan) in plans.iter().enumerate() {
        let job = queue.job(plan).id(n.to_string());
        if plan.needs_confirmation { job.needs_confirmation() } else { job }
            .enqueue()
            .await
            .unwrap();
    }

    let journal = tempfile::NamedTempFile::new().unwrap();
    let start = || start_worker(&database.url, journal.path());
    let mut workers: Vec<_> = (0..WORKERS).map(|_| start()).collect();
    // A moment is a number of finished jobs, so kills fall mid-run on a machine of any speed.
    let kills = (jobs / 100).max(12);
    let moments: BTreeSet<_> = (0..kills).map(|_| random.u32(1..jobs * 9 / 10)).collect();
    let (mut confirmations, mut restarts) = (HashMap::new(), 0);
    for &moment in &moments {
        while final_jobs(&queue).await < moment {
            confirm_some(&queue, &mut confirmations).await;
        }
        let victim = &mut workers[random.usize(..WORKERS)];
        assert_eq!(victim.try_wait().unwrap(), None, "a worker ended by itself");
        victim.kill().await.unwrap();
        *victim = start();
        if let Some(pg_ctl) = pg_ctl.take_if(|_| moment >= jobs / 3) {
            let restart = Command::new(pg_ctl).args(["restart", "--mode=immediate"]).status();
            assert!(restart.await.unwrap().success());
            restarts += 1;
        }
    }
    assert_eq!(pg_ctl, None, "the server was never restarted");
    while final_jobs(&queue).await < jobs || hook_calls_owed(&database).await > 0 {
        confirm_some(&queue, &mut confirmations).await;
    }
    for worker in &mut workers {
        // Waiting closes its input, which asks it to shut down.
        assert!(worker.wait().await.unwrap().success());
    }

    let journal = std::fs::read_to_string(journal.path()).unwrap();
    let (attempts, lost) = check(&queue, &plans, &journal, &confirmations).await;
    assert!(lost > 0, "no kill met a running job, so this run proves nothing");
    println!(
        "{name}: {jobs} jobs, {} kills, {restarts} restarts, {attempts} attempts ({lost} lost), \
         {} hook calls",
        moments.len(),
        journal.lines().filter(|line| line.starts_with("told")).count(),
    );
    database.remove().await;
}

async fn final_jobs(queue: &Queue<Plan>) -> u32 {
    let counts = queue.counts().await.unwrap();
    counts.iter().filter(|(status, _)| status.is_final()).map(|(_, jobs)| jobs).sum()
}

async fn hook_calls_owed(database: &Database) -> i64 {
    let owed = sqlx::query_scalar("SELECT count(*) FROM persevere_notices");
    owed.fetch_one(&database.raw).await.unwrap()
}

/// Races the workers' watchdogs.
async fn confirm_some(queue: &Queue<Plan>, answers: &mut HashMap<String, Confirmation>) {
    for job in queue.list(Status::AwaitingConfirmation, None, 2).await.unwrap() {
        let answer = queue.confirm(&job.id, "seen").await.unwrap();
        assert_eq!(answers.insert(job.id, answer), None);
    }
    tokio::time::sleep(Duration::from_millis(10)).await;
}

/// Holds the database against what the workers really did. Gives all attempts, and the lost ones.
async fn check(
    queue: &Queue<Plan>,
    plans: &[Plan],
    journal: &str,
    confirmations: &HashMap<String, Confirmation>,
) -> (usize, usize) {
    let ids: Vec<_> = (0..plans.len()).map(|n| n.to_string()).collect();
    let mut ran = HashMap::new();
    let mut told = HashMap::<_, BTreeSet<_>>::new();
    for line in journal.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["ran", job, number, attempt_id] => {
                let earlier = ran.insert((job, number.parse::<u32>().unwrap()), attempt_id);
                assert_eq!(earlier, None, "attempt {number} of job {job} ran twice");
            }
            ["told", job, status] => _ = told.entry(job).or_default().insert(status.to_owned()),
            _ => panic!("a torn line: {line:?}"),
        }
    }

    let (mut attempt_ids, mut lost) = (HashSet::new(), 0);
    for (id, plan) in ids.iter().map(String::as_str).zip(plans) {
        let record = queue.get(id).await.unwrap().expect("a job is lost");
        let (status, history) = (record.summary.status, &record.history);
        let numbers = history.iter().map(|attempt| attempt.number);
        assert!(numbers.eq(1..=record.summary.attempts), "{record:?}");
        assert_eq!(told.remove(id), Some(BTreeSet::from([status.to_string()])), "{record:?}");

        for (attempt, is_last) in history.iter().map(|a| (a, a.number as usize == history.len())) {
            assert!(attempt_ids.insert(attempt.id.clone()), "{record:?}");
            let ran_as = ran.remove(&(id, attempt.number));
            let ended_the_job =
                matches!(attempt.outcome, AttemptOutcome::Done | AttemptOutcome::Failed);
            assert_eq!(ended_the_job, is_last, "{record:?}");
            // A worker may die between its claim and the handler's first line.
            let was_lost = attempt.outcome == AttemptOutcome::Lost;
            assert!(ran_as.map_or(was_lost, |ran_as| ran_as == attempt.id), "{record:?}");
            lost += usize::from(was_lost);
        }

        let expected = match confirmations.get(id) {
            _ if plan.fails => Status::Failed,
            _ if !plan.needs_confirmation => Status::Done,
            Some(Confirmation::Accepted | Confirmation::Repeated) => Status::Confirmed,
            _ => Status::Unconfirmed,
        };
        assert_eq!(status, expected, "{record:?}");
    }
    assert!(ran.is_empty(), "attempts ran that have no row: {ran:?}");
    (attempt_ids.len(), lost)
}
