//! OpenTelemetry metrics for [`persevere`]'s calls and circuit breakers.
//!
//! The [manual](persevere::manual::telemetry) shows the setup, and lists the attributes' values.
//!
//! ```
//! use opentelemetry::metrics::MeterProvider;
//! use persevere::Policy;
//! use persevere::breaker::{CircuitBreaker, Trip};
//! use persevere_otel::Metrics;
//!
//! # let provider = opentelemetry_sdk::metrics::SdkMeterProvider::default();
//! let metrics = Metrics::new(&provider.meter("shop"));
//! let breaker = CircuitBreaker::builder(Trip::consecutive(5))
//!     .name("billing")
//!     .listener(metrics.breaker_listener())
//!     .build();
//! let policy = Policy::default().circuit_breaker(&breaker).observe("billing", metrics.clone());
//! ```
//!
//! | Instrument | Counts | Attributes |
//! |---|---|---|
//! | `persevere.attempts` | attempts, as they end | `name`, `outcome` |
//! | `persevere.retries` | retries, as their waits begin | `name`, `cause` |
//! | `persevere.calls` | whole calls | `name`, `outcome`, and `reason` if a retry or the total stopped it |
//! | `persevere.call.duration` | the seconds of whole calls, as a histogram | `name`, `outcome`, and `error.type` if it ended with an error |
//! | `persevere.budget.remaining` | the retries that a retry budget has left as each retry is scheduled, as a histogram | `name` |
//! | `persevere.budget.wait` | the seconds of waits for a retry budget, as a histogram | `name` |
//! | `persevere.guard.refusals` | calls that a bulkhead, a rate limiter or another guard refused | `name`, `guard` |
//! | `persevere.guard.wait` | the seconds of waits for such a guard, as a histogram | `name` |
//! | `persevere.breaker.rejections` | refused calls | `key`, `state` |
//! | `persevere.breaker.state_changes` | changes of state | `key`, `from`, `state` |
//!
//! `error.type` is the [label](persevere::ErrorKind::label) of the error's kind, such as `failed`
//! or `total_timeout`. A call that succeeded or was dropped has none.
//!
//! No error's text becomes an attribute, and names and keys are [limited](Metrics::with_limit).
//!
//! The `Meter` of opentelemetry 0.33 is the only foreign type in the API.

mod labels;
mod names;

use std::{fmt, sync::Arc};

use names::Names;
use opentelemetry::{
    KeyValue,
    metrics::{Counter, Histogram, Meter},
};
use persevere::{
    breaker::{self, State},
    observe::{Event, Observer, Outcome},
};

/// The SDK's default buckets suit milliseconds, and a call with retries can last an hour.
const BUCKETS_IN_SECONDS: [f64; 17] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0,
    3600.0,
];

/// Records metrics about calls and breakers. It is an [`Observer`] for policies and chains, and
/// makes listeners for breakers. Clones share the instruments, so make one for the whole program.
///
/// ```
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// # use opentelemetry::metrics::MeterProvider;
/// # use opentelemetry_sdk::metrics::{InMemoryMetricExporter, SdkMeterProvider};
/// let exporter = InMemoryMetricExporter::default();
/// let provider = SdkMeterProvider::builder().with_periodic_exporter(exporter.clone()).build();
/// let metrics = persevere_otel::Metrics::new(&provider.meter("shop"));
///
/// let policy = persevere::Policy::default().observe("billing", metrics.clone());
/// policy.run(|| async { "paid" }).await.unwrap();
///
/// provider.force_flush().unwrap();
/// let exported = exporter.get_finished_metrics().unwrap();
/// let mut recorded = exported[0].scope_metrics().flat_map(|scope| scope.metrics());
/// assert!(recorded.any(|metric| metric.name() == "persevere.call.duration"));
/// # }
/// ```
#[derive(Clone)]
pub struct Metrics(Arc<Instruments>);

struct Instruments {
    attempts: Counter<u64>,
    retries: Counter<u64>,
    calls: Counter<u64>,
    duration: Histogram<f64>,
    budget_left: Histogram<u64>,
    budget_wait: Histogram<f64>,
    refusals: Counter<u64>,
    queue_wait: Histogram<f64>,
    rejections: Counter<u64>,
    state_changes: Counter<u64>,
    names: Names,
    keys: Names,
    guards: Names,
}

impl Metrics {
    /// Makes the instruments on `meter`, for up to 100 names, breaker keys and guards each.
    ///
    /// A meter from `opentelemetry::global` records nothing if it was fetched before the provider
    /// was set.
    pub fn new(meter: &Meter) -> Self {
        Self::with_limit(meter, 100)
    }

