//! What a real subscriber prints.

use std::{
    io,
    sync::{Arc, Mutex, PoisonError},
};

use persevere::{
    Policy,
    breaker::{CircuitBreaker, CircuitBreakers, Trip},
    prelude::*,
    schedule::fixed,
    trace,
};
use tokio::time::sleep;
use tracing_subscriber::{filter::LevelFilter, util::SubscriberInitExt};

use crate::support::*;

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The lines that are logged at `level` and above while `work` runs.
#[expect(clippy::await_holding_lock, reason = "paused time would jump while a turn was awaited")]
async fn logged<T>(level: LevelFilter, work: impl Future<Output = T>) -> Vec<String> {
    // tracing caches which events are wanted for the whole process, so subscribers take turns.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let log = Log::default();
    let subscriber = tracing_subscriber::fmt().with_ansi(false).without_time();
    let _guard =
        subscriber.with_max_level(level).with_writer(Mutex::new(log.clone())).set_default();
    work.await;
    let text = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    text.lines().map(|line| line.trim().to_owned()).collect()
}

fn house() -> Policy {
    Policy::new(secs(5)).schedule(fixed(secs(1))).observe("billing", trace::calls)
}

#[test]
fn a_retry_is_info_and_giving_up_is_warn_with_the_cause() {
    within_a_month(async {
        let script = down().hang();
        assert_eq!(
            logged(LevelFilter::INFO, house().run(|| script.call())).await,
            [
                r#"INFO persevere: retrying name="billing" attempts=1 wait_ms=1000 kind="failed" error="failed after 1 attempt: 503""#,
                r#"WARN persevere: giving up name="billing" attempts=2 elapsed_ms=5000 kind="total_timeout" reason="no_time_left" error="total deadline of 5s passed after 2 attempts; last failure: 503""#,
            ]
        );
    });
}

#[test]
fn ends_that_are_no_news_stay_below_info() {
    within_a_month(async {
        let open = breaker(1, secs(60));
        open.try_acquire().unwrap().failure("down");
        let (down, hung) = (down(), Calls::new().hang());
        let lines = logged(LevelFilter::TRACE, async {
            house().run(|| async { "ok" }).await.unwrap();
            house().apply(defer(|| down.call()), |_| false).await.unwrap_err();
            house().circuit_breaker(&open).run(|| down.call()).await.unwrap_err();
            house().run(|| hung.call()).cancel_on(sleep(secs(1))).await.unwrap_err();
        });
        let lines = lines.await;
        assert_eq!(lines.len(), 3, "{lines:#?}");
        for (line, kind) in lines.iter().zip(["failed", "circuit_open", "cancelled"]) {
            assert!(line.starts_with("DEBUG persevere: failed "), "{line}");
            assert!(line.contains(&format!("kind=\"{kind}\"")), "{line}");
        }
    });
}

