//! The adaptive bulkhead before servers of several kinds. The `overload` example has more.

use std::cell::Cell;

use fastrand::Rng;
use futures::stream::FuturesUnordered;
use tokio::time::sleep_until;

use crate::support::*;

#[derive(Debug, Clone, Copy)]
struct Server {
    workers: usize,
    mean_ms: f64,
    /// Whether work takes an exponentially distributed time, and not a fixed one.
    is_uneven: bool,
    /// Whether it answers 503 when every worker is busy, and does not queue.
    sheds: bool,
    /// The percent of requests that get a 500 whatever the load.
    flaky: u8,
}

const PLAIN: Server =
    Server { workers: 40, mean_ms: 50.0, is_uneven: false, sheds: false, flaky: 0 };
const PHASE: Duration = ms(20_000);

/// Three times as many callers as the first phase has workers keep the server loaded. For each phase,
/// this gives the percent of its capacity that was answered in time, and the limit at its end.
async fn run(phases: &[Server], bulkhead: Bulkhead, seed: u64) -> Vec<(u32, u32)> {
    let (began, rng) = (Instant::now(), RefCell::new(Rng::with_seed(seed)));
    let phase = || began.elapsed().div_duration_f64(PHASE) as usize;
    let free_at = RefCell::new(vec![began; 1000]);
    let answered = Vec::from_iter(phases.iter().map(|_| Cell::new((0.0, 0))));
    let request = || {
        let (server, mut free_at, mut rng) =
            (phases[phase().min(phases.len() - 1)], free_at.borrow_mut(), rng.borrow_mut());
        let worker = free_at[..server.workers].iter_mut().min().unwrap();
        let work = server.mean_ms * if server.is_uneven { -(1.0 - rng.f64()).ln() } else { 1.0 };
        let (done, answer) = if server.sheds && *worker > Instant::now() {
            (Instant::now() + ms(5), Err(503))
        } else {
            *worker = Instant::now().max(*worker) + ms(work.round() as u64);
            (*worker, if rng.u8(..100) < server.flaky { Err(500) } else { Ok(()) })
        };
        sleep_until(done).map(move |()| answer)
    };
    let caller = || async {
        while phase() < phases.len() {
            let result: Result<(), Error<u16>> =
                defer(request).timeout_each(SECOND).bulkhead(&bulkhead).await;
            let counts =
                result.is_ok() || result.is_err_and(|error| error.failed_with(|&it| it == 500));
            if let Some(count) = answered.get(phase()) {
                count.set((count.get().0 + f64::from(u8::from(counts)), bulkhead.limit()));
            }
        }
    };
    (0..phases[0].workers * 3).map(|_| caller()).collect::<FuturesUnordered<_>>().count().await;
    let percent = |(server, count): (&Server, &Cell<(f64, u32)>)| {
        let capacity = server.workers as f64 * PHASE.as_millis() as f64 / server.mean_ms;
        ((count.get().0 / capacity * 100.0) as u32, count.get().1)
    };
    phases.iter().zip(&answered).map(percent).collect()
}

fn starting_from(limit: u32) -> Bulkhead {
    Bulkhead::builder(limit).adaptive(1..=1000).build()
}

#[tokio::test(start_paused = true)]
async fn it_follows_the_capacity_of_each_kind_of_server() {
    let kinds = [
        PLAIN,
        Server { is_uneven: true, ..PLAIN },
        Server { sheds: true, ..PLAIN },
        Server { flaky: 3, ..PLAIN },
    ];
    let mut bad = Vec::new();
    for (kind, seed) in kinds.into_iter().zip(1..) {
        for middle in [
            Server { workers: 20, ..kind },
            Server { mean_ms: 100.0, ..kind },
            Server { workers: 8, ..kind },
        ] {
            let phases = [kind, middle, kind];
            let results = run(&phases, starting_from(10), seed).await;
            if results.iter().any(|&(percent, _)| percent < 80) {
                bad.push(format!("{middle:?}, seed {seed}: {results:?}"));
            }
        }
    }
    assert!(bad.is_empty(), "{bad:#?}");
}

#[tokio::test(start_paused = true)]
async fn from_a_first_limit_that_is_far_too_high_it_comes_down_if_calls_time_out() {
    let server = Server { workers: 100, ..PLAIN };
    assert!(run(&[server], starting_from(300), 1).await[0].0 >= 90);
    let slow = Server { mean_ms: 400.0, ..server };
    let (percent, limit) = run(&[slow, slow], starting_from(300), 1).await[1];
    assert!(percent >= 90 && limit <= 250, "{percent}% with a limit of {limit}");
}

