//! An endpoint that does not answer, under a policy with no attempt timeout.

use futures::future::BoxFuture;
use persevere::{Guard, Refusal, guard::Outcome};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn an_endpoint_leaves_the_next_a_tenth_and_half_once_it_has_hung() {
    let servers = Servers::new(&[HUNG, HUNG, UP]);
    let policy = servers.policy(secs(10));
    assert_eq!(servers.under(&policy).await, Ok('c'));
    assert_eq!(servers.log(), "a0 b9000 c9900");
    assert_eq!(servers.failures(0), 1);
    servers.set(1, UP);
    assert_eq!(servers.under(&policy).await, Ok('b'));
    assert_eq!(servers.log(), "a9910 b14910");
}

#[tokio::test(start_paused = true)]
async fn calls_that_need_over_half_of_the_total_succeed_as_with_one_endpoint() {
    let servers = Servers::new(&[(6000, 200), (6000, 200)]);
    let policy = servers.policy(secs(10));
    for latency in [6000, 10, 10, 10, 10, 10, 10, 10, 10, 10, 8900].repeat(2) {
        (0..2).for_each(|index| servers.set(index, (latency, 200)));
        assert_eq!(together(1, || servers.under(&policy)).await, "a");
    }
    for is_warm in [false, true] {
        let servers = Servers::new(&[UP, (8000, 200)]);
        let policy = servers.policy(secs(10));
        together(is_warm.into(), || servers.under(&policy)).await;
        servers.set(0, (8000, 200));
        assert_eq!(together(50, || servers.under(&policy)).await, "a".repeat(50));
    }
}