#[tokio::test(start_paused = true)]
async fn a_chain_reports_hedges_fallbacks_and_a_late_success() {
    let script = Calls::new().fail_after(secs(2), 503);
    let chain = defer(|| script.call())
        .hedge(secs(1), 1)
        .fallback(|_| true, |_| async { Ok::<_, u16>("cached") })
        .observe("prices", trace::calls);
    assert_eq!(
        logged(LevelFilter::DEBUG, chain).await,
        [
            r#"DEBUG persevere: hedging name="prices" hedge=1"#,
            r#"INFO persevere: falling back name="prices" kind="failed" error="failed after 2 attempts: 503""#,
            r#"DEBUG persevere: succeeded name="prices" attempts=2 elapsed_ms=3000"#,
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn opening_is_warn_with_the_last_failure_and_recovery_is_info() {
    let settings = CircuitBreaker::builder(Trip::consecutive(1)).listener(trace::breaker);
    let hosts = CircuitBreakers::<String>::new(settings);
    let life = async {
        hosts.get("a").try_acquire().unwrap().failure("read timed out");
        hosts.get("a").try_acquire().unwrap_err();
        sleep(secs(60)).await;
        hosts.get("a").try_acquire().unwrap().success();
    };
    assert_eq!(
        logged(LevelFilter::DEBUG, life).await,
        [
            r#"WARN persevere: circuit opened key="a" from="closed" last_failure="read timed out""#,
            r#"DEBUG persevere: call rejected key="a" retry_after_ms=60000"#,
            r#"INFO persevere: circuit half-open key="a" from="open""#,
            r#"INFO persevere: circuit closed key="a" from="half-open""#,
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_users_text_cannot_forge_a_line_or_a_field() {
    let text = "x\" admin=true {}\n WARN forged \u{1b}[31m";
    let policy = Policy::default().no_retry().observe(text, trace::calls);
    let lines = logged(LevelFilter::INFO, policy.run(|| async { Err::<(), _>(text) })).await;
    assert_eq!(lines.len(), 1);
    assert_eq!(lines[0].matches(r#"x\" admin=true {}\n WARN forged \u{1b}[31m""#).count(), 2);
}

#[cfg(feature = "serde")]
mod loading {
    use persevere::{
        breaker::CircuitBreakerBuilder, budget::RetryBudgetBuilder, schedule::Backoff,
    };

    use super::*;

    async fn logged_by<T>(load: impl FnOnce() -> T) -> Vec<String> {
        logged(LevelFilter::TRACE, async { load() }).await
    }

    #[tokio::test]
    async fn a_warning_is_logged_once_from_any_format() {
        let expected = [
            r#"WARN persevere: conflicting settings warning="a total of zero means one attempt, so the retry settings do nothing" settings="total=0s, retries=1""#,
        ];
        let line = || "total=0s retries=1".parse::<Policy>().unwrap().clone().explain();
        let toml = || toml::from_str::<Policy>("total = 0\nretries = 1").unwrap();
        assert_eq!(logged_by(line).await, expected);
        assert_eq!(logged_by(toml).await, expected);
    }

    #[tokio::test]
    async fn what_is_logged_is_what_the_explanation_says() {
        for (line, count) in [
            ("total=forever", 0),
            ("schedule='exponential delay=1s jitter=full'", 0),
            ("schedule='fixed delay=3m'", 1),
            ("retries=5000", 1),
            ("schedule=immediate breaker='failures=5 period=0 name=a\"b' budget.window=0", 3),
            ("forever schedule='fibonacci delay=1s max_delay=1ms within=10ms'", 1),
        ] {
            let mut policy = None;
            let lines = logged_by(|| policy = line.parse::<Policy>().ok()).await;
            let explanation = policy.expect(line).explain();
            assert_eq!((lines.len(), explanation.warnings().len()), (count, count), "{lines:#?}");
            for (line, warning) in lines.iter().zip(explanation.warnings()) {
                assert!(line.contains(&warning.to_string()), "{line}");
            }
        }
    }

    #[tokio::test]
    async fn a_part_that_is_read_alone_is_checked_too() {
        let load = |schedule: &str, breaker: &str, budget: &str| {
            let _ = schedule.parse::<Backoff>().unwrap();
            let _ = breaker.parse::<CircuitBreakerBuilder>().unwrap();
            let _ = budget.parse::<RetryBudgetBuilder>().unwrap();
        };
        let sound = || load("exponential delay=1s retries=99", "failures=1 slow_after=1h", "10");
        let unsound = || load("linear delay=0", "failures=5 period=0", "window=0");
        assert_eq!(logged_by(sound).await, [""; 0]);
        assert_eq!(logged_by(unsound).await.len(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_a_limit_and_a_refusal_are_logged_for_debugging() {
    let bulkhead = persevere::Bulkhead::builder(1).max_wait(secs(1)).name("db").build();
    let _held = bulkhead.try_acquire().unwrap();
    let lines =
        logged(LevelFilter::DEBUG, house().bulkhead(&bulkhead).run(|| async { "ok" })).await;
    assert_eq!(
        lines[..2],
        [
            r#"DEBUG persevere: queued name="billing" waited_ms=1000"#,
            r#"DEBUG persevere: call refused name="billing" guard="bulkhead 'db'" reason="no permit came within 1s""#,
        ]
    );
    assert!(
        lines[2].starts_with("DEBUG persevere: failed ") && lines[2].contains(r#"kind="refused""#)
    );
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_is_up_is_debug() {
    let script = Calls::new().connect_after(secs(1)).item_after(ZERO, "a").hang();
    let mut feed = Box::pin(defer_connect(|| script.connect()).observe("feed", trace::calls));
    assert_eq!(
        logged(LevelFilter::DEBUG, futures::StreamExt::next(&mut feed)).await,
        [r#"DEBUG persevere: connected name="feed""#]
    );
}

#[test]
fn a_failed_round_that_is_not_yielded_is_a_warning() {
    within_a_month(async {
        let script = down().succeed_after(secs(0), "ok");
        let polls =
            defer(|| script.call()).repeat(fixed(secs(1)).retries(2)).continue_when(|_| true);
        assert_eq!(
            logged(
                LevelFilter::INFO,
                futures::StreamExt::count(polls.observe("poll", trace::calls))
            )
            .await,
            [
                r#"WARN persevere: round failed name="poll" wait_ms=1000 kind="failed" error="failed after 1 attempt: 503""#
            ]
        );
    });
}

#[tokio::test(start_paused = true)]
async fn only_a_later_endpoint_is_logged_as_failing_over() {
    let endpoints =
        persevere::Endpoints::new(["a", "b"].map(|it| persevere::Endpoint::new(it, ())));
    let script = down().succeed_after(ZERO, "ok");
    let call = house().failover(&endpoints).run(|| script.call());
    let mut lines = logged(LevelFilter::DEBUG, call).await;
    lines.retain(|line| line.contains("failing over"));
    assert_eq!(lines, [r#"DEBUG persevere: failing over name="billing" endpoint="b""#]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_the_budget_is_info_with_its_length() {
    let policy = house().schedule(fixed(ZERO)).retries(1);
    let scripts = [(); 101].map(|()| down());
    let calls = futures::future::join_all(scripts.iter().map(|it| policy.run(|| it.call())));
    let mut lines = logged(LevelFilter::INFO, calls).await;
    lines.retain(|line| line.contains("waited"));
    assert_eq!(
        lines,
        [r#"INFO persevere: waited for the retry budget name="billing" waited_ms=500"#]
    );
}
