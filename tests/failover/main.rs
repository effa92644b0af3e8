//! Endpoints, on the paused clock.

mod support;

mod choice;
mod costs;
mod crowd;
mod errors;
mod hangs;
mod hedges;
mod left_out;
mod retries;
mod streams;
