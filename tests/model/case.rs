//! A random case: what each attempt does, and the settings of each operator.
//!
//! Times are whole milliseconds from a short list, so that exact ties are common.

use std::time::Duration;

use fastrand::Rng;

/// Milliseconds, as a length or since the case began.
pub type Ms = u64;

/// `Duration::MAX`.
pub const NEVER: Ms = Ms::MAX;

pub fn duration(ms: Ms) -> Duration {
    if ms == NEVER { Duration::MAX } else { Duration::from_millis(ms) }
}

pub fn millis(duration: Duration) -> Ms {
    duration.as_millis().try_into().unwrap_or(NEVER)
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// The way into a chain.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Source {
    Call,
    Lend,
    /// A plain future.
    Once,
    Feed,
    /// As `Resume`, but each connection gives the numbers from 0 on.
    Dial,
    Resume,
    /// One stream that takes the steps of all the plans in turn, and goes on after a failure.
    Reuse,
}

impl Source {
    pub fn is_stream(self) -> bool {
        matches!(self, Self::Feed | Self::Dial | Self::Resume | Self::Reuse)
    }

    pub fn connects(self) -> bool {
        matches!(self, Self::Dial | Self::Resume)
    }
}

/// What an attempt does next, and how long after it is first asked.
#[derive(Debug, Clone, Copy)]
pub enum Step {
    Give(Ms),
    Fail(Ms, u32),
    End(Ms),
}

impl Step {
    pub fn takes(self) -> Ms {
        let (Self::Give(ms) | Self::Fail(ms, _) | Self::End(ms)) = self;
        ms
    }
}

/// The steps of one attempt. If its source connects, that is the first step.
fn plan(rng: &mut Rng, source: Source, times: &[Ms]) -> Vec<Step> {
    let stream = source.is_stream();
    let items = if stream { rng.usize(..4) } else { 0 };
    let mut steps: Vec<_> = (0..items).map(|_| Step::Give(pick(rng, times))).collect();
    let takes = pick(rng, times);
    steps.push(match rng.u8(..3) {
        0 if source == Source::Feed || (source.connects() && items > 0) => Step::End(takes),
        0 if !stream => Step::Give(takes),
        _ => Step::Fail(takes, rng.u32(..4)),
    });
    steps
}

/// `fixed` or `linear`, with its limits.
#[derive(Debug, Clone, Copy)]
pub struct Waits {
    pub first: Ms,
    pub linear: bool,
    pub retries: u32,
    pub within: Ms,
}

impl Waits {
    fn random(rng: &mut Rng) -> Self {
        Self {
            first: pick(rng, &[0, 0, 0, 10, 10, 20, 30]),
            linear: rng.bool(),
            retries: pick(rng, &[0, 1, 2, 2, 3, 5, 70]),
            within: pick(rng, &[0, 30, 60, NEVER, NEVER, NEVER, NEVER]),
        }
    }
}

/// Which errors a filter matches.
#[derive(Debug, Clone, Copy)]
pub enum Filter {
    Any,
    Timeouts,
    Rejections,
    EvenFailures,
}

