//! The scheduler. Each group of modules below imports only from itself and the groups before it.

// Helpers that know nothing of a scheduler.
mod pacing;
mod wait;
mod warnings;

// The scheduler and its settings.
mod builder;

// One call of the handler or the hook.
mod completion;
mod handler;
mod hook;
mod supervise;

// Many calls, and the database work for them.
mod batch;
mod run;
mod watchdog;
mod worker;

pub use self::builder::Scheduler;
