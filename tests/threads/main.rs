//! The timers that chains share on a multi-thread runtime, which paused time does not reach. These
//! tests run on the real clock, so they assert outcomes and counts.

mod moves;
mod sharing;
mod stress;
mod support;
