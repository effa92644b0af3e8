//! Jobs a second beside bare SQL, a claim's cost beside the table's size, and a worker's memory
//! beside its backlog. Rounds are interleaved, and each ratio is the median of the rounds' ratios.
//!
//!     .ci/postgres cargo bench -p persevere-durable --all-features
//!
//! The parts `backlog` and `finished` run only when they are named, after `--`.

mod bare;
#[path = "../../tests/support/database.rs"]
mod database;
mod full_size;

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use persevere_durable::{ManualClock, Queue, Scheduler, Setback, Status, Store};
use tokio::sync::{Semaphore, mpsc};

use crate::database::Database;

const CONCURRENCY: u32 = 10;
const SMALL_TABLE: u32 = 1_000;

#[derive(Clone, Copy)]
struct Size {
    rounds: usize,
    jobs: u32,
    large_table: u32,
}

// One thread for both sides, so that the database has the other cores.
#[tokio::main(flavor = "current_thread")]
async fn main() {
    if let Ok(url) = std::env::var("PERSEVERE_BENCH_WORKER") {
        return work_and_print_peak_memory(&url).await;
    }
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let named = |part: &str| words.iter().any(|word| word == part);
    let wanted = |part: &str| words.is_empty() || named(part);
    // `cargo test --benches` only checks that this runs.
    let size = match std::env::args().any(|word| word == "--bench") {
        true => Size { rounds: 15, jobs: 1_000, large_table: 1_000_000 },
        false => Size { rounds: 1, jobs: 20, large_table: 2 * SMALL_TABLE },
    };
    if cfg!(feature = "sqlite") && wanted("story") {
        twelve_hours(size).await;
    }
    for (name, is_sqlite) in [("SQLite", true), ("PostgreSQL", false)] {
        let create = async || match is_sqlite {
            true => Database::sqlite().await,
            false => Database::postgres().await,
        };
        let missing = match is_sqlite {
            true => (!cfg!(feature = "sqlite")).then_some("the feature `sqlite` is off"),
            false => Database::server().err(),
        };
        if let Some(why) = missing {
            println!("{name} is not measured, because {why}");
            continue;
        }
        let table = async |rows, kind| Table::new(create().await, rows, kind).await;
        println!("{name}");
        if named("backlog") {
            full_size::backlog(table(0, DUE).await).await;
        }
        if named("finished") {
            full_size::finished(table(0, DUE).await).await;
        }
        if wanted("throughput") {
            throughput(table(0, DUE).await, size).await;
        }
        for (what, kind) in [("finished", FINISHED), ("not yet due", NOT_YET_DUE)] {
            if wanted("claim") {
                let tables = [table(SMALL_TABLE, kind).await, table(size.large_table, kind).await];
                claim_cost(what, tables, size).await;
            }
        }
        for rows in [SMALL_TABLE, size.large_table] {
            if wanted("memory") {
                memory(table(rows, DUE).await, rows).await;
            }
        }
    }
}

/// Values for `status, due_at, finished_at`.
const DUE: &str = "'waiting', 0, CAST(NULL AS BIGINT)";
const FINISHED: &str = "'done', CAST(NULL AS BIGINT), 0";
const NOT_YET_DUE: &str = "'waiting', 100000000000000 + i, CAST(NULL AS BIGINT)";

struct Table {
    database: Database,
    store: Store,
    queue: Queue<String>,
}

impl Table {
    async fn new(database: Database, rows: u32, kind: &str) -> Self {
        let store = Store::open(&database.url).await.unwrap();
        let table = Self { queue: store.queue("jobs").unwrap(), store, database };
        if rows > 0 {
            table.fill(rows, kind).await;
        }
        table
    }

    async fn fill(&self, rows: u32, kind: &str) {
        let payload = "x".repeat(100);
        let fill = format!(
            "DELETE FROM persevere_jobs;
             WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
             INSERT INTO persevere_jobs (queue, id, received_at, payload, status, due_at, finished_at)
             SELECT 'jobs', 'job ' || i, 0, '\"{payload}\"', {kind} FROM n"
        );
        self.database.execute(&fill).await;
        // So that the aftermath of the filling does not fall into a measurement.
        let settle = match self.database.url.starts_with("sqlite") {
            true => "PRAGMA wal_checkpoint(TRUNCATE)",
            false => "VACUUM ANALYZE persevere_jobs",
        };
        self.database.execute(settle).await;
    }

