//! Warnings about a policy's bulkhead and rate limiter.

use std::time::Duration;

use super::{Forecast, Plan, Warning};

pub(super) fn all(plan: &Plan, forecast: &Forecast) -> Vec<Warning> {
    let Some(total) = Some(plan.deadline()).filter(|&total| total < Duration::MAX) else {
        let is_unbounded = plan.longest_queue_wait() == Duration::MAX;
        return Vec::from_iter(is_unbounded.then_some(Warning::UnboundedQueueWait {}));
    };
    let queues = plan.shared().bulkhead_settings().filter(|it| it.max_queue > 0);
    let rates = || plan.shared().rate_settings();
    let max_waits = queues.map(|it| it.max_wait).chain(rates().map(|it| it.max_wait));
    let too_long = max_waits.flatten().filter(|&max_wait| max_wait >= total);
    let mut warnings =
        Vec::from_iter(too_long.map(|max_wait| Warning::MaxWaitNotBelowTotal { max_wait, total }));
    if let Some(interval) = rates().filter(|it| it.burst == 1).map(|it| it.interval()).max()
        && interval >= total
        && !forecast.waits.is_empty()
    {
        warnings.push(Warning::RateLeavesNoRetry { interval, total });
    }
    warnings
}
