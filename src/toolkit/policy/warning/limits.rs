//! Warnings about a policy's bulkhead and rate limiter.

use std::time::Duration;

use super::{Forecast, Plan, Warning};

pub(super) fn all(plan: &Plan, forecast: &Forecast) -> Vec<Warning> {
    let Some(total) = Some(plan.deadline()).filter(|&total| total < Duration::MAX) else {
        let is_unbounded = plan.longest_queue_wait() == Duration::MAX;
        return Vec::from_iter(is_unbounded.then_some(Warning::UnboundedQueueWait {}));
    };
    let bulkhead = plan.shared().bulkhead.as_ref().map(|it| it.settings());
    let rate = plan.shared().rate_limiter.as_ref().map(|it| it.settings());
    let max_waits = [
        bulkhead.filter(|it| it.max_queue > 0).and_then(|it| it.max_wait),
        rate.and_then(|it| it.max_wait),
    ];
    let too_long = max_waits.into_iter().flatten().filter(|&max_wait| max_wait >= total);
    let mut warnings =
        Vec::from_iter(too_long.map(|max_wait| Warning::MaxWaitNotBelowTotal { max_wait, total }));
    if let Some(interval) = rate.filter(|it| it.burst == 1).map(|it| it.interval())
        && interval >= total
        && !forecast.waits.is_empty()
    {
        warnings.push(Warning::RateLeavesNoRetry { interval, total });
    }
    warnings
}
