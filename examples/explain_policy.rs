//! Checks a policy and prints what it will do.
//!
//! ```text
//! cargo run --features serde --example explain_policy -- policy.toml
//! cargo run --features serde --example explain_policy -- policy.json
//! cargo run --features serde --example explain_policy -- 'total=10s, attempt_timeout=2s'
//! cargo run --features serde --example explain_policy -- policy.toml --simulate 100 50
//! ```
//!
//! With no settings it explains the default policy. `--simulate` also runs them through an outage
//! and a stall. It may be followed by the calls a second and the server's mean latency in
//! milliseconds, which are 100 and 50 otherwise.

use std::{env, error::Error, fs, path::Path, process::ExitCode, time::Duration};

use persevere::testing::simulation::{Latency, Load, Server, Simulation};
use persevere::{Policy, config::to_line};

fn read(source: &str) -> Result<Policy, Box<dyn Error>> {
    // Editors on Windows may begin a file with a byte-order mark, which JSON does not allow.
    let file = || match fs::read_to_string(source) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(error) => Err(format!("cannot read {source}: {error}")),
    };
    let extension = Path::new(source).extension().unwrap_or_default().to_ascii_lowercase();
    Ok(match extension.to_str() {
        Some("toml") => toml::from_str(&file()?)?,
        Some("json") => serde_json::from_str(&file()?)?,
        _ => source.parse()?,
    })
}

/// The number at `index`, from 1 to `most`.
fn number(numbers: &[String], index: usize, what: &str, most: u32) -> Result<Option<u32>, String> {
    let parse = |text: &String| match text.parse() {
        Ok(number) if (1..=most).contains(&number) => Ok(number),
        _ => Err(format!("{what} must be a whole number from 1 to {most}, not {text:?}")),
    };
    numbers.get(index).map(parse).transpose()
}

/// `policy` gives a new one each time, so that no run starts with another's budget or breaker.
fn simulate(policy: impl Fn() -> Policy, rate: u32, latency: Duration) -> String {
    // Slow calls need a longer story.
    let unit = Duration::from_secs(10).max(latency * 10);
    let (fault, patience) = (unit..unit * 2, unit * 3);
    let workers = (f64::from(rate) * latency.as_secs_f64() / 0.7).ceil() as u32;
    let capacity = (f64::from(workers) / latency.as_secs_f64()) as u32;
    let server = Server::new(Latency::uniform(latency / 2..=latency * 3 / 2)).workers(workers);
    let (down, stalled) = (server.clone().outage(fault.clone()), server.stall(fault));

    let simulation = Simulation::new(Load::open(rate), unit * 9).clients(1, policy);
    let outage = simulation.run(async |policy| policy.run(|| down.call()).await);
    let call = async |policy: &Policy| policy.run(|| stalled.call()).await;
    let stall = simulation.run(call);
    let highest = match simulation.highest_load(1..=capacity, patience, call) {
        Some(load) => format!("at up to {load} calls a second"),
        None => "at no load".to_owned(),
    };
    format!(
        "One client makes {rate} calls a second. The server takes about {latency:?} for each, and \
         can answer {capacity} a second.\n\n\
         It refuses all requests for {unit:?}:\n{outage}\n\n\
         It stalls for {unit:?}, and then finishes abandoned work too:\n{stall}\n\n\
         The calls recover from that stall within {patience:?} {highest}."
    )
}

fn explain(arguments: &[String]) -> Result<String, Box<dyn Error>> {
    let mut parts = arguments.split(|argument| argument == "--simulate");
    let (sources, numbers) = (parts.next().unwrap_or_default(), parts.next());
    if sources.len() > 1 || numbers.is_some_and(|it| it.len() > 2) || parts.next().is_some() {
        return Err("usage: explain_policy [SETTINGS] [--simulate [CALLS [LATENCY]]]".into());
    }
    let read = || sources.first().map_or_else(|| Ok(Policy::default()), |source| read(source));
    let policy = read()?;
    let mut text = format!("{}\n\n{}", to_line(&policy)?, policy.explain());
    if let Some(numbers) = numbers {
        let rate = number(numbers, 0, "the calls a second", 5000)?.unwrap_or(100);
        let latency = number(numbers, 1, "the latency", 10_000)?.unwrap_or(50);
        let again = || read().expect("the settings could be read a moment ago");
        text += "\n\n";
        text += &simulate(again, rate, Duration::from_millis(latency.into()));
    }
    Ok(text)
}

fn main() -> ExitCode {
    match explain(&Vec::from_iter(env::args().skip(1))) {
        Ok(explanation) => {
            println!("{explanation}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

#[test]
fn a_simulation_runs_the_settings_that_are_given() {
    let stall = |settings: &str| {
        let text = explain(&[settings, "--simulate", "10", "500"].map(String::from)).unwrap();
        text.split("It stalls").nth(1).unwrap().to_owned()
    };
    assert!(stall("attempt_timeout=2s, retries=0").contains("; recovered in"));
    assert!(stall("attempt_timeout=2s, budget=off").contains("; not recovered"));
}

#[test]
fn a_bad_number_is_named() {
    let error = explain(&["--simulate", "0"].map(String::from)).unwrap_err().to_string();
    assert_eq!(error, r#"the calls a second must be a whole number from 1 to 5000, not "0""#);
}
