//! Compares the explorer's proofs with runs that it has no part in.

use std::time::Duration;

use fastrand::Rng;
use persevere::{
    Error, Policy, Verdict,
    breaker::{CircuitBreaker, Trip},
    prelude::*,
    schedule::{Backoff, decorrelated, exponential, fixed},
    testing::{Explorer, replay, seed},
};
use tokio::time::Instant;

use crate::{explore::counterexample, explore_jitter::draws_of, support::*};

const CASES: u64 = 5;
const REAL_RUNS: u32 = 300;

/// Random code with jitter, limits that it may or may not meet, and a 429 that demands a wait.
#[derive(Debug, Clone, Copy)]
struct Case {
    form: u64,
    schedule: Backoff,
    each: Duration,
    total: Duration,
    demand: Duration,
    answers: [(u16, Duration); 2],
}

impl Case {
    fn new(form: u64, rng: &mut Rng) -> Self {
        let wait = ms(rng.u64(200..2000));
        let schedule = match rng.u8(..5) {
            0 => fixed(wait).full_jitter(),
            1 => exponential(wait).jitter(0.3),
            2 => fixed(wait).jitter_around(0.8).max_delay(ms(1500)),
            3 => fixed(wait).full_jitter().min_delay(ms(150)),
            _ => decorrelated(wait / 3, wait),
        };
        let mut perhaps = |range| if rng.bool() { ms(rng.u64(range)) } else { secs(1000) };
        let (within, total) = (perhaps(500..4000), perhaps(500..5000));
        Self {
            form,
            schedule: schedule.within(within),
            each: ms(rng.u64(100..1000)),
            total,
            demand: ms(rng.u64(100..1500)),
            answers: [[429, 503], [200, 503]].map(|of| (of[rng.usize(..2)], ms(rng.u64(..900)))),
        }
    }

    /// Adds attempts to a script: one of the answers, or for any other index a hang.
    fn script(&self, behaviours: impl IntoIterator<Item = usize>) -> Script {
        behaviours.into_iter().fold(Script::new(), |script, at| match self.answers.get(at) {
            Some(&(200, latency)) => script.succeed_after(latency, 7),
            Some(&(status, latency)) => script.fail_after(latency, status),
            None => script.hang(),
        })
    }

    async fn run(self, script: Script) {
        let Self { schedule, each, total, demand, .. } = self;
        let filter = |error: &Error<u16>| match error.last_failure() {
            Some(429) => Verdict::RetryAfter(demand),
            _ => Verdict::Retry,
        };
        let attempt = || defer(|| script.call()).timeout_each(each);
        let call = |retries| attempt().retry_when(filter, schedule.retries(retries));
        match self.form {
            0 => _ = call(2).timeout_total(total).await,
            1 => _ = (call(1).timeout_total(total).await, call(1).timeout_total(total).await),
            2 => _ = futures::join!(call(1), call(1).timeout_total(total)),
            3 => {
                let policy = Policy::new(total).attempt_timeout(each).schedule(schedule.retries(2));
                _ = policy.apply(defer(|| script.call()), filter).await;
            }
            _ => {
                let breaker =
                    CircuitBreaker::builder(Trip::consecutive(1)).open_for(demand).build();
                let guarded = attempt().circuit_breaker(&breaker);
                _ = guarded.retry_when(filter, schedule.retries(2)).timeout_total(total).await;
            }
        }
    }

    async fn time(self, script: Script) -> Duration {
        let began = Instant::now();
        self.run(script).await;
        began.elapsed()
    }
}

/// The script that a counterexample's code makes.
fn script_in(text: &str) -> Script {
    let steps = text.split_once("let script = ").unwrap().1.lines().skip(1);
    steps.fold(Script::new(), |script, step| {
        let numbers = step.split(|it: char| !it.is_ascii_digit()).flat_map(str::parse::<u16>);
        match Vec::from_iter(numbers)[..] {
            [latency, 7] => script.succeed_after(ms(latency.into()), 7),
            [latency, status] => script.fail_after(ms(latency.into()), status),
            _ => script.hang(),
        }
    })
}

#[tokio::test(start_paused = true)]
async fn no_real_run_is_worse_than_a_proof_and_the_worst_case_can_happen() {
    let cases = std::env::var("PERSEVERE_PROOF_CASES").map_or(CASES, |it| it.parse().unwrap());
    let mut proofs = 0;
    for number in 0..cases {
        seed(number);
        let mut rng = Rng::with_seed(number);
        let case = Case::new(number % 5, &mut rng);
        let explorer = || Explorer::new(|script, _| case.run(script)).behaviours(case.script(0..3));
        let report = explorer().explore().await.unwrap();
        println!("{number}: form {}: {report}", case.form);

        let shorter = explorer().never_longer_than(report.worst_case() - ms(1)).explore().await;
        let found = counterexample(shorter).to_string();
        let jitter = replay(draws_of(&found));
        assert_eq!(case.time(script_in(&found)).await, report.worst_case(), "{case:?}\n{found}");
        drop(jitter);

        if !report.is_exhaustive() {
            continue;
        }
        proofs += 1;
        for _ in 0..REAL_RUNS {
            let script = case.script([(); 4].map(|()| rng.usize(..3)));
            let time = case.time(script.clone()).await;
            assert!(time <= report.worst_case(), "{case:?}: {time:?} against {report}");
            assert!(script.starts().len() <= report.most_attempts() as usize, "{case:?}");
        }
    }
    println!("{proofs} of {cases} cases were proved");
    assert!(proofs * 2 > cases, "only {proofs} of {cases} cases were proved");
}