    async fn remove(self) {
        self.store.close().await;
        self.database.remove().await;
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Measures sides 0 and 1 in turn, swapping who goes first. Gives their medians, and that of 1 / 0.
async fn compare(rounds: usize, mut measure: impl AsyncFnMut(usize) -> f64) -> [f64; 3] {
    let mut pairs = Vec::new();
    for round in 0..rounds {
        let mut pair = [0.0; 2];
        for side in [round % 2, 1 - round % 2] {
            pair[side] = measure(side).await;
        }
        pairs.push([pair[0], pair[1], pair[1] / pair[0]]);
    }
    [0, 1, 2].map(|column| median(pairs.iter().map(|pair| pair[column])))
}

async fn throughput(table: Table, Size { rounds, jobs, .. }: Size) {
    let mut bare = bare::Workers::connect(&table.database.url).await;
    let scheduler = Scheduler::new(&table.queue, |_| async { Ok(()) }).concurrency(CONCURRENCY);
    for (batched, way) in [(false, "each"), (true, "batched")] {
        let [theirs, ours, ratio] = compare(rounds, async |side| {
            table.fill(jobs, DUE).await;
            let start = Instant::now();
            if side == 0 {
                bare.run_due(batched).await
            } else {
                scheduler.run_due().await.unwrap()
            }
            let rate = f64::from(jobs) / start.elapsed().as_secs_f64();
            assert_eq!(table.queue.counts().await.unwrap()[&Status::Done], jobs);
            assert_eq!(table.queue.get("job 1").await.unwrap().unwrap().history.len(), 1);
            rate
        })
        .await;
        println!("  run, jobs a second: {ours:.0}, bare SQL {way} {theirs:.0}, ratio {ratio:.2}");
    }

    let payload = "x".repeat(100);
    let [theirs, ours, ratio] = compare(rounds, async |side| {
        let start = Instant::now();
        for _ in 0..jobs / 4 {
            match side {
                0 => bare.enqueue(&payload).await,
                _ => drop(table.queue.enqueue(&payload).await.unwrap()),
            }
        }
        f64::from(jobs / 4) / start.elapsed().as_secs_f64()
    })
    .await;
    println!("  enqueue, jobs a second: {ours:.0}, bare SQL {theirs:.0}, ratio {ratio:.2}");
    drop(bare);
    table.remove().await;
}

/// The time from looking for work to the handler's first line, and to the end, with one job due.
async fn claim_cost(what: &str, tables: [Table; 2], size: Size) {
    for (span, whole) in [("claim", false), ("claim and answer", true)] {
        let [small, large, ratio] = compare(size.rounds * 20, async |side| {
            let (started, mut start) = mpsc::unbounded_channel();
            let scheduler = Scheduler::new(&tables[side].queue, move |_| {
                started.send(Instant::now()).unwrap();
                async { Ok(()) }
            });
            tables[side].queue.enqueue(&String::new()).await.unwrap();
            let asked = Instant::now();
            scheduler.run_due().await.unwrap();
            let end = if whole { Instant::now() } else { start.try_recv().unwrap() };
            (end - asked).div_duration_f64(Duration::from_micros(1))
        })
        .await;
        let rows = size.large_table;
        println!(
            "  {span}, {what}: {small:.0} µs among {SMALL_TABLE} rows, {large:.0} µs among {rows}, \
         ratio {ratio:.2}"
        );
    }
    for table in tables {
        table.remove().await;
    }
}

async fn twelve_hours(size: Size) {
    let clock = ManualClock::new(UNIX_EPOCH);
    let queue = Store::open(":memory:").await.unwrap().with_clock(&clock).queue("jobs").unwrap();
    let scheduler = Scheduler::new(&queue, |_| async { Err(Setback::defer("away")) });
    let mut times = Vec::new();
    for _ in 0..size.rounds {
        queue.enqueue(&()).await.unwrap();
        let start = Instant::now();
        scheduler.fast_forward(Duration::from_hours(12)).await.unwrap();
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    assert_eq!(queue.counts().await.unwrap()[&Status::Rejected] as usize, size.rounds);
    println!("12 hours of deferrals on a manual clock: {:.0} ms", median(times.into_iter()));
}

async fn memory(table: Table, rows: u32) {
    let mut worker = Command::new(std::env::current_exe().unwrap());
    let output = worker.env("PERSEVERE_BENCH_WORKER", &table.database.url).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let peak = String::from_utf8_lossy(&output.stdout);
    println!("  peak memory over {SMALL_TABLE} jobs, with {rows} due: {}", peak.trim());
    table.remove().await;
}

async fn work_and_print_peak_memory(url: &str) {
    let queue = Store::open(url).await.unwrap().queue::<String>("jobs").unwrap();
    let ran = Arc::new(Semaphore::new(0));
    let counter = ran.clone();
    let scheduler = Scheduler::new(&queue, move |_| {
        counter.add_permits(1);
        async { Ok(()) }
    });
    scheduler.concurrency(CONCURRENCY).run_until(ran.acquire_many(SMALL_TABLE)).await.unwrap();
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    println!("{}", peak.unwrap_or("known only on Linux"));
}
