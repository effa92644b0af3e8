//! What the SDK's in-memory exporter receives.

use std::time::Duration;

use opentelemetry::{KeyValue, metrics::MeterProvider};
use opentelemetry_sdk::metrics::{
    InMemoryMetricExporter, SdkMeterProvider,
    data::{AggregatedMetrics, MetricData},
};
use persevere::{
    Policy,
    breaker::{CircuitBreaker, CircuitBreakers, Trip},
    prelude::*,
    schedule::fixed,
    testing::Script,
};
use persevere_otel::Metrics;
use tokio::time::{sleep, timeout};

fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

struct Rig {
    exporter: InMemoryMetricExporter,
    provider: SdkMeterProvider,
    metrics: Metrics,
}

impl Rig {
    fn new(limit: u32) -> Self {
        let exporter = InMemoryMetricExporter::default();
        let provider = SdkMeterProvider::builder().with_periodic_exporter(exporter.clone()).build();
        Self { metrics: Metrics::with_limit(&provider.meter("test"), limit), exporter, provider }
    }

    /// Each series of `instrument` as its attributes and its value, in order.
    fn series(&self, instrument: &str) -> Vec<String> {
        self.provider.force_flush().unwrap();
        let latest = self.exporter.get_finished_metrics().unwrap().pop().unwrap();
        let mut all = latest.scope_metrics().flat_map(|scope| scope.metrics());
        let metric = all.find(|metric| metric.name() == instrument).expect(instrument);
        let mut series: Vec<_> = match metric.data() {
            AggregatedMetrics::U64(MetricData::Sum(sum)) => (sum.data_points())
                .map(|point| format!("{}: {}", text(point.attributes()), point.value()))
                .collect(),
            AggregatedMetrics::U64(MetricData::Histogram(histogram)) => (histogram.data_points())
                .map(|point| format!("{}: at least {:?}", text(point.attributes()), point.min()))
                .collect(),
            AggregatedMetrics::F64(MetricData::Histogram(histogram)) => (histogram.data_points())
                .map(|point| {
                    let bucket = point.bucket_counts().position(|count| count > 0).unwrap();
                    let bound = point.bounds().nth(bucket).unwrap();
                    let (sum, unit) = (point.sum(), metric.unit());
                    format!("{}: {sum}{unit}, in the bucket to {bound}", text(point.attributes()))
                })
                .collect(),
            other => panic!("{other:?}"),
        };
        series.sort();
        series
    }
}

fn text<'a>(attributes: impl Iterator<Item = &'a KeyValue>) -> String {
    let mut pairs: Vec<_> = attributes.map(|pair| format!("{}={}", pair.key, pair.value)).collect();
    pairs.sort();
    pairs.join(" ")
}

#[tokio::test(start_paused = true)]
async fn a_call_counts_its_attempts_retries_outcome_and_duration() {
    let rig = Rig::new(10);
    let policy = Policy::default().attempt_timeout(secs(2)).schedule(fixed(secs(1)));
    let script = Script::new().fail_after(secs(0), 503).fail_after(secs(0), 500);
    let script = script.succeed_after(secs(3600), ()).succeed_after(secs(1), ());
    policy.observe("billing", rig.metrics.clone()).run(|| script.call()).await.unwrap();

    assert_eq!(
        rig.series("persevere.attempts"),
        [
            "name=billing outcome=attempt_timeout: 1",
            "name=billing outcome=failed: 2",
            "name=billing outcome=success: 1",
        ]
    );
    assert_eq!(
        rig.series("persevere.retries"),
        ["cause=attempt_timeout name=billing: 1", "cause=failed name=billing: 2"]
    );
    assert_eq!(rig.series("persevere.calls"), ["name=billing outcome=success: 1"]);
    assert_eq!(
        rig.series("persevere.call.duration"),
        ["name=billing outcome=success: 6s, in the bucket to 10"]
    );
}

