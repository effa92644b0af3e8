//! New settings for a running policy.

mod calls;
mod clones;
mod endpoints;
mod guards;
mod incomplete;

use persevere::{Policy, config::to_line};

fn read(line: &str) -> Policy {
    line.parse().unwrap()
}

fn line(policy: &Policy) -> String {
    to_line(policy).unwrap()
}
