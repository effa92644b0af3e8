//! Circuit breakers and retry budgets, on their own and in chains.

mod budget;
mod chains;
mod listeners;
mod permits;
mod registry;
mod rejections;
mod support;
mod traces;
mod trips;
