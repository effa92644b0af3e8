//! Circuit breakers and retry budgets, on their own and in chains.

mod support;
mod traces;