impl Filter {
    fn random(rng: &mut Rng) -> Self {
        use Filter::*;
        pick(rng, &[Any, Any, Any, Any, Timeouts, Rejections, EvenFailures])
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Arm {
    pub filter: Filter,
    /// A `Verdict::RetryAfter`.
    pub demand: Option<Ms>,
    /// Makes it a `Verdict::RetryExactly`.
    pub exactly: bool,
    pub waits: Waits,
}

impl Arm {
    fn random(rng: &mut Rng) -> Self {
        let demand = (rng.u8(..4) == 0).then(|| pick(rng, &[0, 10, 30, 60, NEVER]));
        Self {
            filter: Filter::random(rng),
            demand,
            exactly: rng.u8(..3) == 0,
            waits: Waits::random(rng),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Circuit {
    pub trip: u32,
    pub open_for: Ms,
    pub probes: u32,
    pub slow_after: Option<Ms>,
    /// Whether it trips just before the case begins.
    pub tripped: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Admission {
    pub takes: Ms,
    /// If it refuses, the wait that it asks for.
    pub refusal: Option<Ms>,
}

/// One method call on a chain.
#[derive(Debug, Clone, Copy)]
pub enum Op {
    Each(Ms),
    Total(Ms),
    TotalAt(Ms),
    AsAttempt,
    Retry(Arm),
    OrWhen(Arm),
    GiveUpEarly,
    ResetOnItem,
    ResetAfter(Ms),
    /// Draws on the case's one budget.
    Budget,
    /// Adds [`MAPPED`] to a failure.
    Map,
    /// Wraps a failure in an `Error`, and flattens that.
    Flatten,
    /// Fails a value with this remainder by 3, unless it is a beat, an event or the one that it failed last.
    Check(u32),
    /// Boxes each value.
    MapValue,
    /// Drops the values with this remainder by 3, beats and events too, but not a fallback's.
    FilterValue(u32),
    Repeat(Waits),
    Cancel(Ms),
    Stop(Ms),
    /// A `before_retry` whose hook takes this step.
    Before(Step),
    /// Retries until a value has this remainder by 3.
    Until(u32, Waits),
    /// Limits that grow by this much, for this many attempts.
    EachFrom(Ms, u32),
    Fatal(Filter),
    /// A hedge's `next_when`. It has no use for the arm's waits.
    Next(Arm),
    Fallback(Filter, Step),
    Hedge(Ms, u32),
    /// Its classifier takes failure 2 as a valid answer, and ignores failure 3.
    Breaker(Circuit),
    Healthy(Ms),
    Observe,
    Summary,
    Events,
    /// A real one with this limit. The model does not know it, so only the properties are checked.
    Bulkhead(u32),
    /// The same, with this interval.
    RateLimit(Ms),
    /// The same, over two endpoints that each have such a breaker and a bulkhead of one.
    Failover(Circuit),
    /// A guard, with the answers that it gives in turn.
    Guard([Admission; 3]),
    First(Ms),
    Connect(Ms),
    FailOnEnd,
    /// The stream that it falls back on takes this one step, and then ends.
    FallbackStream(Filter, Step),
    Heartbeat(Ms),
    /// Its number is that of its last item.
    Batch(usize, Ms),
    Debounce(Ms),
    Sample(Ms),
    UntilFirstItem,
    /// A `wake_on` whose signal comes at each multiple of this.
    Wake(Ms),
    FixedRate,
    ContinueWhen(Filter),
    FinishConnection,
    Propagate,
    /// No method: the whole chain is polled under a deadline that was propagated to it.
    Inherit(Ms),
}

pub const MAPPED: u32 = 100;
pub const CHECK_FAILURE: u32 = 8;
pub const LOST: u32 = 4_000_000;
pub const CONNECTED: u32 = 3_000_000;
pub const BEAT: u32 = 2_000_000;
pub const FALLBACK_VALUE: u32 = 1_000_000;

pub fn is_dropped(number: u32, unwanted: u32) -> bool {
    number % 3 == unwanted && number != FALLBACK_VALUE
}

impl Op {
    fn random(name: &str, rng: &mut Rng) -> Self {
        let short = pick(rng, &[0, 10, 10, 20, 20, 20, 30, 30, 40, NEVER]);
        let long = pick(rng, &[0, 2, 10, 20, 30, 40, 50, 60, 60, 80, 100, 150, NEVER]);
        match name {
            "Each" => Self::Each(short),
            "Total" => Self::Total(long),
            "TotalAt" => Self::TotalAt(long),
            "AsAttempt" => Self::AsAttempt,
            "Retry" => Self::Retry(Arm::random(rng)),
            "OrWhen" => Self::OrWhen(Arm::random(rng)),
            "GiveUpEarly" => Self::GiveUpEarly,
            "ResetOnItem" => Self::ResetOnItem,
            "ResetAfter" => Self::ResetAfter(short),
            "Budget" => Self::Budget,
            "Map" => Self::Map,
            "Flatten" => Self::Flatten,
            "Check" => Self::Check(rng.u32(..3)),
            "MapValue" => Self::MapValue,
            "FilterValue" => Self::FilterValue(rng.u32(..3)),
            "Repeat" => Self::Repeat(Waits::random(rng)),
            "Cancel" => Self::Cancel(long),
            "Stop" => Self::Stop(long),
            "Before" => Self::Before(pick(
                rng,
                &[Step::Give(0), Step::Give(short), Step::Give(short), Step::Fail(short, 6)],
            )),
            "Until" => Self::Until(rng.u32(..3), Waits::random(rng)),
            "EachFrom" => Self::EachFrom(pick(rng, &[0, 10, 10, 10, 20]), rng.u32(..4)),
            "Fatal" => Self::Fatal(Filter::random(rng)),
            "Next" => Self::Next(Arm::random(rng)),
            "Failover" => {
                let Self::Breaker(circuit) = Self::random("Breaker", rng) else { unreachable!() };
                Self::Failover(circuit)
            }
            "First" => Self::First(short),
            "Connect" => Self::Connect(short),
            "FailOnEnd" => Self::FailOnEnd,
            "Heartbeat" => Self::Heartbeat(short),
            "Fallback" | "FallbackStream" => {
                let answer = pick(rng, &[Step::Give(short), Step::Fail(short, 6)]);
                let op = if name == "Fallback" { Self::Fallback } else { Self::FallbackStream };
                op(Filter::random(rng), answer)
            }
            "Hedge" => Self::Hedge(short, rng.u32(..4)),
            "Breaker" | "BreakerByError" => Self::Breaker(Circuit {
                trip: rng.u32(1..4),
                open_for: short,
                probes: rng.u32(1..3),
                slow_after: pick(rng, &[None, None, Some(10), Some(20), Some(NEVER)]),
                tripped: rng.u8(..3) == 0,
            }),
            "Healthy" => Self::Healthy(short),
            "Summary" => Self::Summary,
            "Events" => Self::Events,
            "Bulkhead" => Self::Bulkhead(rng.u32(1..3)),
            "RateLimit" => Self::RateLimit(pick(rng, &[10, 30])),
            "Observe" => Self::Observe,
            "Guard" => Self::Guard([(); 3].map(|()| Admission {
                takes: pick(rng, &[0, 0, 0, 10, 20, 30, NEVER]),
                refusal: pick(rng, &[None, None, None, None, Some(0), Some(20)]),
            })),
            "Batch" => Self::Batch(rng.usize(1..5), short),
            "Debounce" => Self::Debounce(short),
            "Sample" => Self::Sample(short),
            "UntilFirstItem" => Self::UntilFirstItem,
            "Wake" => Self::Wake(pick(rng, &[5, 10, 25, 40])),
            "FixedRate" => Self::FixedRate,
            "ContinueWhen" => Self::ContinueWhen(Filter::random(rng)),
            "FinishConnection" => Self::FinishConnection,
            "Propagate" => Self::Propagate,
            "Inherit" => Self::Inherit(long.max(1)),
            _ => panic!("no operator is named {name}"),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Case {
    pub source: Source,
    /// One for each attempt, used round and round.
    pub plans: Vec<Vec<Step>>,
    /// From the top of the chain down.
    pub ops: Vec<Op>,
    /// The retries in the budget. Each call earns one more.
    pub allowance: u32,
}

impl Case {
    pub fn random(source: Source, names: &[&str], rng: &mut Rng) -> Self {
        let times: &[Ms] = match rng.u8(..6) {
            0 => &[0],
            // Enough for the uptimes that apply by default.
            1 if source.is_stream() => &[0, 10, 5000, 10_000, 30_000, 60_000],
            _ => &[0, 0, 0, 10, 10, 10, 20, 20, 30, 50, NEVER],
        };
        Self {
            source,
            plans: (0..rng.u8(1..5)).map(|_| plan(rng, source, times)).collect(),
            ops: names.iter().map(|name| Op::random(name, rng)).collect(),
            allowance: rng.u32(..4),
        }
    }

    pub fn holds_items(&self) -> bool {
        self.ops.iter().any(|op| matches!(op, Op::Batch(..) | Op::Debounce(_) | Op::Sample(_)))
    }

    pub fn reused_step(&self, taken: usize) -> Step {
        *self.plans.iter().flatten().cycle().nth(taken).unwrap()
    }

    pub fn plan(&self, attempt: u32) -> &[Step] {
        &self.plans[attempt as usize % self.plans.len()]
    }
}
