//! Many chains at once, beside a hand-written loop of two tokio timeouts, on a two-thread runtime.
//!
//! Each task's first attempt hangs until its deadline. The task waits, and its second attempt
//! succeeds. No task runs until all are spawned, so all are alive together.
//!
//! ```text
//! cargo bench --bench scale             # 10,000, 100,000 and 1,000,000 tasks
//! cargo bench --bench scale -- 50000    # other counts
//! ```
//!
//! Each measurement is a child process, so that it has a peak memory of its own. Contenders take
//! turns, and each figure is the median of the rounds. Memory and CPU time need Linux's `/proc`.

mod support;

use std::{
    env, fs,
    future::pending,
    mem,
    pin::pin,
    process::Command,
    sync::{
        Arc, Barrier,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::{StreamExt, stream};
use persevere::{
    ConnectionEvent,
    breaker::{CircuitBreaker, Trip},
    prelude::*,
    schedule::{fixed, immediate},
};
use tokio::{
    runtime::Builder,
    time::{Instant, sleep, timeout},
};

const ROUNDS: usize = 5;
const THREADS: usize = 2;
const EACH: Duration = Duration::from_millis(500);
const WAIT: Duration = Duration::from_millis(100);
const TOTAL: Duration = Duration::from_secs(120);
const RETRIES: u32 = 2;
const RECONNECTS: u32 = 10_000_000;

const CONTENDERS: [&str; 2] = ["persevere", "by hand"];
const FIGURES: [&str; 7] =
    ["bytes", "wall ms", "CPU ms", "peak MiB", "late p50 ms", "late p99 ms", "late max ms"];

type Figures = [f64; FIGURES.len()];

/// Notes, when a hanging attempt is dropped, how many microseconds after its deadline that was.
struct Stopwatch {
    began: Instant,
    late: &'static AtomicU32,
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        let late = self.began.elapsed().saturating_sub(EACH);
        self.late.store(late.as_micros() as u32, Relaxed);
    }
}

async fn call(hang: Option<&'static AtomicU32>) -> Result<(), ()> {
    let Some(late) = hang else { return Ok(()) };
    let _stopwatch = Stopwatch { began: Instant::now(), late };
    pending().await
}

fn chain(late: &'static AtomicU32) -> impl Future<Output = Result<(), persevere::Error<()>>> {
    let mut hang = Some(late);
    defer(move || call(hang.take()))
        .timeout_each(EACH)
        .retry_when(|_| true, fixed(WAIT).retries(RETRIES))
        .timeout_total(TOTAL)
}

async fn by_hand(late: &'static AtomicU32) -> Result<(), ()> {
    let attempts = async move {
        let (mut hang, mut retries) = (Some(late), 0);
        loop {
            match timeout(EACH, call(hang.take())).await {
                Ok(Ok(())) => return Ok(()),
                _ if retries == RETRIES => return Err(()),
                _ => retries += 1,
            }
            sleep(WAIT).await;
        }
    };
    timeout(TOTAL, attempts).await.unwrap_or(Err(()))
}

fn peak_mib() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<f64>().ok()? / 1024.0)
}

/// The time that the process's living threads have spent on a core.
fn cpu_ms() -> Option<f64> {
    let threads = fs::read_dir("/proc/self/task").ok()?;
    let nanos = threads.map(|thread| {
        let statistics = fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
        statistics.split(' ').next()?.parse::<f64>().ok()
    });
    Some(nanos.sum::<Option<f64>>()? / 1e6)
}

