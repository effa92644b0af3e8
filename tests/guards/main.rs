//! Circuit breakers and retry budgets, on their own and in chains.

mod budget;
mod chains;
mod listeners;
mod new_settings;
mod permits;
mod rate_in_last;
mod registry;
mod rejections;
mod slow_calls;
mod support;
mod traces;
mod trips;
