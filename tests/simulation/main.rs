//! The test kit's simulation of a crowd.

mod charts;
mod loads;
mod published;
mod recovery;
mod runs;
mod servers;
mod support;