#[tokio::test(start_paused = true)]
async fn it_keeps_within_its_bounds() {
    let bounded = |bounds| Bulkhead::builder(10).adaptive(bounds).build();
    assert!((6..=12).contains(&run(&[PLAIN], bounded(6..=12), 1).await[0].1));
    let bulkhead = bounded(6..=12);
    (0..1000).for_each(|_| bulkhead.try_acquire().unwrap().overloaded());
    assert_eq!(bulkhead.limit(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_is_not_used_does_not_grow() {
    let bulkhead = starting_from(10);
    for _ in 0..1000 {
        let permit = bulkhead.acquire().await.unwrap();
        sleep(ms(10)).await;
        permit.success();
    }
    assert_eq!(bulkhead.limit(), 10);
}

#[tokio::test(start_paused = true)]
async fn it_recovers_under_a_total_alone_from_a_start_at_which_nothing_succeeds() {
    for (workers, work, first_limit) in [(2, 50, 20), (10, 50, 100), (10, 200, 20)] {
        let bulkhead = Bulkhead::builder(first_limit).adaptive(1..=500).max_wait(ms(20)).build();
        let (began, answered) = (Instant::now(), Cell::new(0));
        let free_at = RefCell::new(vec![began; workers]);
        let request = || {
            let mut free_at = free_at.borrow_mut();
            let worker = free_at.iter_mut().min().unwrap();
            *worker = Instant::now().max(*worker) + ms(work);
            sleep_until(*worker)
        };
        let caller = || async {
            while began.elapsed() < 120 * SECOND {
                let result = defer(request).bulkhead(&bulkhead).timeout_total(ms(400)).await;
                answered.update(|count| {
                    count + u64::from(result.is_ok() && began.elapsed() > 60 * SECOND)
                });
            }
        };
        (0..first_limit.max(30)).map(|_| caller()).collect::<FuturesUnordered<_>>().count().await;
        let percent = answered.get() * work * 100 / (workers as u64 * 60_000);
        assert!(percent >= 75, "{workers} workers of {work} ms: {percent}%");
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_with_room_to_spare_is_hardly_ever_held_back() {
    for seed in 1..=6 {
        let bulkhead = Bulkhead::builder(50).adaptive(1..=1000).max_wait(ms(0)).build();
        let mut rng = Rng::with_seed(seed);
        let mut exponential = |mean: f64| ms((-(1.0 - rng.f64()).ln() * mean).round() as u64);
        let mut calls = Vec::new();
        for _ in 0..10_000 {
            sleep(exponential(5.0)).await;
            let work = match (seed, exponential(100.0)) {
                (..=3, work) => work,
                // One call in fifty takes forty times as long as the others.
                (_, draw) => ms(if draw > ms(391) { 2000 } else { 50 }),
            };
            calls.push(tokio::spawn(defer(move || sleep(work)).bulkhead(&bulkhead)));
        }
        let refused = join_all(calls).await.into_iter().flatten().filter(Result::is_err).count();
        assert!(refused <= 50, "seed {seed}: {refused} were refused");
    }
}

#[test]
fn with_no_max_wait_it_gets_80_percent_of_what_a_permit_for_each_worker_gets() {
    let larger = Workload { workers: Some(30), demand: 60.0, ..OVERLOAD };
    for load in [
        Workload { work: Work::TwoKinds, mean: ms(52), ..OVERLOAD },
        Workload { total: ms(130), ..OVERLOAD },
        Workload { when_busy: WhenBusy::Sheds(ms(50)), ..OVERLOAD },
        Workload { total: ms(130), work: Work::Uniform(0.2), ..larger },
        Workload { clients: 50, workers: Some(100), demand: 200.0, length: ms(30_000), ..OVERLOAD },
    ] {
        let fixed = load.run(7, || Bulkhead::new(load.workers.unwrap() / load.clients));
        let adaptive = load.run(7, adaptive);
        assert!(adaptive.answered >= fixed.answered * 4 / 5, "{load:?}: {adaptive:?}, {fixed:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_answers_429_above_40_at_once_seldom_has_to() {
    for (work, wait) in [(20, 0), (100, 0), (100, 100)] {
        let (bulkhead, running, shed) = (adaptive(), Cell::new(0), Cell::new(0));
        let request = || async {
            if running.get() == 40 {
                shed.update(|count| count + 1);
                return sleep(ms(2)).map(|()| Err(429)).await;
            }
            running.update(|count| count + 1);
            sleep(ms(work)).await;
            running.update(|count| count - 1);
            Ok(())
        };
        let item =
            |_| defer(request).bulkhead(&bulkhead).retry_when(|_| true, fixed(ms(wait)).retries(5));
        let items = futures::stream::iter(0..10_000).map(item).buffer_unordered(500);
        let (lost, took) = timed(items.filter(|it| std::future::ready(it.is_err())).count()).await;
        let (shed, least) = (shed.get(), u128::from(work) * 10_000 / 40);
        assert!(shed <= 1500 && lost <= 5 && took <= least * 5 / 4, "{shed}, {lost}, {took} ms");
    }
}