    /// [`new`](Self::new) for up to `limit` names, and as many breaker keys and guards.
    ///
    /// The first that are seen get series of their own. Later ones are counted together, with
    /// `overflow = true` in place of `name`, `key` or `guard`. The number of series therefore stays
    /// bounded even if keys come from requests.
    pub fn with_limit(meter: &Meter, limit: u32) -> Self {
        let counter = |name, unit, description| {
            meter.u64_counter(name).with_unit(unit).with_description(description).build()
        };
        let seconds = |name, description| {
            let histogram = meter.f64_histogram(name).with_unit("s").with_description(description);
            histogram.with_boundaries(BUCKETS_IN_SECONDS.into()).build()
        };
        Self(Arc::new(Instruments {
            attempts: counter("persevere.attempts", "{attempt}", "Attempts that have ended"),
            retries: counter("persevere.retries", "{retry}", "Retries that were scheduled"),
            calls: counter("persevere.calls", "{call}", "Calls that have ended"),
            duration: seconds(
                "persevere.call.duration",
                "The time of a call, with all its attempts and waits",
            ),
            budget_left: meter
                .u64_histogram("persevere.budget.remaining")
                .with_unit("{retry}")
                .with_description("What a retry budget had left when a retry was scheduled")
                .build(),
            budget_wait: seconds(
                "persevere.budget.wait",
                "The time that a retry waited for a budget",
            ),
            refusals: counter("persevere.guard.refusals", "{call}", "Calls that a guard refused"),
            queue_wait: seconds("persevere.guard.wait", "The time that a call waited for a guard"),
            rejections: counter(
                "persevere.breaker.rejections",
                "{call}",
                "Calls that a breaker refused",
            ),
            state_changes: counter(
                "persevere.breaker.state_changes",
                "{change}",
                "Changes of a breaker's state",
            ),
            names: Names::new("name", limit),
            keys: Names::new("key", limit),
            guards: Names::new("guard", limit),
        }))
    }

    /// A listener for a [breaker](breaker::CircuitBreaker::add_listener), its
    /// [settings](breaker::CircuitBreakerBuilder::listener) or a
    /// [registry](breaker::CircuitBreakers::add_listener). Add it to each only once.
    ///
    /// ```
    /// # use opentelemetry::metrics::MeterProvider;
    /// # use opentelemetry_sdk::metrics::{InMemoryMetricExporter, SdkMeterProvider};
    /// # let exporter = InMemoryMetricExporter::default();
    /// # let provider = SdkMeterProvider::builder().with_periodic_exporter(exporter.clone()).build();
    /// use persevere::breaker::{CircuitBreaker, CircuitBreakers, Trip};
    ///
    /// let metrics = persevere_otel::Metrics::new(&provider.meter("shop"));
    /// let hosts = CircuitBreakers::<String>::new(CircuitBreaker::builder(Trip::consecutive(1)));
    /// hosts.add_listener(metrics.breaker_listener());
    ///
    /// hosts.get("example.org").try_acquire()?.failure("connection refused");
    /// # provider.force_flush()?;
    /// # let exported = exporter.get_finished_metrics()?;
    /// # let mut recorded = exported[0].scope_metrics().flat_map(|scope| scope.metrics());
    /// assert!(recorded.any(|metric| metric.name() == "persevere.breaker.state_changes"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn breaker_listener(
        &self,
    ) -> impl Fn(&breaker::BreakerEvent<'_>) + Clone + Send + Sync + use<> {
        let metrics = self.clone();
        move |event| metrics.on_breaker_event(event)
    }

    fn on_breaker_event(&self, event: &breaker::BreakerEvent<'_>) {
        let Instruments { rejections, state_changes, keys, .. } = &*self.0;
        let state = |attribute, state: breaker::State| KeyValue::new(attribute, state.label());
        match *event {
            breaker::BreakerEvent::StateChanged { name, from, to, .. } => {
                state_changes
                    .add(1, &[keys.attribute(name), state("from", from), state("state", to)]);
            }
            breaker::BreakerEvent::Rejected { name, rejection, .. } => {
                let now =
                    if rejection.retry_after().is_none() { State::HalfOpen } else { State::Open };
                rejections.add(1, &[keys.attribute(name), state("state", now)]);
            }
            _ => {}
        }
    }
}

impl Observer for Metrics {
    fn on_event(&self, name: &str, event: &Event<'_>) {
        let Instruments { attempts, retries, calls, duration, names, .. } = &*self.0;
        let ended =
            |outcome| [names.attribute(name), KeyValue::new("outcome", labels::outcome(outcome))];
        match event {
            Event::AttemptEnded { outcome, .. } => attempts.add(1, &ended(outcome)),
            Event::RetryScheduled { cause, budget_left, .. } => {
                retries
                    .add(1, &[names.attribute(name), KeyValue::new("cause", cause.kind().label())]);
                if let &Some(left) = budget_left {
                    self.0.budget_left.record(left.into(), &[names.attribute(name)]);
                }
            }
            Event::BudgetWaited { waited, .. } => {
                self.0.budget_wait.record(waited.as_secs_f64(), &[names.attribute(name)]);
            }
            Event::Queued { waited, .. } => {
                self.0.queue_wait.record(waited.as_secs_f64(), &[names.attribute(name)]);
            }
            Event::Refused { refusal, .. } => {
                let guard = self.0.guards.attribute(refusal.guard());
                self.0.refusals.add(1, &[names.attribute(name), guard]);
            }
            Event::Finished { outcome, elapsed, .. } => {
                let attributes = ended(outcome);
                if let Some(error_type) = labels::error_type(outcome) {
                    let [name, outcome] = attributes.clone();
                    let error_type = KeyValue::new("error.type", error_type);
                    duration.record(elapsed.as_secs_f64(), &[name, outcome, error_type]);
                } else {
                    duration.record(elapsed.as_secs_f64(), &attributes);
                }
                if let Outcome::Failed(failure) = outcome
                    && let Some(reason) = failure.stop_reason()
                {
                    let [name, outcome] = attributes;
                    calls.add(1, &[name, outcome, KeyValue::new("reason", reason.label())]);
                } else {
                    calls.add(1, &attributes);
                }
            }
            _ => {}
        }
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}

// The manual page is the readme, whose path differs between a checkout and a package.
#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct TelemetryPage;
