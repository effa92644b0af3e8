//! Fair comparison on a noisy machine: contenders take turns in many short rounds, and each one's
//! best round counts. Noise only ever adds time, so the least is the closest to the truth.
#![allow(dead_code, reason = "each benchmark uses its own part")]

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

const ROUNDS: u32 = 200;

/// One way of doing the work.
pub struct Contender<'a> {
    name: &'a str,
    round: Box<dyn FnMut(u32) -> Duration + 'a>,
}

impl<'a> Contender<'a> {
    /// `round` does the work the given number of times, and says how long that took.
    pub fn timed(name: &'a str, round: impl FnMut(u32) -> Duration + 'a) -> Self {
        Self { name, round: Box::new(round) }
    }

    /// `call` does the work once.
    pub fn new<T>(name: &'a str, mut call: impl FnMut() -> T + 'a) -> Self {
        Self::timed(name, move |calls| {
            let (start, end) = repeat(calls, &mut call);
            end - start
        })
    }

    /// Each of `threads` threads makes all of a round's calls, at the same time.
    pub fn on_threads<T>(name: &'a str, threads: u32, call: impl Fn() -> T + Sync + 'a) -> Self {
        Self::timed(name, move |calls| {
            let ready = AtomicU32::new(0);
            let run = || {
                ready.fetch_add(1, Ordering::AcqRel);
                while ready.load(Ordering::Acquire) < threads {
                    std::hint::spin_loop();
                }
                repeat(calls, &mut || call())
            };
            let (start, end) = std::thread::scope(|scope| {
                let others: Vec<_> = (1..threads).map(|_| scope.spawn(run)).collect();
                let own = run();
                let others = others.into_iter().map(|thread| thread.join().unwrap());
                others.fold(own, |all, one| (all.0.min(one.0), all.1.max(one.1)))
            });
            end - start
        })
    }
}

/// Never inlined, so that there is one copy of the loop and `call` is inlined into it, as in a user's code.
#[inline(never)]
fn repeat<T>(calls: u32, call: &mut impl FnMut() -> T) -> (Instant, Instant) {
    let start = Instant::now();
    for _ in 0..calls {
        black_box(call());
    }
    (start, Instant::now())
}

/// Prints each contender's time for one call, and its ratio to the fastest of `peers`.
pub fn compare<'a>(
    title: &str,
    calls_a_round: u32,
    ours: Vec<Contender<'a>>,
    peers: Vec<Contender<'a>>,
) {
    let first_peer = ours.len();
    let mut field: Vec<_> =
        ours.into_iter().chain(peers).map(|contender| (contender, Duration::MAX)).collect();
    for _ in 0..ROUNDS {
        for (contender, best) in &mut field {
            *best = (contender.round)(calls_a_round).min(*best);
        }
    }
    let fastest_peer =
        field[first_peer..].iter().map(|(_, best)| *best).min().expect("no peer to compare with");
    println!("\n{title}");
    for (Contender { name, .. }, best) in field {
        let nanos = best.as_secs_f64() * 1e9 / f64::from(calls_a_round);
        println!("  {name:<44} {nanos:>9.1} ns {:>7.2}", best.div_duration_f64(fastest_peer));
    }
}

/// The process's resident memory in KiB, where the system tells.
pub fn resident_kib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    line.trim().strip_suffix(" kB")?.parse().ok()
}

/// The user CPU time of the child processes that have ended, and of theirs.
pub fn children_user_time() -> Duration {
    let stat = std::fs::read_to_string("/proc/self/stat").expect("this needs Linux");
    let (_, after_name) = stat.rsplit_once(") ").unwrap();
    let hundredths: u64 = after_name.split(' ').nth(13).unwrap().parse().unwrap();
    Duration::from_millis(hundredths * 10)
}
