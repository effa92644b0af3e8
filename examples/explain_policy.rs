//! Checks a policy and prints what it will do.
//!
//! ```text
//! cargo run --features serde --example explain_policy -- policy.toml
//! cargo run --features serde --example explain_policy -- policy.json
//! cargo run --features serde --example explain_policy -- 'total=10s, attempt_timeout=2s'
//! ```
//!
//! With no argument it explains the default policy.

use std::{env, error::Error, fs, path::Path, process::ExitCode};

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

fn explain(source: Option<String>) -> Result<String, Box<dyn Error>> {
    let policy = source.map_or_else(|| Ok(Policy::default()), |source| read(&source))?;
    Ok(format!("{}\n\n{}", to_line(&policy)?, policy.explain()))
}

fn main() -> ExitCode {
    match explain(env::args().nth(1)) {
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