fn measure<F, E>(tasks: usize, make: fn(&'static AtomicU32) -> F) -> Figures
where
    F: Future<Output = Result<(), E>> + Send + 'static,
    E: Send + 'static,
{
    let runtime =
        Builder::new_multi_thread().worker_threads(THREADS).enable_time().build().unwrap();
    let late: &[_] = Vec::leak((0..tasks).map(|_| AtomicU32::new(0)).collect());

    // Each worker blocks here: once to say that it has stopped, and once to be let go.
    let gate = Arc::new(Barrier::new(THREADS + 1));
    for gate in std::iter::repeat_n(gate.clone(), THREADS) {
        runtime.spawn(async move { (gate.wait(), gate.wait()) });
    }
    gate.wait();
    let began = Instant::now();
    let handles: Vec<_> = late.iter().map(|late| runtime.spawn(make(late))).collect();
    gate.wait();
    runtime.block_on(async {
        // From the last, so that this thread sleeps through most of the run.
        for handle in handles.into_iter().rev() {
            assert!(handle.await.unwrap().is_ok(), "a second attempt did not succeed");
        }
    });
    let wall = began.elapsed().as_secs_f64() * 1e3;
    let (cpu, peak) = (cpu_ms().unwrap_or(f64::NAN), peak_mib().unwrap_or(f64::NAN));

    let mut late: Vec<_> = late.iter().map(|late| late.load(Relaxed)).collect();
    late.sort_unstable();
    let late = |percent| f64::from(late[(tasks - 1) * percent / 100]) / 1e3;
    [mem::size_of::<F>() as f64, wall, cpu, peak, late(50), late(99), late(100)]
}

fn in_child(contender: &str, tasks: usize) -> Vec<f64> {
    let mut child = Command::new(env::current_exe().unwrap());
    let output = child.args(["child", contender, &tasks.to_string()]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let figures = String::from_utf8(output.stdout).unwrap();
    figures.split_whitespace().map(|figure| figure.parse().unwrap()).collect()
}

fn compare(tasks: usize) {
    let mut rounds = CONTENDERS.map(|_| Vec::new());
    for round in 0..ROUNDS {
        for turn in 0..CONTENDERS.len() {
            let contender = (round + turn) % CONTENDERS.len();
            rounds[contender].push(in_child(CONTENDERS[contender], tasks));
        }
    }
    let [ours, theirs] = CONTENDERS;
    println!("\n{:<16} {ours:>10} {theirs:>10} {:>7}", format!("{tasks} tasks"), "ratio");
    for (index, name) in FIGURES.iter().enumerate() {
        let [ours, theirs] = rounds.each_mut().map(|rounds| {
            rounds.sort_by(|a, b| a[index].total_cmp(&b[index]));
            rounds[ROUNDS / 2][index]
        });
        println!("  {name:<14} {ours:>10.1} {theirs:>10.1} {:>7.2}", ours / theirs);
    }
}

/// On the paused clock, because a chain that never waits is held to 33 restarts a millisecond.
fn reconnect() {
    println!("\nA feed with every stream operator, which gives one item and reconnects");
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let connect =
        |from| async move { Ok(stream::iter([Ok(from), Err(format!("lost at {from}"))])) };
    let log = resume_stream(0, connect, |cursor, entry: &u32| *cursor = entry + 1)
        .timeout_connect(EACH)
        .timeout_each(EACH)
        .timeout_first(EACH)
        .fail_on_end(|| "closed".to_owned())
        .circuit_breaker(&CircuitBreaker::builder(Trip::consecutive(5)).build())
        .retry_when(|_| true, immediate().retries(1))
        .reset_on_item()
        .fallback_stream(|_| true, |_| stream::empty::<u32>())
        .repeat(immediate())
        .reset_after(EACH)
        .heartbeat(EACH, || u32::MAX)
        .connection_events()
        .filter_map(|event| async move {
            if let ConnectionEvent::Item(entry) = event.unwrap() { Some(entry) } else { None }
        });
    runtime.block_on(async {
        let mut log = pin!(log);
        let mut first = None;
        for entry in 0..=RECONNECTS {
            assert_eq!(log.next().await, Some(entry));
            if entry > 0
                && entry % (RECONNECTS / 5) == 0
                && let Some(kib) = support::resident_kib()
            {
                println!("  after {entry:>8} times {kib:>7} KiB resident");
                assert!(kib <= *first.get_or_insert(kib) + 1024, "memory grows");
            }
        }
    });
}

fn main() {
    let arguments: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let count = |text: &String| {
        let count = text.replace([',', '_'], "").parse().ok().filter(|&count| count > 0);
        count.unwrap_or_else(|| panic!("{text:?} is not a number of tasks"))
    };
    match &arguments[..] {
        [mode, contender, tasks] if mode == "child" => {
            let figures = match contender == CONTENDERS[0] {
                true => measure(count(tasks), chain),
                false => measure(count(tasks), by_hand),
            };
            figures.iter().for_each(|figure| println!("{figure}"));
        }
        [] => {
            [10_000, 100_000, 1_000_000].into_iter().for_each(compare);
            reconnect();
        }
        counts => counts.iter().map(count).for_each(compare),
    }
}
