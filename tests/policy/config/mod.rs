mod any_text;
mod limits;
mod other_crates;
mod reading;
mod refusals;
mod round_trips;
mod secrets;
mod spellings;

use persevere::{Policy, config::to_line};

/// A policy's settings in the one form that they are written in.
fn canonical(policy: &Policy) -> String {
    to_line(policy).unwrap()
}

fn json(text: &str) -> Result<Policy, serde_json::Error> {
    serde_json::from_str(text)
}