#[tokio::test(start_paused = true)]
async fn every_way_to_end_is_counted_once_with_its_reason() {
    let rig = Rig::new(10);
    let policy = Policy::new(secs(5)).observe("db", rig.metrics.clone());
    let down = Script::<(), _>::new().fail_after(secs(0), 503);
    let hung = Script::<(), u16>::new().succeed_after(secs(3600), ());
    let no_budget = persevere::RetryBudget::builder().percent(0).floor_per_second(0).build();
    let open = CircuitBreaker::builder(Trip::consecutive(1)).open_for(secs(60)).build();
    open.try_acquire().unwrap().failure("down");

    policy.run(|| down.call()).await.unwrap_err();
    policy.apply(defer(|| down.call()), |_| false).await.unwrap_err();
    policy.clone().no_retry().run(|| down.call()).await.unwrap_err();
    policy.clone().budget(&no_budget).run(|| down.call()).await.unwrap_err();
    policy.clone().circuit_breaker(&open).run(|| down.call()).await.unwrap_err();
    policy.run(|| hung.call()).await.unwrap_err();
    policy.run(|| hung.call()).cancel_on(sleep(secs(1))).await.unwrap_err();
    timeout(secs(1), policy.run(|| hung.call())).await.unwrap_err();

    assert_eq!(
        rig.series("persevere.calls"),
        [
            "name=db outcome=cancelled: 1",
            "name=db outcome=circuit_open reason=not_retryable: 1",
            "name=db outcome=dropped: 1",
            "name=db outcome=failed reason=budget_spent: 1",
            "name=db outcome=failed reason=no_time_left: 1",
            "name=db outcome=failed reason=not_retryable: 1",
            "name=db outcome=failed reason=schedule_spent: 1",
            "name=db outcome=total_timeout reason=no_time_left: 1",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_duration_has_an_error_type_only_if_the_call_ended_with_an_error() {
    let rig = Rig::new(10);
    let policy = Policy::new(secs(5)).no_retry().observe("db", rig.metrics.clone());
    let hang = || sleep(secs(3600));
    let open = CircuitBreaker::builder(Trip::consecutive(1)).open_for(secs(60)).build();
    open.try_acquire().unwrap().failure("down");
    let full = persevere::Bulkhead::builder(1).max_queue(0).build();
    let _permit = full.try_acquire().unwrap();

    let recovers = Script::new().fail_after(secs(1), 503).succeed_after(secs(0), ());
    let retrying = policy.clone().retries(1).schedule(fixed(secs(1)));
    retrying.run(|| recovers.call()).await.unwrap();
    for row in 0..3 {
        policy.run(|| async { Err::<(), _>(format!("no row {row}")) }).await.unwrap_err();
    }
    policy.clone().attempt_timeout(secs(2)).run(hang).await.unwrap_err();
    policy.run(hang).await.unwrap_err();
    policy.clone().circuit_breaker(&open).run(hang).await.unwrap_err();
    policy.clone().bulkhead(&full).run(hang).await.unwrap_err();
    policy.run(hang).cancel_on(sleep(secs(1))).await.unwrap_err();
    timeout(secs(1), policy.run(hang)).await.unwrap_err();

    assert_eq!(
        rig.series("persevere.call.duration"),
        [
            "error.type=attempt_timeout name=db outcome=attempt_timeout: 2s, in the bucket to 2.5",
            "error.type=cancelled name=db outcome=cancelled: 1s, in the bucket to 1",
            "error.type=circuit_open name=db outcome=circuit_open: 0s, in the bucket to 0.005",
            "error.type=failed name=db outcome=failed: 0s, in the bucket to 0.005",
            "error.type=refused name=db outcome=refused: 0s, in the bucket to 0.005",
            "error.type=total_timeout name=db outcome=total_timeout: 5s, in the bucket to 5",
            "name=db outcome=dropped: 1s, in the bucket to 1",
            "name=db outcome=success: 2s, in the bucket to 2.5",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_breaker_counts_rejections_and_changes_by_key_and_state() {
    let rig = Rig::new(10);
    let hosts = CircuitBreakers::<String>::new(CircuitBreaker::builder(Trip::consecutive(1)));
    hosts.add_listener(rig.metrics.breaker_listener());
    let (a, b) = (hosts.get("a"), hosts.get("b"));

    a.try_acquire().unwrap().failure("down");
    b.try_acquire().unwrap().failure("down");
    // Under an observed policy too, a rejection is counted once.
    let policy = Policy::default().circuit_breaker(&a).observe("db", rig.metrics.clone());
    policy.run(|| async {}).await.unwrap_err();
    a.try_acquire().unwrap_err();
    sleep(secs(60)).await;
    let probe = a.try_acquire().unwrap();
    a.try_acquire().unwrap_err();
    probe.success();

    assert_eq!(
        rig.series("persevere.breaker.rejections"),
        ["key=a state=half-open: 1", "key=a state=open: 2"]
    );
    assert_eq!(
        rig.series("persevere.breaker.state_changes"),
        [
            "from=closed key=a state=open: 1",
            "from=closed key=b state=open: 1",
            "from=half-open key=a state=closed: 1",
            "from=open key=a state=half-open: 1",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn names_keys_and_errors_cannot_make_series_without_end() {
    let rig = Rig::new(2);
    let settings = CircuitBreaker::builder(Trip::consecutive(1));
    let tenants = CircuitBreakers::<u32>::new(settings.listener(rig.metrics.breaker_listener()));
    for tenant in (0..5000).chain([0]) {
        tenants.reset(&tenant);
        let call = defer(|| async { Err::<(), _>(format!("no row {tenant}")) });
        let guarded = call.circuit_breaker(&tenants.get(&tenant));
        guarded.observe(format!("t{tenant}"), rig.metrics.clone()).await.unwrap_err();
    }

    assert_eq!(
        rig.series("persevere.calls"),
        [
            "name=t0 outcome=failed: 2",
            "name=t1 outcome=failed: 1",
            "outcome=failed overflow=true: 4998"
        ]
    );
    assert_eq!(
        rig.series("persevere.breaker.state_changes"),
        [
            "from=closed key=0 state=open: 2",
            "from=closed key=1 state=open: 1",
            "from=closed overflow=true state=open: 4998",
            "from=open key=0 state=closed: 1",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_limit_counts_its_waits_and_refusals() {
    let rig = Rig::new(10);
    let bulkhead = persevere::Bulkhead::builder(1).max_queue(1).name("db").build();
    let policy = Policy::default().bulkhead(&bulkhead).observe("billing", rig.metrics.clone());
    let call = || policy.run(|| sleep(secs(2)));
    let _ = tokio::join!(call(), call(), call());

    assert_eq!(rig.series("persevere.guard.refusals"), ["guard=bulkhead 'db' name=billing: 1"]);
    assert_eq!(rig.series("persevere.guard.wait"), ["name=billing: 2s, in the bucket to 2.5"]);
    assert_eq!(
        rig.series("persevere.calls"),
        ["name=billing outcome=refused reason=not_retryable: 1", "name=billing outcome=success: 2"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_budget_and_the_wait_for_it_are_recorded() {
    let rig = Rig::new(10);
    let budget = persevere::RetryBudget::builder().floor_per_second(1).window(secs(1)).build();
    let policy = Policy::default().schedule(fixed(secs(0))).retries(1).budget(&budget);
    let policy = policy.observe("db", rig.metrics.clone());
    for _ in 0..2 {
        policy.run(|| async { Err::<(), _>(503) }).await.unwrap_err();
    }
    assert_eq!(rig.series("persevere.budget.remaining"), ["name=db: at least Some(0)"]);
    assert_eq!(rig.series("persevere.budget.wait"), ["name=db: 1s, in the bucket to 1"]);
}
