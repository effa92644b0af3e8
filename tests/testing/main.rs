//! The test kit.

mod script;
mod support;
mod verifier;
mod verifier_limits;
mod verifier_refusals;
