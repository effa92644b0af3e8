use futures::future::join_all;
use persevere::breaker::{CircuitBreaker, Class, State, Trip};
use persevere::{Bulkhead, RateLimiter, RetryBudget, StopReason, schedule::fixed};
use persevere_tonic::*;
use prices::PricesClient;
use tonic::Code;

use crate::script::*;
use crate::support::*;

pub fn breaker(failures: u32) -> CircuitBreaker {
    CircuitBreaker::builder(Trip::consecutive(failures)).build()
}

#[tokio::test(start_paused = true)]
async fn a_breaker_counts_only_the_servers_ill_health() {
    let mut opened = Vec::new();
    for code in (1..=16).map(Code::from_i32) {
        let (server, breaker) = (Scripted::new([fail(code)]), breaker(1));
        get(&policy().no_retry().circuit_breaker(&breaker), &server.client).await.unwrap_err();
        opened.extend((breaker.state() == State::Open).then_some(code));
    }
    use Code::*;
    assert_eq!(
        opened,
        [Unknown, DeadlineExceeded, ResourceExhausted, Internal, Unavailable, DataLoss]
    );
}

#[tokio::test(start_paused = true)]
async fn an_answer_ends_a_run_of_failures_and_a_cancellation_does_not() {
    for (between, state) in [(Code::NotFound, State::Closed), (Code::Cancelled, State::Open)] {
        let (server, breaker) =
            (Scripted::new([Code::Internal, between, Code::Internal].map(fail)), breaker(2));
        for _ in 0..3 {
            get(&policy().circuit_breaker(&breaker), &server.client).await.unwrap_err();
        }
        assert_eq!(breaker.state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn a_classifier_of_ones_own_decides() {
    let (server, breaker) = (Scripted::new([fail(Code::ResourceExhausted)]), breaker(1));
    let call = get(&policy().circuit_breaker(&breaker), &server.client);
    call.classify(|_| Class::Ignored).await.unwrap_err();
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_hung_server_opens_the_circuit_and_the_rejection_is_unavailable() {
    let server = Scripted::new([HANG]);
    let policy = policy().attempt_timeout(ms(500)).circuit_breaker(&breaker(1));
    get(&policy, &server.client).await.unwrap_err();
    let status = get(&policy, &server.client).await.unwrap_err();

    assert_eq!((status.code(), status.message()), (Code::Unavailable, "circuit open"));
    assert!(!outcome_unknown(&status));
    assert_eq!(server.arrivals(), [0]);
}

#[tokio::test(start_paused = true)]
async fn hurried_callers_do_not_open_the_circuit() {
    let (server, breaker) = (Scripted::new([Step(50, Ok(()))]), breaker(1));
    let hurried = || with_header("grpc-timeout", "20m");
    let policy = policy().attempt_timeout(ms(2_000)).circuit_breaker(&breaker);

    let under_policy = call_with(&policy, &server.client, PricesClient::get, hurried()).await;
    assert_eq!(under_policy.unwrap_err().code(), Code::DeadlineExceeded);
    let in_chain = defer_call(&server.client, PricesClient::get, hurried());
    let error = in_chain.circuit_breaker(&breaker).classify(classify).await.unwrap_err();
    assert_eq!(into_status(error).code(), Code::DeadlineExceeded);

    assert_eq!((breaker.state(), server.arrivals()), (State::Closed, vec![0, 20]));
}

#[tokio::test(start_paused = true)]
async fn a_spent_budget_ends_the_retries() {
    let server = Scripted::new([fail(Code::Unavailable)]);
    let budget = RetryBudget::builder().percent(200).floor_per_second(0).build();
    budget.record_call();
    let status = read(&policy().budget(&budget), &server.client).await.unwrap_err();

    assert_eq!(chain_error(&status).unwrap().stop_reason(), Some(StopReason::BudgetSpent));
    assert_eq!(server.arrivals(), [0, 100, 200]);
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_a_limit_is_taken_off_the_timeout() {
    let server = Scripted::new([OK]);
    let policy = policy().rate_limit(&RateLimiter::builder(1, ms(1_000)).build());
    join_all([(); 3].map(|()| get(&policy, &server.client))).await;

    assert_eq!(server.arrivals(), [0, 1_000, 2_000]);
    assert_eq!(server.timeouts(), ["10000000u", "9000000u", "8000000u"]);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_resource_exhausted_and_is_not_retried() {
    let (server, bulkhead) = (Scripted::new([OK]), Bulkhead::builder(1).max_queue(0).build());
    let _taken = bulkhead.try_acquire().unwrap();
    let call = get(&policy().bulkhead(&bulkhead), &server.client);
    let status = call.retry_on([Code::ResourceExhausted]).await.unwrap_err();

    assert_eq!((status.code(), outcome_unknown(&status)), (Code::ResourceExhausted, false));
    assert_eq!(
        (chain_error(&status).unwrap().elapsed(), classify(&status)),
        (ms(0), Class::Ignored)
    );
}

#[tokio::test(start_paused = true)]
async fn a_hedge_counts_its_attempts_and_may_repeat_the_call() {
    let server = Scripted::new([HANG, HANG, Step(10, Ok(()))]);
    let race = defer_call(&server.client, PricesClient::get, tea()).hedge(ms(50), 2);
    let call = policy().apply(race, retry_on([Code::Unavailable])).classify(classify);
    let response = tokio::spawn(call).await.unwrap().unwrap();

    assert_eq!(response.get_ref().cents, 2);
    assert!(response.extensions().get::<PossibleRepeat>().is_some());
    assert_eq!(server.previous_attempts(), ["-", "1", "2"]);
    assert_eq!(server.timeouts(), ["10000000u", "9950000u", "9900000u"]);
}

#[tokio::test(start_paused = true)]
async fn a_pushback_to_one_attempt_of_a_hedge_holds_for_the_retry() {
    let Step(_, pushback) = push_back(Code::Unavailable, &["3000"]);
    let Step(_, plain) = fail(Code::Unavailable);
    let server = Scripted::new([Step(60, pushback), Step(20, plain), OK]);
    defer_call(&server.client, PricesClient::get, tea())
        .hedge(ms(50), 1)
        .retry_when(retry_on([Code::Unavailable]), fixed(ms(100)))
        .await
        .unwrap();
    assert_eq!(server.arrivals(), [0, 50, 3_070]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_chain_is_cancelled() {
    let call = defer_call(&Scripted::new([HANG]).client, PricesClient::get, tea());
    let error = call.cancel_on(tokio::time::sleep(ms(5))).await.unwrap_err();
    assert_eq!(into_status(error).code(), Code::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn a_pushback_that_forbids_a_retry_holds_for_the_whole_hedge() {
    let Step(_, forbidden) = push_back(Code::Unavailable, &["-1"]);
    let Step(_, plain) = fail(Code::Unavailable);
    let server = Scripted::new([Step(60, forbidden), Step(500, plain), OK]);
    let error = defer_call(&server.client, PricesClient::get, tea())
        .hedge(ms(50), 3)
        .retry_when(retry_on([Code::Unavailable]), fixed(ms(100)))
        .await
        .unwrap_err();
    assert_eq!((server.arrivals(), error.elapsed()), (vec![0, 50], ms(550)));
}

#[tokio::test(start_paused = true)]
async fn a_filter_of_ones_own_can_overrule_it() {
    let server = Scripted::new([push_back(Code::Unavailable, &["-1"]), OK]);
    let call = defer_call(&server.client, PricesClient::get, tea());
    call.retry_when(|_| true, fixed(ms(100)).retries(1)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_panics_opens_the_circuit() {
    let shop =
        prices::Shop::default().on_get(|_| async { std::panic::resume_unwind(Box::new(())) });
    let (client, breaker) = (Network::serving(shop).client(), breaker(1));
    let status = get(&policy().circuit_breaker(&breaker), &client).await.unwrap_err();
    assert_eq!((outcome_unknown(&status), breaker.state()), (true, State::Open));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_too_large_to_send_does_not() {
    let (client, breaker) = (Scripted::new([OK]).client.max_encoding_message_size(1), breaker(1));
    get(&policy().circuit_breaker(&breaker), &client).await.unwrap_err();
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn nor_does_a_hurried_caller_whom_a_service_in_the_middle_has_no_time_for() {
    let (last, limiter) = (Scripted::new([OK]), RateLimiter::new(1, ms(1_000)));
    limiter.try_acquire().unwrap();
    let middle = prices::Shop::default().on_get(move |_| {
        let call = get(&policy().rate_limit(&limiter), &last.client);
        async { Ok(call.await?.into_inner()) }
    });
    let (client, breaker) =
        (Network::serving_under(DeadlineLayer::new(), middle).client(), breaker(1));
    let policy = policy().circuit_breaker(&breaker);
    let hurried =
        call_with(&policy, &client, PricesClient::get, with_header("grpc-timeout", "60m"));

    assert_eq!(hurried.await.unwrap_err().code(), Code::DeadlineExceeded);
    get(&policy, &client).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_reload_reaches_a_clone_and_leaves_its_circuit_open() {
    let server = Scripted::new([fail(Code::Internal)]);
    let original = policy().circuit_breaker(&breaker(9));
    let held = original.clone().no_retry();
    for (failures, code) in [(1, Code::Internal), (9, Code::Unavailable)] {
        original.reload(policy().circuit_breaker(&breaker(failures))).unwrap();
        assert_eq!(get(&held, &server.client).await.unwrap_err().code(), code);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pushback_pauses_the_limiter_whether_or_not_the_call_is_retried() {
    for (code, pushback, paused) in [
        (Code::Unavailable, "30000", 30_000),
        (Code::ResourceExhausted, "30000", 30_000),
        (Code::Unavailable, "86400000", 600_000),
        (Code::Unavailable, "-1", 0),
    ] {
        let limiter = RateLimiter::builder(10, ms(1000)).burst(10).build();
        let server = Scripted::new([push_back(code, &[pushback])]);
        read(&policy().no_retry().rate_limit(&limiter), &server.client).await.unwrap_err();
        assert_eq!(limiter.next_wait(), ms(paused), "{code:?} with {pushback}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_is_charged_its_cost_under_its_limit_key() {
    let tokens = persevere::RateLimiters::new(RateLimiter::builder(100, ms(1000)));
    let (server, policy) = (Scripted::new([OK]), policy().rate_limits(&tokens));
    for tenant in ["north", "south", "north"] {
        get(&policy, &server.client).key("shop").limit_key(tenant).cost(40).await.unwrap();
    }
    assert_eq!(server.arrivals(), [0, 0, 400]);
}
