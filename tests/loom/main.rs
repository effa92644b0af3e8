//! Every interleaving of the races of the guards and the shared timer, explored by loom.
//!
//! This binary compiles their real source files over a `base` whose locks and atomics are loom's.
//! So the models need no special flag, and run with every other test.
#![allow(dead_code, unused_imports, reason = "the models use only a part of the library's source")]

#[path = "../../src/primitives/breaker/mod.rs"]
mod breaker;
#[path = "../../src/primitives/budget/mod.rs"]
mod budget;
#[path = "../../src/primitives/guard/mod.rs"]
mod guard;
#[path = "../../src/primitives/registry/mod.rs"]
mod registry;
#[path = "../../src/engine/timer/waiters.rs"]
mod waiters;

mod base;
mod limits;
mod models;
mod timer;
