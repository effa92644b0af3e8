//! The test kit.

mod explore;
mod explore_jitter;
mod explore_scripts;
mod explore_soundness;
mod explore_spread;
mod explore_streams;
mod hold_clock;
mod pictures;
mod script;
mod script_wrap;
mod seed;
mod support;
mod timeline;
mod verifier;
mod verifier_limits;
mod verifier_refusals;
