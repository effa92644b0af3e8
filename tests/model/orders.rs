//! Every order of two operators that compiles, among those that can hold, make, refuse or cut off an
//! item. Each is on a resumed log, above a retry if that compiles too, and else below one.

use crate::{drive::check_properties, stacks::stacks};

#[test]
fn no_order_of_two_operators_loses_an_item_or_keeps_a_permit() {
    check_properties(&stacks![
        Resume: Each Retry Total; Resume: Each Check Retry; Resume: Each Retry;
        Resume: Each Repeat Retry; Resume: Each FallbackStream Retry; Resume: Each Breaker Retry;
        Resume: Each Bulkhead Retry; Resume: Each Retry Heartbeat; Resume: Each Retry Events;
        Resume: Each Retry Cancel; Resume: Each Retry Stop;
        Resume: Retry Total Check; Resume: Total Repeat Retry; Resume: Retry Total FallbackStream;
        Resume: Retry Total Breaker; Resume: Retry Total Bulkhead; Resume: Retry Total Heartbeat;
        Resume: Retry Total Events; Resume: Retry Total Cancel; Resume: Retry Total Stop;
        Resume: Check Each Retry; Resume: Retry Check Total; Resume: Check Retry;
        Resume: Check Repeat Retry; Resume: Check FallbackStream Retry;
        Resume: Check Breaker Retry; Resume: Check Bulkhead Retry; Resume: Retry Check Heartbeat;
        Resume: Retry Check Events; Resume: Retry Check Cancel; Resume: Retry Check Stop;
        Resume: Retry Total; Resume: Retry Check; Resume: Retry Repeat;
        Resume: Retry FallbackStream; Resume: Retry Breaker; Resume: Retry Bulkhead;
        Resume: Retry Heartbeat; Resume: Retry Events; Resume: Retry Cancel; Resume: Retry Stop;
        Resume: Retry Repeat Total; Resume: Repeat Check Retry; Resume: Repeat Retry;
        Resume: Repeat FallbackStream Retry; Resume: Repeat Breaker Retry;
        Resume: Repeat Bulkhead Retry; Resume: Retry Repeat Heartbeat; Resume: Retry Repeat Events;
        Resume: Retry Repeat Cancel; Resume: Retry Repeat Stop;
        Resume: FallbackStream Each Retry; Resume: Retry FallbackStream Total;
        Resume: FallbackStream Check Retry; Resume: FallbackStream Retry;
        Resume: FallbackStream Repeat Retry; Resume: FallbackStream Breaker Retry;
        Resume: FallbackStream Bulkhead Retry; Resume: Retry FallbackStream Heartbeat;
        Resume: Retry FallbackStream Events; Resume: Retry FallbackStream Cancel;
        Resume: Retry FallbackStream Stop;
        Resume: Breaker Each Retry; Resume: Retry Breaker Total; Resume: Breaker Check Retry;
        Resume: Breaker Retry; Resume: Breaker Repeat Retry; Resume: Breaker FallbackStream Retry;
        Resume: Breaker Bulkhead Retry; Resume: Retry Breaker Heartbeat;
        Resume: Retry Breaker Events; Resume: Retry Breaker Cancel; Resume: Retry Breaker Stop;
        Resume: Retry Bulkhead Total; Resume: Bulkhead Check Retry; Resume: Bulkhead Retry;
        Resume: Bulkhead Repeat Retry; Resume: Bulkhead FallbackStream Retry;
        Resume: Bulkhead Breaker Retry; Resume: Retry Bulkhead Heartbeat;
        Resume: Retry Bulkhead Events; Resume: Retry Bulkhead Cancel; Resume: Retry Bulkhead Stop;
        Resume: Retry Heartbeat Total; Resume: Retry Heartbeat Check;
        Resume: Retry Heartbeat FallbackStream; Resume: Retry Heartbeat Breaker;
        Resume: Retry Heartbeat Bulkhead; Resume: Retry Heartbeat Events;
        Resume: Retry Heartbeat Cancel; Resume: Retry Heartbeat Stop;
        Resume: Retry Events Total; Resume: Retry Events Check;
        Resume: Retry Events FallbackStream; Resume: Retry Events Breaker;
        Resume: Retry Events Bulkhead; Resume: Retry Events Heartbeat; Resume: Retry Events Cancel;
        Resume: Retry Events Stop;
        Resume: Cancel Each; Resume: Retry Cancel Total; Resume: Retry Cancel Check;
        Resume: Retry Cancel FallbackStream; Resume: Retry Cancel Breaker;
        Resume: Retry Cancel Bulkhead; Resume: Retry Cancel Heartbeat; Resume: Retry Cancel Events;
        Resume: Retry Cancel Stop;
        Resume: Stop Each; Resume: Retry Stop Total; Resume: Retry Stop Check;
        Resume: Retry Stop FallbackStream; Resume: Retry Stop Breaker; Resume: Retry Stop Bulkhead;
        Resume: Retry Stop Heartbeat; Resume: Retry Stop Events; Resume: Retry Stop Cancel;
    ]);
}

#[test]
fn nor_do_longer_stacks_with_real_limits() {
    check_properties(&stacks![
        Resume: Each Bulkhead RateLimit Check Breaker Healthy Retry Repeat Summary Total;
        Resume: Bulkhead Retry Heartbeat Events Summary Check Observe Inherit;
        Call: Each Bulkhead RateLimit Breaker Hedge Retry Total;
        Call: Each Retry Hedge Bulkhead Fallback Repeat Stop;
    ]);
}

#[test]
fn nor_does_a_failover() {
    check_properties(&stacks![
        Resume: Each First Failover Check Retry Heartbeat Events Observe Total;
        Resume: Bulkhead Failover Breaker Retry Before Repeat Stop;
        Resume: Retry Failover FallbackStream Cancel Inherit;
        Call: Each Failover Hedge Next Fatal Retry Before Total Observe;
        Call: Each Guard Failover Map Retry Hedge Hedge Next Fallback Repeat Stop;
        Call: Retry Hedge Failover Total AsAttempt Flatten Retry Until Propagate;
    ]);
}

#[test]
fn nothing_that_ends_a_stream_drops_what_an_operator_of_time_holds() {
    check_properties(&stacks![
        Resume: Batch Each Retry Total; Resume: Retry Batch AsAttempt Connect Retry;
        Resume: Debounce First Breaker Retry Sample Inherit;
        Resume: Each Retry Sample Heartbeat Total; Resume: Batch Retry Debounce Events Cancel;
        Resume: Sample Bulkhead Repeat ContinueWhen Batch Stop FinishConnection;
    ]);
}
