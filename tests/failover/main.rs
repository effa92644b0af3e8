//! Endpoints, on the paused clock.

mod support;

mod choice;
mod crowd;
mod errors;
mod hangs;
mod hedges;
mod retries;
mod streams;
