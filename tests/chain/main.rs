//! Chains on the paused clock, one module for each operator or topic.

mod everyday_shapes;
mod reactor_traces;