#[tokio::test(start_paused = true)]
async fn one_timeout_among_slow_calls_does_not_get_the_next_one_cut() {
    let servers = Servers::new(&[UP, (6000, 200)]);
    let policy = servers.policy(secs(10));
    for (answer, expected) in [((6000, 200), "a"), (HUNG, "!"), ((6000, 200), "a")] {
        servers.set(0, answer);
        assert_eq!(together(1, || servers.under(&policy)).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_crowd_at_a_silent_endpoint_leaves_in_time_for_a_slow_standby() {
    let servers = Servers::new(&[(2000, 200), (2000, 200)]);
    let policy = servers.policy(secs(10));
    servers.under(&policy).await.unwrap();
    servers.set(0, HUNG);
    assert_eq!(together(20, || servers.under(&policy)).await, "b".repeat(20));
    assert_eq!(servers.now(), 2000 + 6000 + 2000);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_timeout_takes_the_place_of_the_cut() {
    let servers = Servers::new(&[HUNG, UP]);
    assert_eq!(servers.under(&servers.policy(secs(10)).attempt_timeout(secs(8))).await, Ok('b'));
    assert_eq!(servers.log(), "a0 b8000");
}

#[tokio::test(start_paused = true)]
async fn nothing_is_cut_unless_another_attempt_would_follow() {
    let slow = || Servers::new(&[(9500, 200), UP]);
    let servers = slow();
    assert_eq!(servers.under(&servers.policy(secs(10)).no_retry()).await, Ok('a'));

    let servers = slow();
    let write = defer_with(|attempt| servers.send(attempt));
    assert_eq!(servers.policy(secs(10)).apply(write, |it| !it.is_timeout()).await, Ok('a'));

    let for_good = CircuitBreaker::builder(Trip::consecutive(1)).open_for(Duration::MAX);
    let servers =
        Servers::with(&[(9500, 200), UP], |it| it.circuit_breaker(&for_good.clone().build()));
    servers.open(1);
    assert_eq!(servers.under(&servers.policy(secs(10))).await, Ok('a'));
}

#[tokio::test(start_paused = true)]
async fn calls_that_need_nearly_all_of_the_total_are_cut_only_once() {
    let servers = Servers::new(&[(9500, 200), (9500, 200)]);
    let policy = servers.policy(secs(10));
    let mut answers = String::new();
    for _ in 0..10 {
        answers.push(servers.under(&policy).await.unwrap_or('!'));
    }
    assert_eq!(answers, "!aaaaaaaaa");
}

#[tokio::test(start_paused = true)]
async fn after_all_have_hung_at_most_one_more_call_is_lost() {
    let servers = Servers::new(&[HUNG, HUNG]);
    let policy = servers.policy(secs(10));
    servers.under(&policy).await.unwrap_err();
    servers.set(1, UP);
    let mut answers = String::new();
    for _ in 0..10 {
        answers.push(servers.under(&policy).await.unwrap_or('!'));
    }
    assert_eq!(answers, "!bbbbbbbbb");
}

#[tokio::test(start_paused = true)]
async fn a_caller_in_a_hurry_does_not_count_against_an_endpoint() {
    let servers = Servers::new(&[(95, 200), (5, 200)]);
    let call = servers.policy(secs(10)).run(|| with_attempt(|it| servers.send(it)));
    assert_eq!(call.timeout_total(ms(100)).await, Ok('b'));
    assert_eq!((servers.log(), servers.failures(0)), ("a0 b90".into(), 0));
    servers.set(0, (8000, 200));
    assert_eq!(servers.under(&servers.policy(secs(10))).await, Ok('a'));
}

#[tokio::test(start_paused = true)]
async fn new_calls_pass_over_a_silent_endpoint_but_for_one_in_five_seconds() {
    let servers = Servers::new(&[UP, UP]);
    servers.call().await.unwrap();
    servers.set(0, HUNG);
    let later = async {
        sleep(secs(1)).await;
        assert_eq!(together(3, || servers.call()).await, "bbb");
        servers.set(0, UP);
        sleep(secs(4)).await;
        assert_eq!(together(3, || servers.call()).await, "abb");
        assert_eq!(together(3, || servers.call()).await, "aaa");
    };
    tokio::join!(together(5, || servers.call()), later);
}

#[tokio::test(start_paused = true)]
async fn a_silent_endpoint_is_not_passed_over_if_it_is_the_last() {
    let servers = Servers::new(&[UP]);
    servers.call().await.unwrap();
    servers.set(0, (5000, 200));
    let later = async {
        sleep(secs(2)).await;
        servers.log();
        servers.call().await.unwrap();
        assert_eq!(servers.log(), "a2010");
    };
    tokio::join!(together(5, || servers.call()), later);
}

#[tokio::test(start_paused = true)]
async fn the_last_attempt_of_a_schedule_is_not_cut_for_an_untried_endpoint() {
    let servers = Servers::new(&[DOWN, (9500, 200), UP]);
    let policy = servers.policy(secs(10)).schedule(fixed(secs(1)).retries(1));
    assert_eq!((servers.under(&policy).await, servers.now()), (Ok('b'), 9500));
}

#[tokio::test(start_paused = true)]
async fn one_slow_call_is_not_cut_early_to_leave_time_for_a_slow_standby() {
    let servers = Servers::new(&[(2000, 200), (2000, 200)]);
    let policy = servers.policy(secs(10));
    servers.under(&policy).await.unwrap();
    servers.set(0, (8900, 200));
    assert_eq!(servers.under(&policy).await, Ok('a'));
    assert_eq!(servers.log(), "a0 a2000");
}

#[tokio::test(start_paused = true)]
async fn a_total_that_ends_in_a_queue_after_a_cut_does_not_spare_the_hung_endpoint() {
    /// Keeps the second attempt waiting, whatever its deadline.
    struct Queue(AtomicU32);

    impl<E> Guard<E> for Queue {
        type Permit = ();
        type Admit = BoxFuture<'static, Result<(), Refusal>>;

        fn admit(&self, _: Option<Instant>) -> Self::Admit {
            match self.0.fetch_add(1, Relaxed) {
                1 => Box::pin(std::future::pending()),
                _ => Box::pin(std::future::ready(Ok(()))),
            }
        }

        fn finish(&self, (): (), _: Outcome<'_, E>) {}
    }

    let servers = Servers::new(&[HUNG, UP]);
    let policy = servers.policy(secs(10)).guard(Queue(0.into()));
    assert_eq!(servers.under(&policy).await.unwrap_err().kind(), ErrorKind::TotalTimeout);
    assert_eq!(servers.under(&policy).await, Ok('b'));
    assert_eq!(servers.log(), "a0 a10000 b15000");
}

#[tokio::test(start_paused = true)]
async fn a_cut_counts_although_the_attempt_had_less_than_half_of_the_total() {
    let servers = Servers::new(&[(6000, 503), HUNG, UP]);
    assert_eq!(servers.under(&servers.policy(secs(10))).await, Ok('c'));
    assert_eq!((servers.log(), servers.failures(1)), ("a0 b6000 c9600".into(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_retry_passes_over_a_silent_endpoint_too() {
    let lax = || CircuitBreaker::builder(Trip::consecutive(u32::MAX)).build();
    let servers = Servers::with(&[DOWN, UP, UP], |it| it.circuit_breaker(&lax()));
    let policy = servers.policy(secs(60));
    // It takes an answer to know how long a silence is too long.
    servers.under(&policy).await.unwrap();
    servers.set(1, HUNG);
    let late = async {
        sleep(secs(2)).await;
        servers.log();
        (servers.under(&policy).await, servers.log())
    };
    let (_, late) = tokio::join!(together(5, || servers.under(&policy)), late);
    assert_eq!(late, (Ok('c'), "a2010 c2010".into()));
}
