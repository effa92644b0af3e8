use std::{fmt, num::NonZero, ops::RangeInclusive, time::Duration};

use super::{
    Plan, Policy, Pretty, Warning,
    forecast::{End, Forecast},
};
use crate::failover::Members;
use crate::{
    breaker::{CircuitBreakerBuilder, trip::Rule},
    budget::RetryBudgetBuilder,
    guard::{BulkheadBuilder, RateLimiter, RateLimiterBuilder, RateLimiters},
};

/// How many different waits are printed.
const WAITS_SHOWN: usize = 12;

impl Policy {
    /// Works out the waits, the most attempts and the longest time of a call, and finds settings
    /// that conflict. Log it at start-up: it walks the whole schedule.
    ///
    /// ```
    /// use persevere::{Policy, schedule::exponential};
    /// use std::time::Duration;
    ///
    /// let policy = Policy::new(Duration::from_secs(10))
    ///     .attempt_timeout(Duration::from_secs(2))
    ///     .schedule(exponential(Duration::from_secs(1)).retries(5));
    ///
    /// assert_eq!(
    ///     policy.explain().to_string(),
    ///     "worst case: 10s\n\
    ///      attempts: at most 4, of up to 2s each\n\
    ///      waits: 1s, 2s, 4s\n\
    ///      budget: 100 retries, refilled by 20% of answered calls and 2 a second; \
    ///      in a crowd, a retry may wait for it while the total lasts\n\
    ///      warning: the total has room for at most 3 of the 5 retries",
    /// );
    /// ```
    pub fn explain(&self) -> Explanation {
        self.plan().explain()
    }
}

impl Plan {
    fn explain(&self) -> Explanation {
        let forecast = Forecast::of(self);
        let settings = self.settings();
        let budget = self.budget.get().filter(|_| !forecast.waits.is_empty());
        let endpoints = self.shared().endpoints.as_deref();
        let of_endpoints = (endpoints.and_then(|it| it.default_breakers().next()))
            .map(|it| self.shared().breaker_settings().unwrap_or_else(|| it.settings()));
        let breaker = settings.breaker.as_ref().filter(|_| endpoints.is_none());
        let breakers = settings.breakers.as_ref().filter(|_| endpoints.is_none());
        let parts = [
            ("streams", describe_streams(self)),
            ("breaker", breaker.map(|it| describe_breaker(&it.settings()))),
            ("breakers by key", breakers.map(|it| describe_breaker(&it.settings()))),
            ("breakers by endpoint", of_endpoints.as_ref().map(describe_breaker)),
            ("failover", endpoints.map(|it| describe_failover(it, self))),
            ("budget", budget.map(|it| describe_budget(&it.settings()))),
            ("bulkhead", settings.bulkhead.map(|it| describe_bulkhead(&it.settings()))),
            ("bulkheads by key", settings.bulkheads.map(|it| describe_bulkhead(&it.settings()))),
            ("rate limit", rates(settings.rate_limit.iter().map(RateLimiter::settings))),
            ("rate limits by key", rates(settings.rate_limits.iter().map(RateLimiters::settings))),
            ("custom guards", NonZero::new(self.shared().guards.len()).map(|n| n.to_string())),
        ];
        Explanation {
            warnings: Warning::all(self, &forecast),
            forecast,
            attempt_timeout: self.attempt_timeout,
            parts: parts.into_iter().filter_map(|(name, text)| Some((name, text?))).collect(),
        }
    }
}

fn rates(all: impl Iterator<Item = RateLimiterBuilder>) -> Option<String> {
    all.map(|it| describe_rate(&it)).reduce(|earlier, next| format!("{earlier}; and {next}"))
}

