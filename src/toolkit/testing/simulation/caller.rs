//! Makes calls, and writes down how they end.

use std::{pin::pin, time::Duration};

use super::{
    latency::Latency,
    load::Arrival,
    pace::whole_millis,
    random::Random,
    record::Call,
    world::{self, Sender},
};
use crate::{base::saturating_scale, testing::clock::TICK};

/// Makes the one call of an arrival, or all the calls of a caller who stays.
pub(super) async fn visit<F, T, E>(arrival: Arrival<'_>, call: impl Fn() -> F, mut random: Random)
where
    F: Future<Output = Result<T, E>>,
{
    let mut next = arrival.at;
    if let Some((pause, _)) = arrival.stays {
        next = whole_millis(next.saturating_add(rest_of(pause, &mut random)));
    }
    while arrival.stays.is_none_or(|(_, leaves)| next < leaves) {
        world::until(next).await;
        let mut entry = Entry::begin(arrival.client);
        let result = world::sending_as(Sender::Call(entry.index), pin!(call())).await;
        entry.succeeded = Some(result.is_ok());
        let Some((pause, _)) = arrival.stays else { return };
        let pause_ends = world::elapsed().saturating_add(pause.draw(&mut random));
        // To the nearest millisecond, so that the timer's rounding does not lower the load.
        next = whole_millis(pause_ends.saturating_add(TICK / 2)).max(next + TICK);
    }
}

/// What is left of a caller's pause at a random moment, so that a run begins with no burst.
fn rest_of(pause: &Latency, random: &mut Random) -> Duration {
    // That moment is more likely to lie in a long pause than in a short one.
    let mut total = Duration::ZERO;
    let ends = [(); 16].map(|()| {
        total = total.saturating_add(pause.draw(random));
        total
    });
    let moment = saturating_scale(total, random.share());
    let rest = ends.into_iter().find_map(|end| end.checked_sub(moment));
    rest.unwrap_or_default()
}

/// A running call's entry in the record, which it completes when it is dropped.
struct Entry {
    index: usize,
    succeeded: Option<bool>,
}

impl Entry {
    fn begin(client: u32) -> Self {
        world::with(|world| {
            let (start, elapsed) = (world.now(), Duration::ZERO);
            world.record.unfinished += 1;
            world.record.calls.push(Call { start, elapsed, succeeded: false, attempts: 0, client });
            Self { index: world.record.calls.len() - 1, succeeded: None }
        })
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        world::with(|world| {
            let (now, call) = (world.now(), &mut world.record.calls[self.index]);
            (call.elapsed, call.succeeded) = (now - call.start, self.succeeded == Some(true));
            world.record.unfinished -= usize::from(self.succeeded.is_some());
        });
    }
}
