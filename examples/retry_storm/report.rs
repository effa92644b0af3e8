//! Counting what happened in each second, and printing it.

use std::ops::Range;
use std::time::Duration;

use crate::scenario::{CLIENTS, Defence, RUN};
use crate::server::{CAPACITY, OUTAGE};

const SECONDS: Range<u64> = 0..RUN.as_secs();
const SECONDS_A_ROW: u64 = 2;
const BAR_WIDTH: usize = 14;

#[derive(Clone, Copy, Default)]
struct Second {
    requests: u64,
    calls: u64,
    successes: u64,
}

#[derive(Clone)]
pub struct Record {
    defence: Defence,
    seconds: Vec<Second>,
}

impl Record {
    pub fn new(defence: Defence) -> Self {
        // One more, for what happens in the run's very last instant.
        Self { defence, seconds: vec![Second::default(); SECONDS.end as usize + 1] }
    }

    /// An attempt reached the server.
    pub fn request(&mut self, at: Duration) {
        self.seconds[at.as_secs() as usize].requests += 1;
    }

    /// A call ended, after all its attempts.
    pub fn call(&mut self, at: Duration, succeeded: bool) {
        let second = &mut self.seconds[at.as_secs() as usize];
        second.calls += 1;
        second.successes += u64::from(succeeded);
    }

    fn sum(&self, seconds: &Range<u64>, count: fn(&Second) -> u64) -> u64 {
        self.seconds[seconds.start as usize..seconds.end as usize].iter().map(count).sum()
    }

    /// Requests a second.
    pub fn load(&self, seconds: Range<u64>) -> u64 {
        self.sum(&seconds, |second| second.requests) / (seconds.end - seconds.start)
    }

    fn success_percent(&self, seconds: Range<u64>) -> f64 {
        let calls = self.sum(&seconds, |second| second.calls).max(1);
        100.0 * self.sum(&seconds, |second| second.successes) as f64 / calls as f64
    }

    /// From the end of the outage until 99% of calls succeed in every second that follows.
    pub fn seconds_to_recover(&self) -> Option<u64> {
        let is_healthy = |second: &u64| self.success_percent(*second..second + 1) >= 99.0;
        (OUTAGE.end..SECONDS.end)
            .rev()
            .take_while(is_healthy)
            .last()
            .map(|second| second - OUTAGE.end)
    }
}

pub fn print(records: &[Record]) {
    let row = |label: &str, cell: &dyn Fn(&Record) -> String| {
        let cells: String = records.iter().map(|record| format!("{:<22}", cell(record))).collect();
        println!("{label:<18}{}", cells.trim_end());
    };
    let rows = || SECONDS.step_by(SECONDS_A_ROW as usize).map(|start| start..start + SECONDS_A_ROW);
    let peak =
        rows().flat_map(|seconds| records.iter().map(move |record| record.load(seconds.clone())));
    let full_bar = peak.fold(1, u64::max);

    println!("{CLIENTS} clients call a server that can answer {CAPACITY} requests a second.");
    println!(
        "It stalls from {}s to {}s. Each column adds a defence to the one before it.\n",
        OUTAGE.start, OUTAGE.end
    );
    row("requests a second", &|record| format!("{:?}", record.defence));
    for seconds in rows() {
        let state = if OUTAGE.contains(&seconds.start) { "stalled" } else { "" };
        row(&format!("{:>3}s {state}", seconds.start), &|record| {
            let load = record.load(seconds.clone());
            format!("{load:<5}{}", "#".repeat((load * BAR_WIDTH as u64 / full_bar) as usize))
        });
    }
    println!();
    row("load in the stall", &|record| format!("{} a second", record.load(OUTAGE)));
    row("calls answered", &|record| record.sum(&SECONDS, |second| second.successes).to_string());
    row("success rate", &|record| format!("{:.1}%", record.success_percent(SECONDS)));
    row("time to recover", &|record| match record.seconds_to_recover() {
        Some(seconds) => format!("{seconds}s"),
        None => format!("not in {}s", SECONDS.end - OUTAGE.end),
    });
    println!(
        "\nA guard fails calls quickly, so clients make more of them: read the success rate beside the calls answered."
    );
}