/// The bounds of a call under a [`Policy`], from [`Policy::explain`]. It displays as a few lines.
///
/// A filter, a breaker or the budget may end a call sooner. In a crowd a retry can wait for the
/// budget, and then only the total bounds the call. A wait that a [`Verdict`](crate::Verdict)
/// or an open circuit demands may be as long as the schedule's or longer. Jitter then adds to it,
/// and only the total bounds the call. The bounds hold for a schedule of your own if its waits do
/// not shrink as [`Step::random`](crate::schedule::Step::random), `elapsed` or `previous` grow.
///
/// ```
/// # use {persevere::schedule::*, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// let policy = persevere::Policy::new(secs(60)).attempt_timeout(secs(5));
/// let explanation = policy.schedule(fixed(secs(1)).retries(2)).explain();
///
/// assert_eq!(explanation.most_attempts(), Some(3));
/// assert_eq!(explanation.worst_case(), Some(secs(5 + 1 + 5 + 1 + 5)));
/// assert!(explanation.warnings().is_empty());
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Explanation {
    forecast: Forecast,
    attempt_timeout: Option<Duration>,
    parts: Vec<(&'static str, String)>,
    warnings: Vec<Warning>,
}

impl Explanation {
    /// The shortest and the longest wait before each retry that can happen, up to 100,000 of them.
    pub fn waits(&self) -> &[RangeInclusive<Duration>] {
        &self.forecast.waits
    }

    /// The attempts of a call in which each fails at once and every wait is its shortest. `None`
    /// if that is more than 100,000 retries.
    pub fn most_attempts(&self) -> Option<u32> {
        let first = u32::from(!self.forecast.worst_case.is_zero());
        (self.forecast.end != End::TooManyToCount).then_some(self.waits().len() as u32 + first)
    }

    /// The time that no call exceeds, unless it waits for the budget or for what is demanded. `None` if nothing bounds it.
    pub fn worst_case(&self) -> Option<Duration> {
        Some(self.forecast.worst_case).filter(|&time| time < Duration::MAX)
    }

    /// Settings that conflict. A sound policy has none.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    fn write_waits(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut runs = self.waits().chunk_by(|a, b| a == b).peekable();
        for shown in 0..WAITS_SHOWN {
            let Some(run) = runs.next() else { break };
            let (shortest, longest) = (*run[0].start(), *run[0].end());
            write!(f, "{}{}", if shown == 0 { "\nwaits: " } else { ", " }, Pretty(shortest))?;
            if longest != shortest {
                write!(f, " to {}", Pretty(longest))?;
            }
            if run.len() > 1 && (runs.peek().is_some() || self.most_attempts().is_some()) {
                write!(f, " ({} times)", run.len())?;
            }
        }
        if runs.peek().is_some() || self.most_attempts().is_none() {
            f.write_str(" and so on")?;
        }
        Ok(())
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.worst_case() {
            Some(time) => writeln!(f, "worst case: {}", Pretty(time))?,
            None => writeln!(f, "worst case: no limit")?,
        }
        match self.most_attempts() {
            Some(most) => write!(f, "attempts: at most {most}")?,
            None => write!(f, "attempts: can be more than {}", self.waits().len())?,
        }
        if let Some(limit) = self.attempt_timeout {
            write!(f, ", of up to {} each", Pretty(limit))?;
        }
        self.write_waits(f)?;
        self.parts.iter().try_for_each(|(name, text)| write!(f, "\n{name}: {text}"))?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {warning}"))
    }
}

fn describe_streams(plan: &Plan) -> Option<String> {
    plan.idle_timeout.or(plan.first_item_timeout)?;
    let limits = [
        ("connecting", plan.attempt_timeout),
        ("first item", plan.first_item_timeout),
        ("silence", plan.idle_timeout),
        ("each outage", Some(plan.longest_outage()).filter(|&limit| limit < Duration::MAX)),
    ];
    let describe = |(name, limit): (_, Option<_>)| Some(format!("{name} up to {}", Pretty(limit?)));
    Some(Vec::from_iter(limits.into_iter().filter_map(describe)).join(", "))
}

fn describe_failover(members: &Members, plan: &Plan) -> String {
    let names = Vec::from_iter(members.list.iter().map(|member| &*member.name)).join(", ");
    let limit = if plan.attempt_timeout.is_none() {
        "; an attempt may be cut to leave time for the next"
    } else {
        ""
    };
    format!("{names}; a retry at an untried endpoint does not wait{limit}")
}

fn describe_breaker(settings: &CircuitBreakerBuilder) -> String {
    let trip = match settings.trip.0 {
        Rule::Consecutive { failures } => format!("failures in a row reach {failures}"),
        Rule::InLast { failures, calls } => format!("{failures} of the last {calls} attempts fail"),
        Rule::InPeriod { failures, period } => {
            format!("failures in {} reach {failures}", Pretty(period))
        }
        Rule::Rate { percent, min_calls, period } => {
            format!("{percent}% of {min_calls} or more attempts in {} fail", Pretty(period))
        }
        Rule::RateInLast { percent, min_calls, calls } => {
            format!("{percent}% of the last {calls} attempts fail, once there are {min_calls}")
        }
    };
    match settings.open_for {
        Duration::MAX => format!("opens until it is reset when {trip}"),
        period => format!("opens for {} when {trip}", Pretty(period)),
    }
}

fn describe_budget(budget: &RetryBudgetBuilder) -> String {
    let &RetryBudgetBuilder { percent, floor_per_second, .. } = budget;
    let (reserve, earned) =
        (budget.clone().build().remaining(), format!("{percent}% of answered calls"));
    match reserve {
        0 => format!("retries for {earned}"),
        _ => format!(
            "{reserve} retries, refilled by {earned} and {floor_per_second} a second; \
             in a crowd, a retry may wait for it while the total lasts"
        ),
    }
}

fn describe_bulkhead(settings: &BulkheadBuilder) -> String {
    let limit = match settings.bounds {
        Some((min, max)) => format!("{min} to {max} at once, starting from {}", settings.limit),
        None => format!("{} at once", settings.limit),
    };
    let who = match settings.max_queue {
        0 | u32::MAX => "others".to_owned(),
        most => format!("up to {most} others"),
    };
    format!("{limit}; {}", describe_wait(&who, settings.longest_wait()))
}

fn describe_rate(settings: &RateLimiterBuilder) -> String {
    let &RateLimiterBuilder { calls, period, burst, max_wait, .. } = settings;
    let spacing =
        if burst > 1 { format!("in bursts of up to {burst}") } else { "evenly spaced".into() };
    let wait = describe_wait("others", max_wait.unwrap_or(Duration::MAX));
    format!("{calls} in {}, {spacing}; {wait}", Pretty(period))
}

fn describe_wait(who: &str, longest: Duration) -> String {
    match longest {
        Duration::ZERO => "others are refused".to_owned(),
        Duration::MAX => format!("{who} wait while the total lasts"),
        longest => format!("{who} wait for at most {}", Pretty(longest)),
    }
}
